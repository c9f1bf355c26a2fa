//! A first-fit allocator for buffers whose lifetimes are known ahead.

use alloc::vec::Vec;
use core::ops::Range;

struct Allocation {
    addresses: Range<u32>,
    /// The groups during which it is in use.
    live: Range<usize>,
}

pub(super) struct Allocator {
    memory: Range<u32>,
    /// Sorted by address.
    allocations: Vec<Allocation>,
}

impl Allocator {
    pub(crate) fn new(memory: Range<u32>) -> Self {
        Self { memory, allocations: Vec::new() }
    }

    /// The addresses that are in use during any of these groups.
    pub(crate) fn live_during(&self, groups: Range<usize>) -> impl Iterator<Item = &Range<u32>> {
        let overlaps =
            move |it: &&Allocation| it.live.start < groups.end && groups.start < it.live.end;
        self.allocations.iter().filter(overlaps).map(|it| &it.addresses)
    }

    /// Takes the lowest address at which `bytes` share no aligned `unit` with anything that is live
    /// at the same time.
    pub(crate) fn allocate(&mut self, bytes: u32, live: &Range<usize>, unit: u32) -> Option<u32> {
        let mut start = self.memory.start;
        let rounded = bytes.checked_next_multiple_of(unit)?.min(self.memory.end);
        for taken in self.live_during(live.clone()) {
            if taken.start >= start + rounded {
                break;
            }
            start = start.max(taken.end.next_multiple_of(unit));
        }
        let end = start.checked_add(bytes).filter(|&end| end <= self.memory.end)?;
        let index = self.allocations.partition_point(|it| it.addresses.start < start);
        self.allocations.insert(index, Allocation { addresses: start..end, live: live.clone() });
        Some(start)
    }

    /// The end of the highest allocation.
    pub(crate) fn end(&self) -> u32 {
        self.allocations.iter().map(|it| it.addresses.end).max().unwrap_or(self.memory.start)
    }
}
