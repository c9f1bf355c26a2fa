//! Memory planning: gives each tensor a place for as long as it is live, in SRAM if there is room
//! and otherwise in DDR.
//!
//! A tensor in SRAM lies inside a border of its zero point, as wide as its readers' padding, so a
//! convolution reads its windows in place.

mod allocator;
pub(crate) mod arena;
mod needs;

use alloc::vec;
use alloc::vec::Vec;

use firstlight_protocol::bundle::ARENA;

use self::allocator::Allocator;
use self::needs::Needs;
use crate::constants::{ALIGNMENT, Constants};
use crate::error::{MAX_TENSOR_BYTES, ModelError};
use crate::fuse::Group;
use crate::graph::{Graph, Source};
use crate::sram::{Sections, Sram};
use crate::tile::{DdrAddress, Shape};
use crate::window::Margins;

/// Padding around a tensor in SRAM.
#[derive(Clone, Copy)]
pub(crate) struct Border {
    /// The tensor's shape without it.
    pub inside: Shape,
    pub margins: Margins,
    pub value: i32,
}

/// Where a tensor is. It is in both memories only if it is copied to DDR to be preserved.
#[derive(Clone, Copy, Default)]
pub(crate) struct Location {
    /// Its address, or that of its border if it has one.
    pub sram: Option<u32>,
    pub border: Option<Border>,
    pub ddr: Option<DdrAddress>,
    /// If it is part of a concatenation, the channels of that. The border is then that one's too.
    pub pixel_bytes: Option<u32>,
}

/// Where every tensor of a graph is.
pub(crate) struct MemoryPlan {
    /// For each tensor, the one that owns its bytes: itself, unless it is a reshaping of another.
    pub owners: Vec<usize>,
    locations: Vec<Location>,
    /// For each tensor that lies in a concatenation: that, its first channel there, and that one's channels.
    parts: Vec<Option<(usize, u32, u32)>>,
    sram: Sram,
    in_sram: Allocator,
    pub arena_bytes: u32,
}

impl MemoryPlan {
    /// The `preserved` tensors are in DDR after the last group. Constant ones go into `constants`.
    pub(crate) fn new(
        graph: &Graph<'_>,
        groups: &[Group<'_>],
        preserved: &[usize],
        constants: &mut Constants,
        sram: Sram,
    ) -> Result<Self, ModelError> {
        let owners = graph.owners();
        let mut needs = needs::analyse(graph, groups, &owners, preserved);
        needs::place_parts(graph, groups, &mut needs);
        needs::make_room(graph, groups, &mut needs, sram);
        let mut locations = vec![Location::default(); owners.len()];
        let (mut in_sram, mut arena) =
            (Allocator::new(sram.tensors()), Allocator::new(0..MAX_TENSOR_BYTES));
        for tensor in largest_first(graph) {
            let (needs @ Needs { live: Some(live), guard, .. }, location) =
                (&needs[tensor], &mut locations[tensor])
            else {
                continue;
            };
            match graph.tensors[tensor].source {
                Some(Source::Region(region)) => location.ddr = Some(DdrAddress::start_of(region)),
                Some(Source::Constant(bytes)) => {
                    constants.check_room(bytes.len())?;
                    let load = constants.append(bytes);
                    location.ddr = Some(DdrAddress { region: load.region, offset: load.offset });
                }
                None => {
                    let bytes = graph.ty(tensor).bytes();
                    // In sections of its own, one engine can read it while another writes a neighbour.
                    let is_part = needs.part_of.is_some();
                    location.sram =
                        needs.sram_bytes(bytes).filter(|_| !is_part).and_then(|bytes| {
                            [sram.section, ALIGNMENT]
                                .iter()
                                .find_map(|&unit| in_sram.allocate(bytes, live, unit))
                        });
                    location.border = location.sram.and(needs.border);
                    if location.sram.is_none() && !is_part || needs.preserved {
                        let live = live.start..if needs.preserved { usize::MAX } else { live.end };
                        let start = arena.allocate(bytes + 2 * guard, &live, ALIGNMENT);
                        let offset = start.ok_or(ModelError::Arena)? + guard;
                        location.ddr = Some(DdrAddress { region: ARENA, offset });
                    }
                }
            }
        }
        let channels = |tensor| Shape::of(&graph.ty(tensor).shape).channels;
        let parts =
            needs.iter().map(|it| it.part_of.map(|(whole, first)| (whole, first, channels(whole))));
        Ok(Self {
            owners,
            locations,
            parts: parts.collect(),
            sram,
            in_sram,
            arena_bytes: arena.end(),
        })
    }

    /// Where the NPU reads and writes a tensor.
    pub(crate) fn location(&self, tensor: usize) -> Location {
        let (mut whole, mut offset, mut pixel_bytes) = (self.owners[tensor], 0, None);
        while let Some((outer, first, channels)) = self.parts[whole] {
            (whole, offset, pixel_bytes) = (outer, offset + first, Some(channels));
        }
        let Location { sram, border, ddr, .. } = self.locations[whole];
        let ddr = ddr.map(|it| DdrAddress { offset: it.offset + offset, ..it });
        Location { sram: sram.map(|it| it + offset), border, ddr, pixel_bytes }
    }

    /// A tensor's own place in DDR, if it has one.
    pub(crate) fn in_ddr(&self, tensor: usize) -> Option<DdrAddress> {
        self.locations[self.owners[tensor]].ddr
    }

    /// The same, if that is not where it is computed.
    pub(crate) fn copy_of(&self, tensor: usize) -> Option<DdrAddress> {
        self.in_ddr(tensor)
            .filter(|_| self.parts[tensor].is_some() || self.locations[tensor].sram.is_some())
    }

    pub(crate) fn lies_in(&self, part: usize, concatenation: usize) -> bool {
        self.parts[part].is_some_and(|(whole, ..)| whole == concatenation)
    }

    /// The tensors' sections that hold no tensor while the group at this index runs.
    pub(crate) fn spare_sections(&self, group: usize) -> Sections {
        let used = self.in_sram.live_during(group..group + 1).map(|it| self.sram.covering(it));
        used.fold(self.sram.covering(&self.sram.tensors()), Sections::without)
    }
}

/// The graph's tensors by size. The standard library's sorts would add kilobytes to the firmware.
fn largest_first(graph: &Graph<'_>) -> Vec<usize> {
    let mut order = Vec::new();
    for tensor in 0..graph.tensors.len() {
        let bytes = graph.ty(tensor).bytes();
        order.insert(order.partition_point(|&other| graph.ty(other).bytes() >= bytes), tensor);
    }
    order
}
