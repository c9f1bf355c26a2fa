//! How each operator goes through its tensors.

use super::fuse::Task;
use super::{Graph, Node, Op};
use crate::trial::Form;

/// A tensor as the engines go through it: lines, places in a line, and channels in a place.
pub(super) type Geometry = [u32; 3];

/// The last two axes are the places and the channels.
pub(super) fn natural(shape: &[u32]) -> Geometry {
    let mut lengths = shape.iter().rev().copied();
    let [channels, places] = [(); 2].map(|()| lengths.next().unwrap_or(1));
    [lengths.product(), places, channels]
}

impl Graph<'_> {
    pub(super) fn form(&self, tensor: usize) -> &Form {
        &self.tensors[tensor].form
    }

    /// How `node` goes through one of its inputs.
    pub(super) fn input_geometry(&self, node: &Node<'_>, input: usize) -> Geometry {
        match &node.op {
            Op::Filter(f) => [f.batch * f.y.size, f.x.size, f.groups * f.inputs],
            Op::Mean(lengths, _) => *lengths,
            Op::Add(_) | Op::Lookup(_) => self.output_geometry(node),
            _ => natural(&self.form(input).shape),
        }
    }

    pub(super) fn output_geometry(&self, node: &Node<'_>) -> Geometry {
        let form = self.form(node.output);
        match &node.op {
            Op::Filter(filter) => {
                let (places, channels) =
                    (filter.x.outputs().unwrap_or(1), filter.groups * filter.outputs);
                [form.count() / places / channels, places, channels * form.element.bytes()]
            }
            Op::Mean([outer, _, inner], _) => [*outer, 1, *inner],
            _ => natural(&form.shape),
        }
    }

    /// The tensor that a task writes, and how it goes through it.
    pub(super) fn written(&self, Task { node, into, .. }: &Task<'_>) -> (usize, Geometry) {
        match *into {
            Some((whole, _)) => (whole, natural(&self.form(whole).shape)),
            None => (node.output, self.output_geometry(node)),
        }
    }
}
