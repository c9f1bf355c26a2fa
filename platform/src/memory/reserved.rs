//! The children of `/reserved-memory`: static ones, which have `reg`, and dynamic ones, which Linux
//! places within their `alloc-ranges`.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;

use super::free_list::{Direction, FreeList, Layout};
use super::{Claim, EVERYTHING, Widths, free_pages};
use crate::device::number;
use crate::{Board, Device};

/// Linux aligns a CMA pool to at least this, and any other reservation to a cache line.
const CMA_ALIGNMENT: u64 = 2 << 20;
const CACHE_LINE: u64 = 64;
/// The longest `ranges` that the parent may have, since each reservation is looked up in it. Real
/// ones are empty, or have one entry.
const MAX_RANGES_BYTES: usize = 1024;

/// Adds a claim for each reservation to `claims`, which has all others on `memory`.
pub(super) fn claim<'a>(board: &Board<'a>, memory: &[Range<u64>], claims: &mut Vec<Claim<'a>>) {
    let (root, root_widths) = (board.root(), board.widths());
    let parents = || root.children().filter(|node| node.is_named("reserved-memory"));
    for parent in parents() {
        // Linux ignores a parent whose cells are not the root's, or that lacks `ranges`. The memory
        // that its children describe is in use all the same.
        let widths = Widths::of(&parent, root_widths);
        let ranges = parent.bytes("ranges").unwrap_or_default();
        if ranges.len() > MAX_RANGES_BYTES {
            claims.push(Claim::unreadable(EVERYTHING, parent.name()));
            continue;
        }
        for node in parent.children().filter(Device::is_enabled) {
            let Some(reg) = node.bytes("reg") else { continue };
            if !widths.fit(reg) {
                claims.push(Claim::unreadable(EVERYTHING, node.name()));
                continue;
            }
            // Linux's early boot reads it by the root's cells and as it is written, and its drivers
            // read it by the parent's cells and `ranges`. Usually those are the same.
            let by_root = root_widths != widths && root_widths.fit(reg);
            let readings = (widths.ranges(reg))
                .chain(root_widths.ranges(if by_root { reg } else { &[] }))
                .chain(
                    widths.ranges(reg).filter_map(|it| translate(it, ranges, widths, root_widths)),
                );
            readings.for_each(|range| claims.push(Claim::new(range, node.name())));
        }
    }
    let mut dynamic = Vec::new();
    for parent in parents() {
        let widths = Widths::of(&parent, root_widths);
        for node in parent.children().filter(Device::is_enabled) {
            let (None, Some(table)) = (node.bytes("reg"), node.bytes("alloc-ranges")) else {
                continue;
            };
            match (widths.fit(table), Request::of(&node, table, widths)) {
                (false, _) => claims.push(Claim::unreadable(EVERYTHING, node.name())),
                (true, None) => claims.extend(
                    widths.ranges(table).map(|range| Claim::unreadable(range, node.name())),
                ),
                (true, Some(request)) => dynamic.extend((request.size != 0).then_some(request)),
            }
        }
    }
    let mut demand = BTreeMap::<_, u64>::new();
    for request in dynamic.iter().filter(|request| !request.reusable) {
        let total = demand.entry(request.alloc_ranges).or_default();
        *total = total.saturating_add(request.size);
    }
    // A second pass, since the claims of the first may leave another reservation only one place.
    for _ in 0..2 {
        let mut free = FreeList::new(free_pages(memory, claims));
        dynamic.retain(|request| {
            let demand = demand.get(request.alloc_ranges).copied().unwrap_or(0);
            !request.claim_if_pinned(demand, &mut free, claims)
        });
    }
}

/// Takes a range through the `ranges` of a parent that has these `widths`, if an entry holds its start.
fn translate(range: Range<u64>, ranges: &[u8], widths: Widths, root: Widths) -> Option<Range<u64>> {
    ranges.chunks_exact(widths.address + root.address + widths.size).find_map(|entry| {
        let (inner, rest) = entry.split_at(widths.address);
        let (outer, length) = rest.split_at(root.address);
        let offset = range.start.checked_sub(number(inner)).filter(|&it| it < number(length))?;
        let start = number(outer).checked_add(offset)?;
        Some(start..start.saturating_add(range.end - range.start))
    })
}

/// What a dynamic reservation asks for.
struct Request<'a> {
    name: &'a str,
    alloc_ranges: &'a [u8],
    widths: Widths,
    size: u64,
    alignment: u64,
    /// Linux lends its pages out, as it does those of a CMA pool.
    reusable: bool,
}

impl<'a> Request<'a> {
    fn of(node: &Device<'a>, alloc_ranges: &'a [u8], widths: Widths) -> Option<Self> {
        let size = number(node.bytes("size").filter(|size| size.len() == widths.size)?);
        let alignment = match node.bytes("alignment") {
            Some(cells) => (cells.len() == widths.address).then(|| number(cells))?,
            None => 0,
        };
        let reusable = node.bytes("reusable").is_some() && node.bytes("no-map").is_none();
        let is_cma = reusable && node.is_compatible("shared-dma-pool");
        let alignment = alignment.max(if is_cma { CMA_ALIGNMENT } else { CACHE_LINE });
        Some(Self { name: node.name(), alloc_ranges, widths, size, alignment, reusable })
    }

    /// Claims it if it is pinned, which means that Linux has next to no choice of where to put it, and
    /// returns whether it did. Nothing can be using a reservation yet that Linux may place freely.
    /// `demand` is the size of all those with the same `alloc-ranges` that are not reusable.
    fn claim_if_pinned(
        &self,
        demand: u64,
        free: &mut FreeList,
        claims: &mut Vec<Claim<'a>>,
    ) -> bool {
        let (before, layout) =
            (claims.len(), Layout { size: self.size, alignment: self.alignment });
        // Linux takes the first range that it fits in.
        for range in self.widths.ranges(self.alloc_ranges) {
            let span = |part| self.span(part);
            let [lowest, highest] = [Direction::BottomUp, Direction::TopDown]
                .map(|direction| free.find(direction, &range, layout, &span));
            let fits = lowest.zip(highest).map(|(lowest, highest)| lowest.start..highest.end);
            // A range that is barely larger than the reservation describes something already there.
            let length = range.end - range.start;
            let is_tight = !self.reusable && (length / 2 < self.size || length <= demand);
            // Even if Linux finds no room, whatever the reservation describes is in the range.
            let places = fits.clone().or_else(|| span(range.clone())).unwrap_or(range);
            if is_tight || places.end - places.start <= self.size {
                claims.push(Claim::new(places, self.name));
            }
            if fits.is_some() {
                break;
            }
        }
        claims.len() != before
    }

    /// From the start of its lowest place in `room` to the end of its highest, if it fits there.
    fn span(&self, room: Range<u64>) -> Option<Range<u64>> {
        let lowest = room.start.checked_next_multiple_of(self.alignment)?;
        let highest = room.end.checked_sub(self.size)? / self.alignment * self.alignment;
        (lowest <= highest).then(|| lowest..highest + self.size)
    }
}
