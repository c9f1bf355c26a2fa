//! Sets of addresses, as lists of ranges that are in order and neither overlap nor meet.

use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::ops::Range;

pub(crate) const PAGE: u64 = 4096;

/// The set of all the addresses in `ranges`.
pub fn union(ranges: &mut dyn Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    // The slice's own sort would take 2 KiB more of first silicon's SRAM.
    let mut highest_first = BinaryHeap::new();
    ranges.filter(|it| !it.is_empty()).for_each(|it| highest_first.push((!it.start, it.end)));
    let mut set: Vec<Range<u64>> = Vec::new();
    while let Some((inverted_start, end)) = highest_first.pop() {
        match set.last_mut() {
            Some(last) if !inverted_start <= last.end => last.end = last.end.max(end),
            _ => set.push(!inverted_start..end),
        }
    }
    set
}

/// The parts of a `set` that lie in `range`.
pub(crate) fn within(
    set: &[Range<u64>],
    range: Range<u64>,
) -> impl DoubleEndedIterator<Item = Range<u64>> {
    let from = &set[set.partition_point(|it| it.end <= range.start)..];
    let touching = &from[..from.partition_point(|it| it.start < range.end)];
    touching.iter().map(move |it| it.start.max(range.start)..it.end.min(range.end))
}

/// The set of the addresses in `set` that are not in the set `holes`.
pub(crate) fn without(set: &[Range<u64>], holes: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut rest = Vec::new();
    for range in set {
        let mut start = range.start;
        for hole in within(holes, range.clone()).chain(core::iter::once(range.end..range.end)) {
            if start < hole.start {
                rest.push(start..hole.start);
            }
            start = hole.end;
        }
    }
    rest
}

/// The whole pages in a range. It may be empty.
pub(crate) fn whole_pages(range: &Range<u64>) -> Range<u64> {
    range.start.saturating_add(PAGE - 1) / PAGE * PAGE..range.end / PAGE * PAGE
}

/// How many bytes there are in ranges that do not overlap.
pub fn bytes_in(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}
