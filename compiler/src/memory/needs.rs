//! Liveness analysis: when each tensor is in use, and what its readers and its writer need of it.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use firstlight_protocol::bundle::GUARD;

use super::Border;
use crate::fuse::FusedNode;
use crate::graph::{Graph, Op};
use crate::tile::Shape;
use crate::window::Margins;

/// What the nodes need of a tensor and of its reshapings.
#[derive(Clone, Default)]
pub(super) struct Needs {
    /// The nodes from its writer to its last reader.
    pub live: Option<Range<usize>>,
    /// Whether it cannot be in SRAM.
    in_ddr: bool,
    /// Whether it has to be in DDR after the last node.
    pub preserved: bool,
    /// The bytes to leave unused on each side of it in DDR.
    pub guard: u32,
    /// The shape in which a node first used it, and whether any used it in another.
    shape: Option<Shape>,
    is_reshaped: bool,
    pub border: Option<Border>,
}

impl Needs {
    fn note_use(&mut self, node: usize, shape: Shape) {
        self.live.get_or_insert(node..node).end = node + 1;
        self.is_reshaped |= *self.shape.get_or_insert(shape) != shape;
    }

    fn widen_border(&mut self, wanted: Border) {
        let Border { margins: Margins { y, x }, value, .. } = self.border.get_or_insert(wanted);
        for (padding, wanted) in [(y, wanted.margins.y), (x, wanted.margins.x)] {
            padding.before = padding.before.max(wanted.before);
            padding.after = padding.after.max(wanted.after);
        }
        self.in_ddr |= *value != wanted.value;
    }

    /// The size in SRAM of a tensor of `bytes`, with its border, if it can be there.
    pub(crate) fn sram_bytes(&self, bytes: u32) -> Option<u32> {
        let Some(border) = self.border else { return (!self.in_ddr).then_some(bytes) };
        let Shape { rows, columns, channels } = border.margins.around(border.inside);
        let encodable = rows.max(columns).max(channels) <= 0xffff;
        let bytes = rows.checked_mul(columns)?.checked_mul(channels)?;
        (!self.in_ddr && !self.is_reshaped && encodable).then_some(bytes)
    }
}

/// For each tensor, the one that owns its bytes; and for each owner, what is needed of it.
pub(super) fn analyse(
    graph: &Graph<'_>,
    nodes: &[FusedNode<'_>],
    preserved: &[usize],
) -> (Vec<usize>, Vec<Needs>) {
    let mut owners = Vec::from_iter(0..graph.tensors.len());
    let mut all = vec![Needs::default(); owners.len()];
    for &input in &graph.inputs {
        all[input] = Needs { live: Some(0..1), in_ddr: true, ..Needs::default() };
    }
    for (index, fused @ FusedNode { node, counted, .. }) in nodes.iter().enumerate() {
        if let Op::Reshape = node.op {
            owners[node.output] = owners[node.inputs[0]];
            continue;
        }
        let works_in_ddr = matches!(node.op, Op::Cpu(_) | Op::Layout(_));
        for &input in &node.inputs {
            let (needs, shape) = (&mut all[owners[input]], graph.input_shape(node, input));
            needs.note_use(index, shape);
            needs.in_ddr |= works_in_ddr;
            if let Op::Conv(conv) = &node.op
                && let margins = Margins::of(&conv.y, &conv.x)
                && margins != Margins::default()
            {
                let value = graph.ty(input).zero_point;
                needs.widen_border(Border { inside: shape, margins, value });
                // A border would not pad between the images of a batch.
                needs.in_ddr |= conv.batch > 1;
            }
        }
        let output = fused.written();
        all[output].note_use(index, fused.written_shape(graph));
        // INT32 sums are stored straight from their buffer.
        all[output].in_ddr |= works_in_ddr || !counted || graph.ty(output).element.bytes() > 1;
    }
    for &output in &graph.outputs {
        // It is live from the start, so its bytes keep the firmware's poison until it is written.
        let needs = &mut all[owners[output]];
        (needs.live, needs.in_ddr, needs.preserved, needs.guard) = (Some(0..1), true, true, GUARD);
    }
    preserved.iter().for_each(|&tensor| all[owners[tensor]].preserved = true);
    (owners, all)
}
