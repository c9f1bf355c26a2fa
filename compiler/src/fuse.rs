//! Operator fusion: makes nodes that only move bytes part of their neighbours, where that gives the
//! same result.

use alloc::borrow::Cow;
use alloc::vec;
use alloc::vec::Vec;

use crate::graph::{Graph, Node, Op};
use crate::tile::Shape;
use crate::window::Axis;

/// A node as it runs, after fusion.
pub(crate) struct FusedNode<'a> {
    pub node: Cow<'a, Node<'a>>,
    /// False if the model does not need it: it only recreates a tensor that fusion has removed, for
    /// comparison.
    pub counted: bool,
    /// Where it writes in place of its own output.
    pub destination: Option<Destination>,
}

/// Some channels of a concatenation's output.
#[derive(Clone, Copy)]
pub(crate) struct Destination {
    pub tensor: usize,
    pub first_channel: u32,
}

impl<'a> FusedNode<'a> {
    pub(crate) fn unchanged(node: &'a Node<'a>) -> Self {
        Self { node: Cow::Borrowed(node), counted: true, destination: None }
    }

    /// The tensor that it writes.
    pub(crate) fn written(&self) -> usize {
        self.destination.map_or(self.node.output, |it| it.tensor)
    }

    /// The shape of that tensor.
    pub(crate) fn written_shape(&self, graph: &Graph<'_>) -> Shape {
        match self.destination {
            Some(Destination { tensor, .. }) => Shape::of(&graph.ty(tensor).shape),
            None => graph.output_shape(&self.node),
        }
    }
}

/// The nodes to run. Each tensor that `is_preserved` is computed, even if it is fused away.
pub(crate) fn fuse<'a>(graph: &'a Graph<'a>, is_preserved: &[bool]) -> Vec<FusedNode<'a>> {
    let mut nodes = Vec::from_iter(graph.nodes.iter().map(FusedNode::unchanged));
    // Backwards, so that inserting a node does not change the index of any that is still to come.
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        match node.op {
            Op::Pad { .. } => _ = fuse_pad(graph, &mut nodes[index..]),
            Op::Concatenate { axis } => _ = fuse_concatenation(graph, &mut nodes, index, axis),
            _ => {}
        }
    }
    nodes.retain(|fused| fused.counted || is_preserved[fused.node.output]);
    nodes
}

/// Fuses the first node, a PAD, into all that read it, or into none.
fn fuse_pad<'a>(graph: &Graph<'a>, nodes: &mut [FusedNode<'a>]) -> Option<()> {
    let (pad, rest) = nodes.split_first_mut()?;
    if graph.outputs.contains(&pad.node.output) {
        return None;
    }
    let readers = rest.iter_mut().filter(|it| it.node.inputs.contains(&pad.node.output));
    let padded = readers.map(|it| Some((with_padding(graph, &pad.node, &it.node)?, it)));
    padded
        .collect::<Option<Vec<_>>>()?
        .into_iter()
        .for_each(|(node, reader)| reader.node = Cow::Owned(node));
    pad.counted = false;
    Some(())
}

/// `reader` with the padding of `pad` added to its own.
fn with_padding<'a>(graph: &Graph<'a>, pad: &Node<'a>, reader: &Node<'a>) -> Option<Node<'a>> {
    let Op::Pad { ref before, value } = pad.op else { return None };
    let (inner, outer) = (graph.ty(pad.inputs[0]), graph.ty(pad.output));
    let (&[batch, rows, columns, channels], &[_, top, left, _]) = (&*inner.shape, &**before) else {
        return None;
    };
    let mut reader = Node { inputs: vec![pad.inputs[0]], ..reader.clone() };
    let (y, x) = match &mut reader.op {
        Op::Conv(conv) if [inner.zero_point, outer.zero_point] == [i32::from(value); 2] => {
            (&mut conv.y, &mut conv.x)
        }
        // A maximum ignores its own padding, and the lowest value makes no difference either.
        Op::Pool(pool) if !pool.average && value == i8::MIN => (&mut pool.y, &mut pool.x),
        _ => return None,
    };
    if outer.shape != [batch, y.size, x.size, channels] {
        return None;
    }
    for (axis, size, before) in [(y, rows, top), (x, columns, left)] {
        let padding = [axis.padding[0] + before, axis.padding[1] + axis.size - size - before];
        *axis = Axis { size, padding, ..*axis };
        axis.outputs().ok()?;
    }
    Some(reader)
}

/// Has the convolutions and pools that compute a concatenation's channels write them in place.
fn fuse_concatenation<'a>(
    graph: &Graph<'a>,
    nodes: &mut Vec<FusedNode<'a>>,
    index: usize,
    axis: usize,
) -> Option<()> {
    let Node { ref inputs, output, .. } = graph.nodes[index];
    let (lengths, read) = (&graph.ty(output).shape, graph.nodes.iter().flat_map(|it| &it.inputs));
    let writer = |input: &usize| {
        let writer = graph.nodes.iter().position(|node| node.output == *input)?;
        let part = graph.output_shape(&graph.nodes[writer]);
        let fits = matches!(graph.nodes[writer].op, Op::Conv(_) | Op::Pool(_))
            && axis + 1 == lengths.len()
            && part == Shape { channels: part.channels, ..Shape::of(lengths) };
        let has_one_reader =
            || read.clone().chain(&graph.outputs).filter(|it| *it == input).count() == 1;
        (fits && has_one_reader()).then_some(writer)
    };
    let mut first = 0;
    for writer in inputs.iter().map(writer).collect::<Option<Vec<_>>>()? {
        nodes[writer].destination = Some(Destination { tensor: output, first_channel: first });
        let (op, inputs) = (Op::SliceChannels { first }, vec![output]);
        let node = Node { op, inputs, ..graph.nodes[writer] };
        first += graph.ty(node.output).shape[axis];
        nodes.insert(
            index + 1,
            FusedNode { node: Cow::Owned(node), counted: false, destination: None },
        );
    }
    // The concatenation stays, with nothing to copy, because it fills its output's border.
    nodes[index].node.to_mut().inputs.clear();
    Some(())
}
