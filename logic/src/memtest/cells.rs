//! March C- over the cells, and the choice of cells for a quick run.

use core::fmt;
use core::ops::Range;

use super::{Memory, Reading, WORD};

/// The wrong readings of a test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Errors {
    count: u64,
    bits: u64,
    first: Option<Reading>,
}

impl Errors {
    /// Whether there were none.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The first of them.
    pub fn first(&self) -> Option<Reading> {
        self.first
    }

    /// Counts the reading if it is wrong.
    pub fn check(&mut self, reading: Reading) {
        if reading.wrong_bits() != 0 {
            self.count += 1;
            self.bits |= reading.wrong_bits();
            self.first.get_or_insert(reading);
        }
    }
}

impl fmt::Display for Errors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.bits.count_ones() {
            1 => write!(f, "bit {}", self.bits.ilog2()),
            _ => write!(f, "bits {:#x}", self.bits),
        }?;
        write!(f, " wrong in {} reads", self.count)?;
        self.first.map_or(Ok(()), |first| write!(f, ", first: {first}"))
    }
}

/// Runs March C- over `range`: up(w0), up(r0 w1), up(r1 w0), down(r0 w1), down(r1 w0), up(r0).
///
/// Each word's "0" is made from its address, so that no two words hold the same.
pub fn march(memory: &mut impl Memory, range: Range<u64>, errors: &mut Errors) {
    let words = || (range.start / WORD..range.end / WORD).map(|word| word * WORD);
    let zero = |address: u64| address.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    words().for_each(|address| memory.write(address, zero(address)));
    let mut step = |address: u64, inverted: u64, then_invert: bool| {
        let wrote = zero(address) ^ inverted;
        errors.check(Reading { address, wrote, read: memory.read(address) });
        if then_invert {
            memory.write(address, !wrote);
        }
    };
    for inverted in [0, !0] {
        words().for_each(|address| step(address, inverted, true));
    }
    for inverted in [0, !0] {
        words().rev().for_each(|address| step(address, inverted, true));
    }
    words().for_each(|address| step(address, 0, false));
}

/// Cuts `free` into pieces of at most `piece` bytes, and takes `count` of them, evenly spread from
/// the first to the last. Takes them all if there are no more than that.
pub fn sample(free: &[Range<u64>], piece: u64, count: u64) -> impl Iterator<Item = Range<u64>> {
    let pieces_of = move |range: &Range<u64>| (range.end - range.start).div_ceil(piece);
    let total: u64 = free.iter().map(pieces_of).sum();
    let count = count.min(total);
    let nth = move |mut index: u64| {
        free.iter().find_map(|range| {
            let start = range.start + index * piece;
            index = index.saturating_sub(pieces_of(range));
            (start < range.end).then(|| start..range.end.min(start + piece))
        })
    };
    (0..count).filter_map(move |i| nth(i * (total - 1) / (count - 1).max(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Eight words. After each write, `fault` sees the words as they were and as they are.
    struct Cells<F>([u64; 8], F);

    impl<F: Fn(&[u64; 8], &mut [u64; 8])> Memory for Cells<F> {
        fn read(&mut self, address: u64) -> u64 {
            self.0[usize::try_from(address / 8).unwrap()]
        }

        fn write(&mut self, address: u64, value: u64) {
            let before = self.0;
            self.0[usize::try_from(address / 8).unwrap()] = value;
            (self.1)(&before, &mut self.0);
        }
    }

    fn first_bad_word(fault: impl Fn(&[u64; 8], &mut [u64; 8])) -> Option<u64> {
        let mut errors = Errors::default();
        march(&mut Cells([0; 8], fault), 0..64, &mut errors);
        errors.first().map(|reading| reading.address / 8)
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
        let free = [0..40, 100..125];
        assert_eq!(Vec::from_iter(sample(&free, 10, 3)), [0..10, 30..40, 120..125]);
        let all = [0..10, 10..20, 20..30, 30..40, 100..110, 110..120, 120..125];
        assert_eq!(Vec::from_iter(sample(&free, 10, u64::MAX)), all);
        assert_eq!(Vec::from_iter(sample(&[], 10, 3)), []);
    }
}
