//! Liveness analysis: when each tensor is in use, and what its readers and its writer need of it.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use firstlight_protocol::bundle::GUARD;

use super::Border;
use crate::fuse::{Group, Use};
use crate::graph::{Graph, Node, Op};
use crate::sram::Sram;
use crate::task::Unit;
use crate::tile::Shape;
use crate::window::Margins;

/// What the groups need of a tensor and of its reshapings.
#[derive(Clone, Default)]
pub(super) struct Needs {
    /// The groups from its writer to its last reader.
    pub live: Option<Range<usize>>,
    /// Whether it cannot be in SRAM.
    in_ddr: bool,
    /// Whether it has to be in DDR after the last group.
    pub preserved: bool,
    /// The bytes to leave unused on each side of it in DDR.
    pub guard: u32,
    /// The shape in which a group first used it, and whether any used it in another.
    shape: Option<Shape>,
    is_reshaped: bool,
    pub border: Option<Border>,
    /// Whether something takes it as one run of bytes, so that its pixels have to follow each other.
    is_dense: bool,
    /// The concatenation that it is stored in, and its first channel there.
    pub part_of: Option<(usize, u32)>,
}

impl Needs {
    fn note_use(&mut self, group: usize, Use { shape, task, .. }: Use<'_, '_>) {
        let works_in_ddr = matches!(task.unit, Unit::Cpu) || matches!(task.node.op, Op::Layout(_));
        self.in_ddr |= works_in_ddr;
        self.is_dense |= works_in_ddr
            || matches!((&task.node.op, &task.unit), (Op::Add(_) | Op::Lookup(_), Unit::Npu));
        self.live.get_or_insert(group..group).end = group + 1;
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

/// For each tensor that owns its bytes, what is needed of it.
pub(super) fn analyse(
    graph: &Graph<'_>,
    groups: &[Group<'_>],
    owners: &[usize],
    preserved: &[usize],
) -> Vec<Needs> {
    let mut all = vec![Needs::default(); owners.len()];
    for &input in &graph.inputs {
        all[input] = Needs { live: Some(0..1), in_ddr: true, is_dense: true, ..Needs::default() };
    }
    for (index, group) in groups.iter().enumerate() {
        for read @ Use { tensor, shape, task } in group.inputs(graph, owners) {
            let needs = &mut all[owners[tensor]];
            needs.note_use(index, read);
            if let Op::Conv(conv) = &task.node.op
                && let margins = Margins::of(&conv.y, &conv.x)
                && margins != Margins::default()
            {
                needs.widen_border(Border {
                    inside: shape,
                    margins,
                    value: graph.ty(tensor).zero_point,
                });
                // A border would not pad between the images of a batch.
                needs.in_ddr |= conv.batch > 1;
            }
        }
        for written @ Use { tensor, .. } in group.outputs(graph) {
            all[tensor].note_use(index, written);
            // INT32 sums are stored straight from their buffer.
            all[tensor].in_ddr |= !group.counted || graph.ty(tensor).element.bytes() > 1;
        }
    }
    for &output in &graph.outputs {
        // It is live from the start, so its bytes keep the firmware's poison until it is written.
        let needs = &mut all[owners[output]];
        (needs.live, needs.in_ddr, needs.preserved, needs.guard) = (Some(0..1), true, true, GUARD);
        needs.is_dense = true;
    }
    preserved.iter().for_each(|&tensor| all[owners[tensor]].preserved = true);
    all
}

/// A convolution whose input and weights both exceed SRAM loads its weights once for each part of the
/// input that fits. Storing the other large tensors in DDR, to make room for that, costs much less.
pub(super) fn make_room(graph: &Graph<'_>, groups: &[Group<'_>], all: &mut [Needs], sram: Sram) {
    let room = sram.tensors().len() as u64;
    for (index, group) in groups.iter().enumerate().filter(|it| it.1.counted) {
        let Node { op: Op::Conv(conv), inputs, .. } = &*group.first().node else { continue };
        let weights = [conv.taps(), conv.group_inputs, conv.output_channels].map(u64::from);
        if weights.iter().product::<u64>().min(graph.ty(inputs[0]).bytes().into()) > room {
            for (tensor, needs) in all.iter_mut().enumerate() {
                needs.in_ddr |= needs.live.as_ref().is_some_and(|live| live.contains(&index))
                    && graph.ty(tensor).bytes() > sram.section;
            }
        }
    }
}

/// Has the parts of each concatenation of channels lie in it from the start, so that it copies nothing.
/// A part may be a concatenation itself, and have other readers, as in DenseNet.
pub(super) fn place_parts(graph: &Graph<'_>, groups: &[Group<'_>], all: &mut [Needs]) {
    for group in groups.iter().filter(|group| group.counted) {
        let Node { op: Op::Concatenate { axis }, ref inputs, output, .. } = *group.first().node
        else {
            continue;
        };
        let (whole, mut first) = (Shape::of(&graph.ty(output).shape), 0);
        for &part in inputs.iter().filter(|_| axis + 1 == graph.ty(output).shape.len()) {
            let (needs, channels) = (&mut all[part], graph.ty(part).shape[axis]);
            let is_plain = !(needs.is_dense || needs.is_reshaped)
                && needs.border.is_none()
                && needs.part_of.is_none();
            let is_computed = graph.tensors[part].source.is_none()
                && inputs.iter().filter(|&&it| it == part).count() == 1;
            if let Some(live) = needs.live.clone().filter(|_| {
                is_plain && is_computed && needs.shape == Some(Shape { channels, ..whole })
            }) {
                needs.part_of = Some((output, first));
                all[output].live = all[output]
                    .live
                    .take()
                    .map(|own| own.start.min(live.start)..own.end.max(live.end));
            }
            first += channels;
        }
    }
}
