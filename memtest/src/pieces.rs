//! Free memory in pieces that cores can share out: all of them, or a sample.

use alloc::vec::Vec;
use core::ops::Range;

/// Some pieces of memory, evenly spread, lowest first.
#[derive(Clone, Debug)]
pub struct Pieces {
    free: Vec<Range<u64>>,
    size: u64,
    /// It takes one piece in `stride`, from the piece numbered `first` on.
    first: u64,
    stride: u64,
    count: u64,
}

impl Pieces {
    /// Cuts `free` into pieces of at most `size` bytes, and takes at most `most` of them. Each
    /// `turn`, from 0, takes other pieces, until all have been taken.
    pub fn new(free: &[Range<u64>], size: u64, most: u64, turn: u64) -> Self {
        let total: u64 = free.iter().map(|range| (range.end - range.start).div_ceil(size)).sum();
        let stride = total.div_ceil(most).max(1);
        let first = turn % stride;
        Self { free: free.to_vec(), size, first, stride, count: (total - first).div_ceil(stride) }
    }

    /// How many pieces it has.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// How many turns it takes to go through all of memory.
    pub fn turns(&self) -> u64 {
        self.stride
    }

    /// One of them.
    pub fn get(&self, index: u64) -> Option<Range<u64>> {
        let mut skip = (index < self.count).then(|| self.first + index * self.stride)?;
        self.free.iter().find_map(|range| {
            let start = range.start + skip * self.size;
            skip = skip.saturating_sub((range.end - range.start).div_ceil(self.size));
            (start < range.end).then(|| start..range.end.min(start + self.size))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taken(free: &[Range<u64>], most: u64, turn: u64) -> Vec<Range<u64>> {
        let pieces = Pieces::new(free, 10, most, turn);
        Vec::from_iter((0..).map_while(|index| pieces.get(index)))
    }

    #[test]
    fn samples_move_through_all_of_memory_and_a_large_one_is_everything() {
        let free = [0..40, 100..125];
        assert_eq!(Pieces::new(&free, 10, 3, 0).turns(), 3);
        assert_eq!(taken(&free, 3, 0), [0..10, 30..40, 120..125]);
        assert_eq!(taken(&free, 3, 1), [10..20, 100..110]);
        assert_eq!(taken(&free, 3, 2), [20..30, 110..120]);
        assert_eq!(taken(&free, 3, 3), taken(&free, 3, 0));
        let all = [0..10, 10..20, 20..30, 30..40, 100..110, 110..120, 120..125];
        assert_eq!(taken(&free, u64::MAX, 5), all);
        assert_eq!(taken(&[], 3, 1), []);
    }
}
