//! Finds the tasks that can share a program.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_hsi::CHANNEL_BYTES;

use super::{Group, Kind};
use crate::graph::{Conv, Graph, Op};
use crate::sram::Sram;
use crate::task::{RowOp, Task, Unit};
use crate::tile::Shape;

/// The most tasks on rows in a group.
const MAX_ROW_TASKS: usize = 16;
/// The most products of one input in a group.
const MAX_SIBLINGS: usize = 3;
/// Stands for the reader of a model's output.
const OUTSIDE: usize = usize::MAX;

/// Tasks go by their places in the order that they run.
pub(super) struct Matcher<'m, 'a> {
    graph: &'a Graph<'a>,
    owners: &'a [usize],
    tasks: &'m [Task<'a>],
    sram: Sram,
    /// For each tensor, the tasks that read it and that the model needs.
    readers: Vec<Vec<usize>>,
    /// Whether the model needs a task, and it is in no group yet.
    is_free: Vec<bool>,
}

impl<'m, 'a> Matcher<'m, 'a> {
    pub(super) fn new(
        graph: &'a Graph<'a>,
        owners: &'a [usize],
        tasks: &'m [Task<'a>],
        sram: Sram,
    ) -> Self {
        let (mut readers, mut is_free) = (vec![Vec::new(); owners.len()], vec![false; tasks.len()]);
        graph.outputs.iter().for_each(|&output| readers[owners[output]].push(OUTSIDE));
        for (place, Task { node, .. }) in tasks.iter().enumerate().rev() {
            is_free[place] = !readers[node.output].is_empty()
                || matches!(&node.op, Op::Cpu(op) if op.has_state());
            for &input in node.inputs.iter().filter(|_| is_free[place]) {
                let readers = &mut readers[owners[input]];
                if readers.last() != Some(&place) {
                    readers.push(place);
                }
            }
        }
        Self { graph, owners, tasks, sram, readers, is_free }
    }

    /// For each task, the group that runs in its place. Every task that the model needs is in one.
    pub(super) fn groups(mut self) -> Vec<Option<Group<'a>>> {
        type Pattern<'m, 'a> = fn(&Matcher<'m, 'a>, usize) -> Option<Vec<usize>>;
        let patterns: [(Kind, Pattern<'m, 'a>); 6] = [
            (Kind::Attention, Self::attention),
            (Kind::Rows, Self::normalisation),
            (Kind::Chain, Self::convolution),
            (Kind::Siblings, Self::siblings),
            (Kind::Rows, Self::rows),
            (Kind::Chain, |_, first| Some(vec![first])),
        ];
        let mut groups = Vec::from_iter(self.tasks.iter().map(|_| None));
        for (kind, pattern) in patterns {
            for first in 0..self.tasks.len() {
                let Some(places) = self.is_free[first].then(|| pattern(&self, first)).flatten()
                else {
                    continue;
                };
                places.iter().for_each(|&place| self.is_free[place] = false);
                // Siblings wait only for their one input. Any other group waits for its last task's.
                let place = if kind == Kind::Siblings { first } else { places[places.len() - 1] };
                let tasks = places.into_iter().map(|place| self.tasks[place].clone()).collect();
                groups[place] = Some(Group {
                    kind,
                    tasks,
                    ..Group::alone(self.graph, self.tasks[first].clone(), true)
                });
            }
        }
        groups
    }

    /// What the task at this place does, if it is free and works on rows that line up with `frame`.
    fn on_rows(&self, place: usize, frame: Shape) -> Option<RowOp<'m>> {
        let Task { node, unit: Unit::Rows } =
            self.tasks.get(place).filter(|_| self.is_free[place])?
        else {
            return None;
        };
        let mut tensors = node.inputs.iter().chain([&node.output]);
        RowOp::of(&node.op)
            .filter(|_| tensors.all(|&it| self.graph.in_frame(node, it, frame).is_some()))
    }

    /// The only task that reads the output of the one at this place.
    fn sole_reader(&self, place: usize) -> Option<usize> {
        let [reader] = self.readers[self.tasks[place].node.output][..] else { return None };
        self.is_free.get(reader)?.then_some(reader)
    }

    /// A task, and those that can then work on its result in place.
    fn chain(&self, first: usize, has_whole_rows: bool) -> Vec<usize> {
        let (frame, mut places) = (self.graph.output_shape(&self.tasks[first].node), vec![first]);
        while let Some(next) = self.sole_reader(places[places.len() - 1])
            && self.on_rows(next, frame).is_some_and(|op| has_whole_rows || !op.takes_rows())
            && self.graph.ty(self.tasks[next].node.output).count() == frame.volume()
            && places.len() < MAX_ROW_TASKS
        {
            places.push(next);
        }
        places
    }

    fn requantised(&self, place: usize) -> Option<&'m Conv<'a>> {
        let Op::Conv(conv) = &self.tasks.get(place).filter(|_| self.is_free[place])?.node.op else {
            return None;
        };
        conv.requantisation.as_ref().map(|_| conv)
    }

    fn convolution(&self, first: usize) -> Option<Vec<usize>> {
        self.requantised(first).map(|_| self.chain(first, false)).filter(|places| places.len() > 1)
    }

    fn siblings(&self, first: usize) -> Option<Vec<usize>> {
        let product = |place| {
            let conv =
                self.requantised(place).filter(|it| it.batch * it.y.size * it.taps() == 1)?;
            Some((conv.x, conv.input_channels))
        };
        let (own, input) = (product(first)?, self.owners[self.tasks[first].node.inputs[0]]);
        let readers = self.readers[input].iter().rev().copied();
        let alike = readers.filter(|&place| place >= first && product(place) == Some(own));
        Some(Vec::from_iter(alike.take(MAX_SIBLINGS))).filter(|places| places.len() > 1)
    }

    fn attention(&self, first: usize) -> Option<Vec<usize>> {
        let Unit::Products(scores) = &self.tasks[first].unit else { return None };
        let mut places = self.chain(first, true);
        let last = places[places.len() - 1];
        let (second, weights) = (self.sole_reader(last)?, self.tasks[last].node.output);
        let Task { node, unit: Unit::Products(mix) } = &self.tasks[second] else { return None };
        let (count, of_weights) = (scores.operands[0].starts.len(), &mix.operands[0]);
        let in_order = (0..).map(|number| number * scores.m * scores.n).take(count);
        let takes_them_as_they_are = [0, 1].map(|side| self.owners[node.inputs[side]] == weights)
            == [true, false]
            && (mix.m, mix.k, of_weights.strides) == (scores.m, scores.n, [scores.n, 1])
            && of_weights.starts.iter().copied().eq(in_order);
        // A head's keys, its values, and the scales of each have to fit one buffer.
        let fits = [scores, mix]
            .iter()
            .all(|it| it.k * it.n <= self.sram.buffer && it.n * CHANNEL_BYTES <= self.sram.slot);
        places.push(second);
        (takes_them_as_they_are && fits).then_some(places)
    }

    /// The longest run of tasks on rows in which only the last one's result is needed outside.
    fn rows(&self, first: usize) -> Option<Vec<usize>> {
        let frame = self.graph.widest(&self.tasks[first].node);
        let (mut places, mut longest, mut takes_rows) = (Vec::new(), 0, false);
        // Tasks that are in other groups run elsewhere, so they do not end the run.
        for place in
            (first..self.tasks.len()).filter(|&place| self.is_free[place]).take(MAX_ROW_TASKS)
        {
            let Some(op) = self.on_rows(place, frame) else { break };
            takes_rows |= op.takes_rows();
            if takes_rows && frame.channels > self.sram.scratch_bytes(places.len() + 1) {
                break;
            }
            places.push(place);
            // A result is kept as it was computed, so it cannot be taken in another shape.
            let Task { node, .. } = &self.tasks[place];
            let is_reshaped = |&input: &usize| {
                let writer = places
                    .iter()
                    .map(|&it| &self.tasks[it].node)
                    .find(|it| it.output == self.owners[input]);
                writer.is_some_and(|it| {
                    self.graph.in_frame(it, it.output, frame)
                        != self.graph.in_frame(node, input, frame)
                })
            };
            if node.inputs.iter().any(is_reshaped) {
                break;
            }
            let mut inner = places[..places.len() - 1]
                .iter()
                .flat_map(|&it| &self.readers[self.tasks[it].node.output]);
            if inner.all(|reader| places.contains(reader)) {
                longest = places.len();
            }
        }
        places.truncate(longest);
        (longest > 0).then_some(places)
    }

    /// Such a run with a mean in it. It gets a residual sum ahead of the convolution that feeds that.
    fn normalisation(&self, first: usize) -> Option<Vec<usize>> {
        let is_mean =
            |&place: &usize| matches!(RowOp::of(&self.tasks[place].node.op), Some(RowOp::Sum(_)));
        self.rows(first).filter(|places| places.iter().any(is_mean))
    }
}
