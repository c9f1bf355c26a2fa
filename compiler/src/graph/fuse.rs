//! Makes operators that only move bytes part of their neighbours, where that gives the same result.

use alloc::vec;
use alloc::vec::Vec;

use super::{Graph, Node, Op, natural};
use crate::Axis;

/// A node as it runs.
pub(super) struct Task<'a> {
    pub node: Node<'a>,
    /// False if it only makes a tensor that was fused away, and is kept.
    pub counted: bool,
    /// A concatenation that it writes its output straight into, and its first channel there.
    pub into: Option<(usize, u32)>,
}

pub(super) fn tasks<'a>(graph: &Graph<'a>, is_kept: &[bool]) -> Vec<Task<'a>> {
    let task = |node: &Node<'a>| Task { node: node.clone(), counted: true, into: None };
    let mut tasks = Vec::from_iter(graph.nodes.iter().map(task));
    // From the end, so that a new task moves none that is still to be looked at.
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        match node.op {
            Op::Pad(..) => _ = pad(graph, &mut tasks[index..]),
            Op::Concatenate(axis) => _ = concatenation(graph, &mut tasks, index, axis),
            _ => {}
        }
    }
    tasks.retain(|task| task.counted || is_kept[task.node.output]);
    tasks
}

/// Fuses the first task, a PAD, into all that read it, or into none.
fn pad<'a>(graph: &Graph<'a>, tasks: &mut [Task<'a>]) -> Option<()> {
    let (pad, rest) = tasks.split_first_mut()?;
    if graph.outputs.contains(&pad.node.output) {
        return None;
    }
    let readers = rest.iter_mut().filter(|task| task.node.inputs.contains(&pad.node.output));
    let fused = readers.map(|task| Some((absorb(graph, &pad.node, &task.node)?, task)));
    fused.collect::<Option<Vec<_>>>()?.into_iter().for_each(|(node, task)| task.node = node);
    pad.counted = false;
    Some(())
}

/// Has the convolutions and pools that make a concatenation's channels write them in place.
fn concatenation<'a>(
    graph: &Graph<'a>,
    tasks: &mut Vec<Task<'a>>,
    index: usize,
    axis: usize,
) -> Option<()> {
    let Node { inputs, output, .. } = &graph.nodes[index];
    let (shape, read) = (&graph.form(*output).shape, graph.nodes.iter().flat_map(|it| &it.inputs));
    let writer = |input: &usize| {
        let at = graph.nodes.iter().position(|node| node.output == *input)?;
        let fits = matches!(graph.nodes[at].op, Op::Filter(_) | Op::Pool(_))
            && axis + 1 == shape.len()
            && graph.output_geometry(&graph.nodes[at])[..2] == natural(shape)[..2];
        let is_private =
            || read.clone().chain(&graph.outputs).filter(|it| *it == input).count() == 1;
        (fits && is_private()).then_some(at)
    };
    let mut first = 0;
    for at in inputs.iter().map(writer).collect::<Option<Vec<_>>>()? {
        tasks[at].into = Some((*output, first));
        let part =
            Node { op: Op::Channels(first), inputs: vec![*output], ..graph.nodes[at].clone() };
        first += graph.form(part.output).shape[axis];
        tasks.insert(index + 1, Task { node: part, counted: false, into: None });
    }
    // It still fills the border.
    tasks[index].node.inputs.clear();
    Some(())
}

/// `reader` with the padding as its own.
fn absorb<'a>(graph: &Graph<'a>, pad: &Node<'a>, reader: &Node<'a>) -> Option<Node<'a>> {
    let Op::Pad(before, value) = &pad.op else { return None };
    let (inner, outer) = (graph.form(pad.inputs[0]), graph.form(pad.output));
    let (&[batch, lines, places, channels], &[_, top, left, _]) = (&*inner.shape, &**before) else {
        return None;
    };
    let mut reader = Node { inputs: vec![pad.inputs[0]], ..reader.clone() };
    let (y, x) = match &mut reader.op {
        Op::Filter(filter) if [inner.zero, outer.zero] == [i32::from(*value); 2] => {
            (&mut filter.y, &mut filter.x)
        }
        // A maximum ignores its own padding, and the lowest value makes no difference either.
        Op::Pool(pool) if !pool.average && *value == i8::MIN => (&mut pool.y, &mut pool.x),
        _ => return None,
    };
    if outer.shape != [batch, y.size, x.size, channels] {
        return None;
    }
    for (axis, size, before) in [(y, lines, top), (x, places, left)] {
        let padding = [axis.padding[0] + before, axis.padding[1] + axis.size - size - before];
        *axis = Axis { size, padding, ..*axis };
        axis.outputs().ok()?;
    }
    Some(reader)
}
