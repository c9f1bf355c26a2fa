//! Which memory a board has, and which of it is free to overwrite.

use alloc::vec::Vec;
use core::ops::Range;

use crate::{Board, Device};

/// What is left of `ranges` without `hole`.
pub fn subtract(ranges: &[Range<u64>], hole: &Range<u64>) -> Vec<Range<u64>> {
    if hole.is_empty() {
        return ranges.to_vec();
    }
    let around = |r: &Range<u64>| [r.start..r.end.min(hole.start), r.start.max(hole.end)..r.end];
    ranges.iter().flat_map(around).filter(|piece| !piece.is_empty()).collect()
}

fn regs_of<'a>(nodes: impl Iterator<Item = Device<'a>>) -> Vec<Range<u64>> {
    let mut ranges = Vec::new();
    for node in nodes.filter(Device::is_enabled) {
        ranges.extend(node.regs().flatten().filter(|range| !range.is_empty()));
    }
    ranges
}

impl Board<'_> {
    /// Every bank of every `/memory` node, lowest first.
    pub fn memory(&self) -> Vec<Range<u64>> {
        let is_memory = |node: &Device<'_>| node.string("device_type") == Some("memory");
        let mut banks = regs_of(self.root().children().filter(is_memory));
        banks.sort_unstable_by_key(|bank| bank.start);
        banks
    }

    /// Where the loader put the initrd.
    pub fn initrd(&self) -> Option<Range<u64>> {
        let chosen = self.at("/chosen")?;
        Some(chosen.number("linux,initrd-start")?..chosen.number("linux,initrd-end")?)
    }

    /// The memory that the tree gives to someone else: `/memreserve/`, `/reserved-memory` and the
    /// initrd.
    pub fn reserved(&self) -> Vec<Range<u64>> {
        let nodes = self.at("/reserved-memory");
        let mut ranges = regs_of(nodes.iter().flat_map(Device::children));
        let reservations = self.tree.memory_reservations();
        ranges.extend(reservations.map(|r| r.address()..r.address().saturating_add(r.size())));
        ranges.extend(self.initrd());
        ranges
    }

    /// The whole pages of memory that are neither reserved nor `in_use`.
    pub fn free_memory(&self, in_use: &[Range<u64>]) -> Vec<Range<u64>> {
        const PAGE: u64 = 4096;
        let reserved = self.reserved();
        let holes = reserved.iter().chain(in_use);
        let free = holes.fold(self.memory(), |free, hole| subtract(&free, hole));
        free.into_iter()
            .filter_map(|r| Some(r.start.checked_next_multiple_of(PAGE)?..r.end / PAGE * PAGE))
            .filter(|pages| !pages.is_empty())
            .collect()
    }
}
