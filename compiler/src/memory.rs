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
use crate::fuse::FusedNode;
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
}

/// Where every tensor of a graph is.
pub(crate) struct MemoryPlan {
    /// For each tensor, the one that owns its bytes: itself, unless it is a reshaping of another.
    owners: Vec<usize>,
    locations: Vec<Location>,
    sram: Sram,
    in_sram: Allocator,
    pub arena_bytes: u32,
}

impl MemoryPlan {
    /// The `preserved` tensors are in DDR after the last node. Constant ones go into `constants`.
    pub(crate) fn new(
        graph: &Graph<'_>,
        nodes: &[FusedNode<'_>],
        preserved: &[usize],
        constants: &mut Constants,
        sram: Sram,
    ) -> Result<Self, ModelError> {
        let (owners, needs) = needs::analyse(graph, nodes, preserved);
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
                    location.sram = needs.sram_bytes(bytes).and_then(|bytes| {
                        [sram.section, ALIGNMENT]
                            .iter()
                            .find_map(|&unit| in_sram.allocate(bytes, live, unit))
                    });
                    location.border = location.sram.and(needs.border);
                    if location.sram.is_none() || needs.preserved {
                        let live = live.start..if needs.preserved { usize::MAX } else { live.end };
                        let start = arena.allocate(bytes + 2 * guard, &live, ALIGNMENT);
                        let offset = start.ok_or(ModelError::Arena)? + guard;
                        location.ddr = Some(DdrAddress { region: ARENA, offset });
                    }
                }
            }
        }
        Ok(Self { owners, locations, sram, in_sram, arena_bytes: arena.end() })
    }

    pub(crate) fn location(&self, tensor: usize) -> Location {
        self.locations[self.owners[tensor]]
    }

    pub(crate) fn owns_its_bytes(&self, tensor: usize) -> bool {
        self.owners[tensor] == tensor
    }

    /// The tensors' sections that hold no tensor while the node at this index runs.
    pub(crate) fn spare_sections(&self, node: usize) -> Sections {
        let used = self.in_sram.live_during(node..node + 1).map(|it| self.sram.covering(it));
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
