//! March C- and moving inversions over the cells, and the choice of cells for a quick run.

use alloc::vec::Vec;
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

impl Element {
    /// Each word's "0" is made from its address, so that no two words hold the same, and from the
    /// number of the `pass`, so that each pass sets other bits beside each other.
    pub fn run(self, memory: &mut impl Memory, range: Range<u64>, pass: u32, errors: &mut Errors) {
        let words = (range.start / WORD..range.end / WORD).map(|word| word * WORD);
        let zero = |address: u64| (address ^ u64::from(pass)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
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

/// Runs March C- over `range`.
pub fn march(memory: &mut impl Memory, range: Range<u64>, pass: u32, errors: &mut Errors) {
    for element in [Fill, Up(0), Up(!0), Down(0), Down(!0), Check] {
        element.run(memory, range.clone(), pass, errors);
    }
}

/// Some pieces of memory, evenly spread from the first to the last.
#[derive(Clone, Debug)]
pub struct Sample {
    free: Vec<Range<u64>>,
    piece: u64,
    total: u64,
    count: u64,
}

impl Sample {
    /// Cuts `free` into pieces of at most `piece` bytes, and takes `count` of them, or all if there
    /// are no more than that.
    pub fn new(free: &[Range<u64>], piece: u64, count: u64) -> Self {
        let total = free.iter().map(|range| (range.end - range.start).div_ceil(piece)).sum();
        Self { free: free.to_vec(), piece, total, count: count.min(total) }
    }

    /// How many pieces it has.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// One of them.
    pub fn get(&self, index: u64) -> Option<Range<u64>> {
        let mut skip =
            (index < self.count).then(|| index * (self.total - 1) / (self.count - 1).max(1))?;
        self.free.iter().find_map(|range| {
            let start = range.start + skip * self.piece;
            skip = skip.saturating_sub((range.end - range.start).div_ceil(self.piece));
            (start < range.end).then(|| start..range.end.min(start + self.piece))
        })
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

    #[test]
    fn a_sample_reaches_both_ends_and_a_large_one_is_everything() {
        let sample = |free: &[Range<u64>], piece, count| {
            let sample = Sample::new(free, piece, count);
            Vec::from_iter((0..).map_while(|index| sample.get(index)))
        };
        let free = [0..40, 100..125];
        assert_eq!(sample(&free, 10, 3), [0..10, 30..40, 120..125]);
        let all = [0..10, 10..20, 20..30, 30..40, 100..110, 110..120, 120..125];
        assert_eq!(sample(&free, 10, u64::MAX), all);
        assert_eq!(sample(&[], 10, 3), []);
    }
}
