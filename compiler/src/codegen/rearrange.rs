//! Operators that only move bytes, and the borders of tensors in SRAM. The vector engine has no copy
//! instruction, so a pool of one tap does the copying and the filling.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_hsi::instruction::{Operation, Pool};

use super::emitter::{Emitter, Operand};
use crate::error::Error;
use crate::estimate::vector_cycles;
use crate::graph::{Graph, Node, Op};
use crate::memory::{Border, Location};
use crate::tile::{Axes, Shape, Span, Tile, View, stride};
use crate::window::Margins;

const MAX_MOVES: usize = 1 << 16;

/// A box of the output, and where it comes from.
struct Move<'a> {
    input: &'a Operand,
    /// The box's corner in the input.
    from: Axes<u32>,
    to: Tile,
    /// The axes along which the input has one element for all of the box.
    repeats: Axes<bool>,
}

/// Where an input goes in the output. Each field has an entry for each of the tensor's axes.
struct Placement<'a> {
    /// The lengths of the input and of the output.
    input: &'a [u32],
    output: &'a [u32],
    /// The corner and the lengths of the part of the output that the input fills.
    corner: &'a [u32],
    extent: &'a [u32],
}

impl Placement<'_> {
    /// Appends its moves. Each covers the last three axes, for one index of all those before them.
    fn add_moves<'a>(&self, input: &'a Operand, moves: &mut Vec<Move<'a>>) -> Result<(), Error> {
        // Axes count from the last here. Those that a tensor lacks have the length 1.
        let get = |values: &[u32], axis: usize| values.iter().rev().nth(axis).copied();
        let length = |lengths, axis| get(lengths, axis).unwrap_or(1);
        let corner = |axis| get(self.corner, axis).unwrap_or(0);
        let (inner, outer) = (Axes::from([2, 1, 0]), 3..self.output.len());
        let repeats = inner.map(|axis| length(self.input, axis) < length(self.extent, axis));
        let count = outer.clone().map(|axis| length(self.extent, axis)).product();
        if moves.len() + count as usize > MAX_MOVES {
            return Err(Error::Length);
        }
        for mut rest in 0..count {
            let mut from = Axes::from([0; 3]);
            let mut to =
                inner.map(|axis| Span { start: corner(axis), len: length(self.extent, axis) });
            let (mut from_rows, mut to_rows) = (length(self.input, 2), length(self.output, 2));
            for axis in outer.clone() {
                let index: u32 = rest % length(self.extent, axis);
                from.rows += index % length(self.input, axis) * from_rows;
                to.rows.start += (corner(axis) + index) * to_rows;
                from_rows *= length(self.input, axis);
                to_rows *= length(self.output, axis);
                rest /= length(self.extent, axis);
            }
            moves.push(Move { input, from, to, repeats });
        }
        Ok(())
    }
}

/// The instruction that copies a tile.
fn copy(from: View, to: View, Shape { rows, columns, channels }: Shape) -> Pool {
    Pool {
        from: from.address,
        to: to.address,
        channels,
        x: columns,
        y: rows,
        from_x: stride(columns, 1, from.column_stride),
        from_y: stride(rows, 1, from.row_stride),
        to_x: stride(columns, 1, to.column_stride),
        to_y: stride(rows, 1, to.row_stride),
        ..Pool::default()
    }
}

