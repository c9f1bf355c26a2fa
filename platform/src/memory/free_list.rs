//! Finds the lowest or highest free range that a reservation fits in, without trying each in turn.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use crate::ranges::within;

/// Up to this many ranges are tried one by one.
const FEW: usize = 16;

/// Which end of memory a search starts from.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    BottomUp,
    TopDown,
}

/// What has to fit. The alignment is not 0.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub size: u64,
    pub alignment: u64,
}

/// The most aligned bytes that fit in one range. Entry 1 is for all ranges, and entries 2N and 2N + 1
/// are for the halves of N's.
struct SegmentTree {
    alignment: u64,
    largest: Vec<u64>,
}

/// A set of free ranges.
pub(super) struct FreeList {
    free: Vec<Range<u64>>,
    /// One for each alignment that has been asked for.
    trees: Vec<SegmentTree>,
}

impl FreeList {
    pub(crate) fn new(free: Vec<Range<u64>>) -> Self {
        Self { free, trees: Vec::new() }
    }

    /// Tries `place` on the free parts of `range` until it succeeds. Parts that are too small for the
    /// layout may be passed over.
    pub(crate) fn find(
        &mut self,
        direction: Direction,
        range: &Range<u64>,
        Layout { size, alignment }: Layout,
        place: &dyn Fn(Range<u64>) -> Option<Range<u64>>,
    ) -> Option<Range<u64>> {
        // Its largest factor that is a power of two, so that there are at most 64 trees.
        let alignment = 1 << alignment.trailing_zeros();
        let known = self.trees.iter().position(|tree| tree.alignment == alignment);
        let index = known.unwrap_or_else(|| {
            let mut largest = vec![0; 2 * self.free.len().div_ceil(FEW).next_power_of_two()];
            fill(&mut largest, 1, &self.free, alignment);
            self.trees.push(SegmentTree { alignment, largest });
            self.trees.len() - 1
        });
        Search { largest: &self.trees[index].largest, direction, range, size, place }
            .below(1, &self.free)
    }
}

fn halves(free: &[Range<u64>]) -> Option<[&[Range<u64>]; 2]> {
    (free.len() > FEW).then(|| free.split_at(free.len() / 2).into())
}

/// Fills in the `entry` for `free` and all below it, and returns it.
fn fill(largest: &mut [u64], entry: usize, free: &[Range<u64>], alignment: u64) -> u64 {
    let room = |it: &Range<u64>| it.end.checked_sub(it.start.checked_next_multiple_of(alignment)?);
    largest[entry] = match halves(free) {
        Some([low, high]) => fill(largest, 2 * entry, low, alignment).max(fill(
            largest,
            2 * entry + 1,
            high,
            alignment,
        )),
        None => free.iter().filter_map(room).max().unwrap_or(0),
    };
    largest[entry]
}

struct Search<'a> {
    largest: &'a [u64],
    direction: Direction,
    range: &'a Range<u64>,
    size: u64,
    place: &'a dyn Fn(Range<u64>) -> Option<Range<u64>>,
}

impl Search<'_> {
    fn below(&self, entry: usize, free: &[Range<u64>]) -> Option<Range<u64>> {
        let overlaps = free.first()?.start < self.range.end && self.range.start < free.last()?.end;
        if !overlaps || self.largest[entry] < self.size {
            return None;
        }
        let Some([low, high]) = halves(free) else {
            let mut parts = within(free, self.range.clone());
            return match self.direction {
                Direction::BottomUp => parts.find_map(self.place),
                Direction::TopDown => parts.rev().find_map(self.place),
            };
        };
        let (low, high) = (|| self.below(2 * entry, low), || self.below(2 * entry + 1, high));
        match self.direction {
            Direction::BottomUp => low().or_else(high),
            Direction::TopDown => high().or_else(low),
        }
    }
}

#[cfg(test)]
mod tests {
    use core::cell::Cell;

    use proptest::prelude::*;

    use super::*;
    use crate::ranges::union;

    fn place(room: Range<u64>, size: u64, alignment: u64) -> Option<Range<u64>> {
        let start = room.start.next_multiple_of(alignment);
        (start + size <= room.end).then_some(start..start + size)
    }

    #[test]
    fn ranges_that_are_too_small_or_misaligned_are_not_tried() {
        let mut free = Vec::from_iter((0..10_000).map(|index| 64 * index + 8..64 * index + 24));
        free[5000].start -= 8;
        let (mut list, tries) = (FreeList::new(free), Cell::new(0));
        for (size, alignment) in [(20, 1), (8, 32)] {
            let counted = |room| {
                tries.set(tries.get() + 1);
                place(room, size, alignment)
            };
            for direction in [Direction::BottomUp, Direction::TopDown] {
                let found =
                    list.find(direction, &(0..u64::MAX), Layout { size, alignment }, &counted);
                assert_eq!(found, Some(320_000..320_000 + size));
                assert!(tries.take() <= FEW);
            }
        }
    }

    proptest! {
        #[test]
        fn it_finds_what_trying_each_range_does(
            ranges in prop::collection::vec((0_u64..9000, 1_u64..40), 0..200),
            (start, length, size, alignment) in (0_u64..9000, 0_u64..9000, 1_u64..50, 1_u64..33),
        ) {
            let free = union(&mut ranges.iter().map(|&(start, length)| start..start + length));
            let (range, place) = (start..start + length, |room| place(room, size, alignment));
            let fits = Vec::from_iter(within(&free, range.clone()).filter_map(place));
            let mut list = FreeList::new(free);
            for (direction, expected) in [(Direction::BottomUp, fits.first()), (Direction::TopDown, fits.last())] {
                prop_assert_eq!(list.find(direction, &range, Layout { size, alignment }, &place), expected.cloned());
            }
        }
    }
}
