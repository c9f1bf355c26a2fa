//! Operator fusion: gathers tasks into groups, each of which becomes one program. The tensors inside a
//! group exist only a tile at a time. Each task still rounds as it would alone, so no byte changes.

mod padding;
mod patterns;

use alloc::borrow::Cow;
use alloc::vec;
use alloc::vec::Vec;

use firstlight_hsi::Geometry;

use self::patterns::Matcher;
use crate::graph::{Graph, Node, Op};
use crate::sram::Sram;
use crate::task::{Offload, RowOp, Task, Unit};
use crate::tile::Shape;

/// What a group's tasks are to each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// One task, and after a convolution any element-wise ones, each on the result of the last.
    Chain,
    /// Tasks on rows, such as a residual sum and its LayerNorm.
    Rows,
    /// Products of one input, such as the queries, keys and values of attention.
    Siblings,
    /// The products that give attention's scores, a chain on their rows, and the products with those.
    Attention,
}

pub(crate) struct Group<'a> {
    pub kind: Kind,
    pub tasks: Vec<Task<'a>>,
    /// The shape in which its tasks on rows go through their tensors.
    pub frame: Shape,
    /// False if the model does not need it: it only recreates a tensor that fusion has removed, for
    /// comparison.
    pub counted: bool,
}

/// A tensor that a group reads or writes, and the shape in which it does.
pub(crate) struct Use<'g, 'a> {
    pub tensor: usize,
    pub shape: Shape,
    pub task: &'g Task<'a>,
}

impl Graph<'_> {
    /// The shape in which a task on rows takes one of its tensors, within a `frame`. An axis of 1 is
    /// broadcast. There is none if the task's own axes do not line up with the frame's.
    pub(crate) fn in_frame(&self, node: &Node<'_>, tensor: usize, frame: Shape) -> Option<Shape> {
        let (own, count) = (Shape::of(&self.ty(tensor).shape), self.ty(tensor).count());
        let (whole, narrow) = (self.widest(node), Shape { channels: 1, ..frame });
        let has_rows = whole.volume() == frame.volume() && whole.channels == frame.channels;
        if RowOp::of(&node.op)?.takes_rows() {
            return has_rows.then_some(if count == frame.volume() { frame } else { narrow });
        }
        // A task may also work on one element for each row, such as a variance.
        let local = [frame, narrow].into_iter().find(|it| it.volume() == whole.volume())?;
        match count {
            _ if count == local.volume() => Some(local),
            1 => Some(own),
            _ if whole == frame || has_rows && own == Shape::flat(frame.channels) => Some(own),
            _ => (has_rows && own == Shape { channels: 1, ..whole }).then_some(narrow),
        }
    }

    /// The shape of the largest tensor of a task on rows.
    fn widest(&self, node: &Node<'_>) -> Shape {
        match RowOp::of(&node.op) {
            Some(RowOp::Sum(_)) => self.input_shape(node, node.inputs[0]),
            _ => self.output_shape(node),
        }
    }
}

impl<'a> Group<'a> {
    pub(crate) fn alone(graph: &Graph<'_>, task: Task<'a>, counted: bool) -> Self {
        let (kind, frame) = match task.unit {
            Unit::Rows => (Kind::Rows, graph.widest(&task.node)),
            _ => (Kind::Chain, graph.output_shape(&task.node)),
        };
        Self { kind, tasks: vec![task], frame, counted }
    }

    /// A node as the graph has it.
    pub(crate) fn unchanged(graph: &Graph<'_>, node: &'a Node<'a>) -> Self {
        Self::alone(graph, Task { node: Cow::Borrowed(node), unit: Unit::Npu }, true)
    }

    /// The task whose layer the group's cycles are counted for.
    pub(crate) fn first(&self) -> &Task<'a> {
        &self.tasks[0]
    }

    pub(crate) fn shape_of(&self, graph: &Graph<'_>, task: &Task<'_>, tensor: usize) -> Shape {
        match task.unit {
            Unit::Rows => {
                graph.in_frame(&task.node, tensor, self.frame).expect("it was fused for that")
            }
            _ if tensor == task.node.output => graph.output_shape(&task.node),
            _ => graph.input_shape(&task.node, tensor),
        }
    }

    /// The place of the task that computes a tensor, if that is one of its own.
    pub(crate) fn writer(&self, owner: usize) -> Option<usize> {
        self.tasks.iter().position(|task| task.node.output == owner)
    }

    /// What it reads from memory.
    pub(crate) fn inputs<'g>(&'g self, graph: &Graph<'_>, owners: &[usize]) -> Vec<Use<'g, 'a>> {
        let mut uses = Vec::new();
        for task in &self.tasks {
            let outer = task.node.inputs.iter().filter(|&&it| self.writer(owners[it]).is_none());
            uses.extend(outer.map(|&tensor| Use {
                tensor,
                shape: self.shape_of(graph, task, tensor),
                task,
            }));
        }
        uses
    }

    /// What it writes there.
    pub(crate) fn outputs<'g>(&'g self, graph: &Graph<'_>) -> Vec<Use<'g, 'a>> {
        let inner = if self.kind == Kind::Siblings { 0 } else { self.tasks.len() - 1 };
        let written = |task: &'g Task<'a>| Use {
            tensor: task.node.output,
            shape: self.shape_of(graph, task, task.node.output),
            task,
        };
        self.tasks[inner..].iter().map(written).collect()
    }
}

/// The groups to run. Each tensor that is `preserved` is computed, even if it is fused away.
pub(crate) fn fuse<'a>(
    graph: &'a Graph<'a>,
    owners: &'a [usize],
    preserved: &[usize],
    geometry: Geometry,
) -> Vec<Group<'a>> {
    let offload = Offload { graph, owners, geometry };
    let mut tasks = Vec::from_iter(graph.nodes.iter().map(|node| offload.task(node)));
    for index in (0..tasks.len()).rev() {
        padding::fuse_first(graph, &mut tasks[index..]);
    }
    tasks.retain(|task| !matches!(task.node.op, Op::Reshape));
    let mut placed = Matcher::new(graph, owners, &tasks, Sram::of(geometry)).groups();

    // Backwards, since recreating a tensor may need others that have no place either.
    let mut is_missing = vec![false; owners.len()];
    let mut is_written = is_missing.clone();
    placed
        .iter()
        .flatten()
        .flat_map(|group| group.outputs(graph))
        .for_each(|it| is_written[it.tensor] = true);
    preserved.iter().for_each(|&tensor| is_missing[owners[tensor]] = true);
    let mut groups = Vec::new();
    for task in tasks.into_iter().rev() {
        groups.extend(placed.pop().flatten());
        if is_missing[task.node.output] && !is_written[task.node.output] {
            task.node.inputs.iter().for_each(|&input| is_missing[owners[input]] = true);
            groups.push(Group::alone(graph, task, false));
        }
    }
    groups.reverse();
    groups
}
