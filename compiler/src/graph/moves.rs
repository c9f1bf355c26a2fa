//! Operators that only move bytes: padding, concatenation and broadcasting.

use alloc::vec;
use alloc::vec::Vec;

use super::emitter::Emitter;
use super::operand::{Operand, Tile};
use super::{Node, Op};
use crate::Error;
use crate::program::View;

const MAX_MOVES: usize = 1 << 16;
const UNLIMITED: [i32; 2] = [-128, 127];

/// A box of the output, and where it comes from.
struct Move {
    input: Operand,
    /// The input's first line and first channel in it.
    line: u32,
    channel: u32,
    to: Tile,
    /// The axes along which the input has one element for all.
    repeats: [bool; 3],
}

/// With `filler` in front, up to `rank` axes.
fn widened(lengths: &[u32], rank: usize, filler: u32) -> Vec<u32> {
    [&vec![filler; rank - lengths.len()], lengths].concat()
}

/// The moves that put an input of `shape` at `origin` in an output of the shape `whole`, repeated to
/// fill `extent`. Each takes the last three axes.
fn place(
    input: Operand,
    [shape, origin, extent, whole]: [&[u32]; 4],
) -> impl Iterator<Item = Move> + use<> {
    let rank = whole.len().max(3);
    let origin = widened(origin, rank, 0);
    let [shape, extent, whole] = [shape, extent, whole].map(|lengths| widened(lengths, rank, 1));
    let inner = [3, 2, 1].map(|back| rank - back);
    (0..extent[..inner[0]].iter().product()).map(move |mut rest: u32| {
        let (mut line, mut to) = (0, inner.map(|axis| (origin[axis], extent[axis])));
        let (mut from_step, mut to_step) = (shape[inner[0]], whole[inner[0]]);
        for axis in (0..inner[0]).rev() {
            let index = rest % extent[axis];
            line += index % shape[axis] * from_step;
            to[0].0 += (origin[axis] + index) * to_step;
            (from_step, to_step) = (from_step * shape[axis], to_step * whole[axis]);
            rest /= extent[axis];
        }
        Move { input, line, channel: 0, to, repeats: inner.map(|axis| shape[axis] < extent[axis]) }
    })
}

impl Emitter<'_> {
    pub(super) fn rearrange(
        &mut self,
        node: &Node<'_>,
        inputs: &[Operand],
        output: Operand,
    ) -> Result<(), Error> {
        let whole = &self.graph.form(node.output).shape;
        let (mut origin, mut moves) = (vec![0; whole.len()], Vec::new());
        for (&tensor, &input) in node.inputs.iter().zip(inputs) {
            let shape = &self.graph.form(tensor).shape;
            let (at, extent) = match &node.op {
                Op::Pad(before, _) => (before, shape),
                Op::Broadcast | Op::Channels(_) => (&origin, whole),
                _ => (&origin, shape),
            };
            moves.extend(place(input, [shape, at, extent, whole]).take(MAX_MOVES + 1));
            if moves.len() > MAX_MOVES {
                return Err(Error::Length);
            } else if let Op::Concatenate(axis) = node.op {
                origin[axis] += shape[axis];
            }
        }
        if let Op::Channels(first) = node.op {
            moves.iter_mut().for_each(|one| one.channel = first);
        }
        for part in output.tiles()? {
            self.turn();
            let to = self.target(&output, part);
            if let Op::Pad(_, value) = node.op {
                self.fill(to, part.map(|piece| piece.1), value.into())?;
            }
            moves.iter().try_for_each(|one| self.carry(one, part, to))?;
            self.commit(&output, part, to.at)?;
        }
        Ok(())
    }

    /// Does what a move has in the `part` of the output that is at `target`.
    fn carry(&mut self, one: &Move, part: Tile, target: View) -> Result<(), Error> {
        let axes = [0, 1, 2];
        let start = axes.map(|axis| part[axis].0.max(one.to[axis].0));
        let end = |tile: Tile, axis: usize| tile[axis].0 + tile[axis].1;
        let sizes =
            axes.map(|axis| end(part, axis).min(end(one.to, axis)).saturating_sub(start[axis]));
        if sizes.contains(&0) {
            return Ok(());
        }
        let mut source = axes.map(|axis| match one.repeats[axis] {
            true => (0, 1),
            false => (start[axis] - one.to[axis].0, sizes[axis]),
        });
        source[0].0 += one.line;
        source[2].0 += one.channel;
        let from = self.read(&one.input, source, [[0; 2]; 2])?;
        let [line, place] = [(0, from.line), (1, from.place)]
            .map(|(axis, step)| if one.repeats[axis] { 0 } else { step });
        let to = target.skip(axes.map(|axis| start[axis] - part[axis].0));
        let buffers = [from.at, target.at];
        if !one.repeats[2] {
            return self.copy([View { line, place, ..from }, to], sizes, UNLIMITED, buffers);
        }
        // Channels have no step, so here they go as places, and places as lines.
        (0..sizes[0]).try_for_each(|y| {
            let from = View { at: from.at + y * line, line: place, place: 0 };
            let to = View { at: to.at + y * to.line, line: to.place, place: 1 };
            self.copy([from, to], [sizes[1], sizes[2], 1], UNLIMITED, buffers)
        })
    }
}
