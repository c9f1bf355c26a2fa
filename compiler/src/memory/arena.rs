//! Memory planning for a graph that the CPU runs node by node: every tensor is in DDR.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_protocol::bundle::{ARENA, DdrTensor, ExecutionPlan};

use super::allocator::Allocator;
use super::largest_first;
use super::needs::{self, Needs};
use crate::constants::ALIGNMENT;
use crate::error::{MAX_TENSOR_BYTES, ModelError};
use crate::fuse::Group;
use crate::graph::{Graph, Op};

/// Without fusion or SRAM, a model that fits the NPU's limit can need several times as much.
const MAX_ARENA_BYTES: u32 = 8 * MAX_TENSOR_BYTES;

/// Where a graph's tensors are in the arena.
pub struct ArenaLayout {
    /// The layers, inputs and outputs. It has no steps, since those are the graph's nodes.
    pub plan: ExecutionPlan,
    /// For each tensor that is not a constant, where it starts.
    pub offsets: Vec<u32>,
}

impl Graph<'_> {
    /// Gives each tensor a place for as long as it is live. The outputs of the `preserved_layers`
    /// keep theirs to the end of a run.
    pub fn lay_out(&self, preserved_layers: &[usize]) -> Result<ArenaLayout, ModelError> {
        let preserved =
            Vec::from_iter(preserved_layers.iter().filter_map(|&it| self.layers[it].output));
        let nodes = self.nodes.iter().filter(|node| !matches!(node.op, Op::Reshape));
        let groups = Vec::from_iter(nodes.clone().map(|node| Group::unchanged(self, node)));
        let owners = self.owners();
        let needs = needs::analyse(self, &groups, &owners, &preserved);
        let (mut arena, mut offsets) = (Allocator::new(0..MAX_ARENA_BYTES), vec![0; owners.len()]);
        for tensor in largest_first(self) {
            if let Needs { live: Some(ref live), guard, preserved, .. } = needs[tensor]
                && self.tensors[tensor].source.is_none()
            {
                let live = live.start..if preserved { usize::MAX } else { live.end };
                let start = arena.allocate(self.ty(tensor).bytes() + 2 * guard, &live, ALIGNMENT);
                offsets[tensor] = start.ok_or(ModelError::Arena)? + guard;
            }
        }
        let offsets = Vec::from_iter(owners.iter().map(|&owner| offsets[owner]));
        let in_ddr = |tensor: usize| DdrTensor {
            region: ARENA,
            offset: offsets[tensor],
            ty: self.ty(tensor).clone(),
        };
        let mut plan = self.plan_without_steps(arena.end(), &preserved, &in_ddr);
        for node in nodes {
            let layer = &mut plan.layers[node.layer];
            layer.macs = layer.macs.max(self.macs(node));
        }
        Ok(ArenaLayout { plan, offsets })
    }
}
