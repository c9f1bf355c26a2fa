//! Code generation: each node becomes a program of its own, so the device's counters are that node's.
//! SRAM carries tensors and prefetched weights from one program to the next.

mod cache;
mod convolution;
mod elementwise;
mod emitter;
mod layout;
mod mean;
mod pool;
mod rearrange;

use alloc::vec::Vec;

use firstlight_hsi::Geometry;

use self::emitter::{Emitter, Operand};
use crate::constants::Constants;
use crate::error::{Budget, Error, ModelError};
use crate::fuse::FusedNode;
use crate::graph::{Graph, Op};
use crate::memory::MemoryPlan;
use crate::program::Program;
use crate::sram::Sram;
use crate::tile::Shape;
use crate::weights::Weights;

/// Generates the programs of a graph's nodes, which it has to be asked for in order.
pub(crate) struct Generator<'a> {
    graph: &'a Graph<'a>,
    nodes: &'a [FusedNode<'a>],
    pub memory: MemoryPlan,
    /// For each node that is a convolution.
    weights: Vec<Option<Weights>>,
    pub emitter: Emitter,
}

impl<'a> Generator<'a> {
    /// Plans the memory and cuts the weights. The `preserved` tensors get a place in DDR.
    pub(crate) fn new(
        graph: &'a Graph<'a>,
        nodes: &'a [FusedNode<'a>],
        preserved: &[usize],
        geometry: Geometry,
        budget: Budget,
    ) -> Result<Self, ModelError> {
        let mut constants = Constants { bytes: Vec::new(), limit: budget.model_bytes };
        let memory = MemoryPlan::new(graph, nodes, preserved, &mut constants, Sram::of(geometry))?;
        let mut weights = Vec::new();
        for FusedNode { node, .. } in nodes {
            weights.push(match &node.op {
                Op::Conv(conv) => Some(Weights::new(conv, node.layer, &mut constants, geometry)?),
                _ => None,
            });
        }
        Ok(Self {
            graph,
            nodes,
            memory,
            weights,
            emitter: Emitter::new(constants, geometry, budget.node_instructions),
        })
    }

    /// The program of the node at this index. It is empty if the NPU has nothing to do.
    pub(crate) fn program(&mut self, index: usize) -> Result<Program, Error> {
        let (graph, fused @ FusedNode { node, destination, .. }) = (self.graph, &self.nodes[index]);
        let input = |&tensor: &usize| self.operand(tensor, graph.input_shape(node, tensor));
        let inputs = Vec::from_iter(node.inputs.iter().map(input));
        let first_channel = destination.map_or(0, |it| it.first_channel);
        let written = self.operand(fused.written(), fused.written_shape(graph));
        let (output, emitter) = (&Operand { first_channel, ..written }, &mut self.emitter);
        emitter.begin_node(&inputs, output, self.memory.spare_sections(index));
        if destination.is_none() && self.memory.owns_its_bytes(node.output) {
            emitter.fill_border(output.location)?;
        }
        match (&node.op, &self.weights[index]) {
            (Op::Conv(conv), Some(weights)) => emitter.convolve(conv, weights, &inputs[0], output),
            (Op::Mean { multiplier, .. }, _) => emitter.mean(*multiplier, &inputs[0], output),
            (Op::Pool(pool), _) => emitter.pool(pool, &inputs[0], output),
            (Op::Add(add), _) => emitter.add(add, &inputs, output),
            (Op::Lookup(table), _) => emitter.lookup(table, &inputs, output),
            (Op::Layout(layout), _) => emitter.change_layout(layout, &inputs[0], output),
            (op, _) if op.only_rearranges() && !inputs.is_empty() => {
                emitter.rearrange(graph, node, &inputs, output)
            }
            _ => return emitter.builder.finish(),
        }?;
        if let Some(next) = self.weights[index + 1..].iter().flatten().next()
            && fused.counted
        {
            emitter.prefetch(next)?;
        }
        emitter.builder.finish()
    }

    /// The program that copies a tensor from SRAM to DDR. It is empty unless it has a place in both.
    pub(crate) fn preserve(&mut self, tensor: usize) -> Result<Program, Error> {
        if self.memory.owns_its_bytes(tensor) {
            let border = self.memory.location(tensor).border;
            let shape = border.map_or(Shape::flat(self.graph.ty(tensor).bytes()), |it| it.inside);
            self.emitter.copy_to_ddr(&self.operand(tensor, shape))?;
        }
        self.emitter.builder.finish()
    }

    fn operand(&self, tensor: usize, shape: Shape) -> Operand {
        let (location, zero_point) =
            (self.memory.location(tensor), self.graph.ty(tensor).zero_point);
        Operand { location, shape, zero_point, first_channel: 0 }
    }
}
