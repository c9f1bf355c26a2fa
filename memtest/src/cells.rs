//! March C- and moving inversions over the cells.

use core::ops::Range;

use super::{Errors, Memory, Reading, WORD};

/// One sweep over memory. A mask stands for a word's "0" or "1".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// Writes 0 to each word.
    Fill,
    /// Going up, expects this in each word and writes its opposite.
    Up(u64),
    /// The same, going down.
    Down(u64),
    /// Expects 0 in each word.
    Check,
}
use Element::{Check, Down, Fill, Up};

/// Each is run over all of memory before the next, so that far cells can disturb each other. With a
/// pause after the first two, each cell has to keep both values.
pub const MOVING_INVERSIONS: [Element; 4] = [Fill, Up(0), Down(!0), Check];

/// It finds stuck, transition and coupling faults among the words that it is run over.
pub const MARCH_C_MINUS: [Element; 6] = [Fill, Up(0), Up(!0), Down(0), Down(!0), Check];

/// A word's "0". It is made from the address, so that no two words hold the same, and from the
/// number of the `pass`, so that each pass sets other bits beside each other. It is linear in the
/// address.
#[inline]
pub fn background(address: u64, pass: u32) -> u64 {
    address.wrapping_add(pass.into()).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Element {
    /// Runs it over `range`, a word at a time.
    pub fn run(self, memory: &mut impl Memory, range: Range<u64>, pass: u32, errors: &mut Errors) {
        let words = (range.start / WORD..range.end / WORD).map(|word| word * WORD);
        let zero = |address| background(address, pass);
        let mut step = |address: u64, inverted: u64, then_invert: bool| {
            let wrote = zero(address) ^ inverted;
            let read = memory.read(address);
            if read != wrote {
                errors.add(Reading { address, wrote, read }, memory.read(address));
            }
            if then_invert {
                memory.write(address, !wrote);
            }
        };
        match self {
            Up(inverted) => words.for_each(|address| step(address, inverted, true)),
            Down(inverted) => words.rev().for_each(|address| step(address, inverted, true)),
            Check => words.for_each(|address| step(address, 0, false)),
            Fill => words.for_each(|address| memory.write(address, zero(address))),
        }
    }
}

/// Runs March C- over `range`, a word at a time.
pub fn march(memory: &mut impl Memory, range: Range<u64>, pass: u32, errors: &mut Errors) {
    for element in MARCH_C_MINUS {
        element.run(memory, range.clone(), pass, errors);
    }
}

#[cfg(test)]
mod tests {
    use super::super::fake::Cells;
    use super::*;

    fn first_bad_word(fault: impl Fn(&[u64; 8], &mut [u64; 8])) -> Option<u64> {
        let mut errors = Errors::default();
        march(&mut Cells([0; 8], fault), 0..64, 0, &mut errors);
        errors.examples().first().map(|bad| bad.reading.address / 8)
    }

    #[test]
    fn stuck_and_transition_faults_are_found() {
        assert_eq!(first_bad_word(|_, _| ()), None);
        for bit in (0..64).map(|bit| 1 << bit) {
            assert_eq!(first_bad_word(|_, now| now[5] |= bit), Some(5));
            assert_eq!(first_bad_word(|_, now| now[5] &= !bit), Some(5));
            assert_eq!(first_bad_word(|was, now| now[5] |= was[5] & bit), Some(5));
        }
    }

    #[test]
    fn coupling_is_found_for_either_edge_either_level_and_either_side() {
        let bit = 1 << 20;
        for (aggressor, victim) in [(2, 6), (6, 2)] {
            for (edge_to, level) in [(0, 0), (0, bit), (bit, 0), (bit, bit)] {
                let found = first_bad_word(|was, now| {
                    if was[aggressor] & bit != edge_to && now[aggressor] & bit == edge_to {
                        now[victim] = now[victim] & !bit | level;
                    }
                });
                assert_eq!(found, Some(victim as u64));
            }
        }
    }
}