impl Emitter<'_> {
    /// Pads, concatenates or broadcasts. An input that already lies in the output is `None`.
    pub(crate) fn rearrange(
        &mut self,
        graph: &Graph<'_>,
        node: &Node<'_>,
        inputs: &[Option<Operand>],
        output: &Operand,
    ) -> Result<(), Error> {
        let whole = &graph.ty(node.output).shape;
        let (mut next, mut moves) = (vec![0; whole.len()], Vec::new());
        for (&tensor, input) in node.inputs.iter().zip(inputs) {
            let lengths = &graph.ty(tensor).shape;
            let (corner, extent) = match &node.op {
                Op::Pad { before, .. } => (before, lengths),
                Op::Concatenate { .. } => (&next, lengths),
                _ => (&next, whole),
            };
            if let Some(input) = input {
                Placement { input: lengths, output: whole, corner, extent }
                    .add_moves(input, &mut moves)?;
            }
            if let Op::Concatenate { axis } = node.op {
                next[axis] += lengths[axis];
            }
        }
        if inputs.iter().any(Option::is_none) {
            return moves.iter().try_for_each(|one| self.copy_part(one, output));
        }
        for tile in output.shape.tiles(output.buffer_tile(self.sram)?) {
            self.begin_tile();
            let to = self.target(output, tile);
            if let Op::Pad { value, .. } = node.op {
                self.fill(to, tile.shape(), value.into())?;
            }
            moves.iter().try_for_each(|one| self.emit_move(one, tile, to))?;
            self.end_tile(output, tile, to.address)?;
        }
        Ok(())
    }

    /// Makes one move, and leaves the rest of the output alone.
    fn copy_part(&mut self, one: &Move<'_>, output: &Operand) -> Result<(), Error> {
        let whole = one.to.shape();
        for tile in whole.tiles(whole.shrink(|it| it.volume() < self.sram.half_buffer)?) {
            self.begin_tile();
            let tile = tile.zip_with(one.to.corner(), Span::shifted);
            let to = self.target(output, tile);
            self.emit_move(one, tile, to)?;
            self.end_tile(output, tile, to.address)?;
        }
        Ok(())
    }

    /// Copies the part of a move that falls into the `tile` of the output, which is at `target`.
    fn emit_move(&mut self, one: &Move<'_>, tile: Tile, target: View) -> Result<(), Error> {
        let Axes { rows: Some(rows), columns: Some(columns), channels: Some(channels) } =
            tile.zip_with(one.to, Span::intersection)
        else {
            return Ok(());
        };
        let part = Tile { rows, columns, channels };
        let within = |outer: Tile| {
            part.zip_with(outer, |part, outer| Span { start: part.start - outer.start, ..part })
        };
        let source = within(one.to)
            .zip_with(one.repeats, |span, repeats| if repeats { Span::whole(1) } else { span })
            .zip_with(one.from, Span::shifted);
        let mut from = self.read(one.input, source)?;
        from.row_stride *= u32::from(!one.repeats.rows);
        from.column_stride *= u32::from(!one.repeats.columns);
        let (to, read) = (target.at(within(tile).corner()), from.address);
        if !one.repeats.channels {
            return self.push_copy(copy(from, to, part.shape()), read, target.address);
        }
        // Channels have no stride to set to 0, so here they go as columns, and columns as rows.
        let turned = |view: View, row, column_stride| View {
            address: view.row(row),
            row_stride: view.column_stride,
            column_stride,
        };
        let shape = Shape { rows: columns.len, columns: channels.len, channels: 1 };
        (0..rows.len).try_for_each(|row| {
            self.push_copy(
                copy(turned(from, row, 0), turned(to, row, 1), shape),
                read,
                target.address,
            )
        })
    }

    /// Fills the border of a tensor in SRAM, if it has one.
    pub(crate) fn fill_border(&mut self, location: Location) -> Result<(), Error> {
        let (Some(address), Some(Border { inside, margins, value })) =
            (location.sram, location.border)
        else {
            return Ok(());
        };
        let (Margins { y, x }, outer) = (margins, margins.around(inside));
        let (beside, across) = (Span::new(y.before, inside.rows), Span::whole(outer.columns));
        for (rows, columns) in [
            (Span::new(0, y.before), across),
            (beside, Span::new(0, x.before)),
            (beside, Span::new(x.before + inside.columns, x.after)),
            (Span::new(beside.end(), y.after), across),
        ] {
            let side = Tile { rows, columns, channels: Span::whole(inside.channels) };
            self.fill(View::dense(address, outer).at(side.corner()), side.shape(), value)?;
        }
        Ok(())
    }

    /// Fills a tile by copying it onto itself, with `value` as both limits.
    fn fill(&mut self, to: View, shape: Shape, value: i32) -> Result<(), Error> {
        if shape.volume() == 0 {
            return Ok(());
        }
        self.push_copy(
            Pool { min: value, max: value, ..copy(to, to, shape) },
            to.address,
            to.address,
        )
    }

    pub(super) fn push_copy(&mut self, copy: Pool, reads: u32, writes: u32) -> Result<(), Error> {
        self.layout_cycles += vector_cycles(&Operation::Pool(copy));
        self.push(Operation::Pool(copy), &[reads], writes)
    }
}
