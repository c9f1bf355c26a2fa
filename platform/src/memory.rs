//! Which memory a board has, and which of it is free to overwrite.

use alloc::vec::Vec;
use core::ops::Range;

use crate::{Board, Device, Start};

const PAGE: u64 = 4096;

/// Memory that is someone else's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim<'a> {
    /// Its addresses.
    pub range: Range<u64>,
    /// Whose it is.
    pub owner: &'a str,
}

/// The whole pages of `banks` that none of the `claims` touches.
pub fn free_pages(banks: &[Range<u64>], claims: &[Claim<'_>]) -> Vec<Range<u64>> {
    let holes = claims.iter().map(|claim| &claim.range).filter(|hole| !hole.is_empty());
    let free = holes.fold(banks.to_vec(), |free, hole| {
        let around =
            |r: &Range<u64>| [r.start..r.end.min(hole.start), r.start.max(hole.end)..r.end];
        free.iter().flat_map(around).filter(|piece| !piece.is_empty()).collect()
    });
    free.into_iter()
        .filter_map(|r| Some(r.start.checked_next_multiple_of(PAGE)?..r.end / PAGE * PAGE))
        .filter(|pages| !pages.is_empty())
        .collect()
}

fn regs_of<'a>(nodes: impl Iterator<Item = Device<'a>>) -> Vec<Claim<'a>> {
    let mut claims = Vec::new();
    for node in nodes.filter(Device::is_enabled) {
        // A /reserved-memory that lacks its `ranges` still means what it says.
        let ranges = node
            .regs()
            .zip(node.regs_on_its_bus())
            .map(|(translated, written)| translated.unwrap_or(written));
        let ranges = ranges.filter(|range| !range.is_empty());
        claims.extend(ranges.map(|range| Claim { range, owner: node.name() }));
    }
    claims
}

impl<'a> Board<'a> {
    /// The banks of every `/memory` node, lowest first. Banks that overlap or meet become one.
    pub fn memory(&self) -> Vec<Range<u64>> {
        let is_memory = |node: &Device<'_>| node.string("device_type") == Some("memory");
        let mut banks: Vec<Range<u64>> = Vec::new();
        for Claim { range, .. } in regs_of(self.root().children().filter(is_memory)) {
            // A sort would take 2 KiB of first silicon's SRAM.
            banks.insert(banks.partition_point(|bank| bank.start < range.start), range);
        }
        banks.dedup_by(|next, bank| {
            let meets = next.start <= bank.end;
            if meets {
                bank.end = bank.end.max(next.end);
            }
            meets
        });
        banks
    }

    /// Where the loader put the initrd.
    pub fn initrd(&self) -> Option<Range<u64>> {
        let chosen = self.at("/chosen")?;
        Some(chosen.number("linux,initrd-start")?..chosen.number("linux,initrd-end")?)
    }

    /// The memory that the tree gives to someone else.
    pub fn claims(&self) -> Vec<Claim<'a>> {
        let reserved = self.at("/reserved-memory");
        let mut claims = regs_of(reserved.iter().flat_map(Device::children));
        claims.extend(self.tree.reservations().map(|range| Claim { range, owner: "/memreserve/" }));
        for core in self.cores() {
            if let Some(Start::SpinTable(at)) = core.start {
                // The whole page, which usually holds the code that polls it too.
                let page = at / PAGE * PAGE;
                claims.push(Claim {
                    range: page..page.saturating_add(PAGE),
                    owner: "the spin table",
                });
            }
        }
        claims.extend(self.initrd().map(|range| Claim { range, owner: "the initrd" }));
        claims
    }
}
