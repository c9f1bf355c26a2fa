//! Convolutions and matrix products, on the matrix engine.
//!
//! The output's pixels are cut into blocks, and its channels into [panels](crate::weights). A tile
//! is one block of one panel. Its sums stay in SRAM until they are complete.

use firstlight_hsi::instruction::{Matmul, Operation, Requant};

use super::blocks::Blocks;
use super::emitter::{Emitter, Operand, Via};
use super::rows::Step;
use super::search::Tiling;
use crate::constants::Offset;
use crate::error::Error;
use crate::graph::Conv;
use crate::tile::{Shape, Span, Tile, View, stride};
use crate::weights::{Panel, Product, Weights};
use crate::window::Margins;

/// The most taps that one instruction has along an axis.
const MAX_TAPS: u32 = 255;

/// A convolution with its operands.
pub(super) struct Convolution<'a> {
    pub conv: &'a Conv<'a>,
    pub weights: &'a Weights,
    pub input: &'a Operand,
    pub output: &'a Operand,
    /// The zero point of its own results.
    pub zero_point: i32,
    /// What is then done to each tile of those.
    pub then: &'a [Step],
    /// The pixels of one image's output.
    pub image: Shape,
}

impl Emitter<'_> {
    pub(super) fn convolve(&mut self, convolution: &Convolution<'_>) -> Result<(), Error> {
        let candidates = convolution.candidates(self)?;
        self.emit_best(&candidates, &|emitter, tiling| match tiling.lead {
            0 => emitter.convolve_with(convolution, tiling),
            _ => emitter.convolve_with_opening(convolution, tiling),
        })
    }

    fn convolve_with(
        &mut self,
        convolution: &Convolution<'_>,
        tiling: Tiling,
    ) -> Result<(), Error> {
        let (panels, blocks) = (
            &convolution.weights.panels,
            Blocks::new(convolution.image, convolution.conv.batch, tiling),
        );
        // A load at the start has nothing to overlap with. So the resident blocks and the first
        // panels arrive in turn, and the tiles that they allow form a growing square.
        let grows = tiling.resident > 0 && panels[0].slices.len() == 1;
        let mut tile = |block, panel: &Panel| {
            let sums = self.begin_tile();
            self.convolve_tile(convolution, blocks.get(block), panel, sums)
        };
        let at_once = if tiling.resident > 0 { tiling.resident as usize } else { blocks.count() };
        for first in (0..blocks.count()).step_by(at_once) {
            let end = blocks.count().min(first + at_once);
            let mut waiting = if grows { first } else { end }..end;
            for (done, panel) in panels.iter().enumerate() {
                if let Some(block) = waiting.next() {
                    panels[..done].iter().try_for_each(|earlier| tile(block, earlier))?;
                }
                (first..waiting.start).try_for_each(|block| tile(block, panel))?;
            }
            for block in waiting {
                panels.iter().try_for_each(|panel| tile(block, panel))?;
            }
        }
        Ok(())
    }

    /// Emits a product whose window may have more taps than one instruction takes.
    fn multiply(&mut self, all: Matmul, reads: [u32; 2], sums: u32) -> Result<(), Error> {
        // B has a window's rows one after another, so it is cut across only within one of them.
        let down = if all.taps_x > MAX_TAPS { 1 } else { MAX_TAPS };
        for y in Span::whole(all.taps_y).split(down) {
            for x in Span::whole(all.taps_x).split(MAX_TAPS) {
                let part = Matmul {
                    a: all.a + y.start * all.tap_y + x.start * all.tap_x,
                    b: all.b + (y.start * all.taps_x + x.start) * all.k * all.b_stride,
                    taps_y: y.len,
                    taps_x: x.len,
                    accumulate: all.accumulate.max((y.start + x.start).min(1)),
                    ..all
                };
                self.push(Operation::Matmul(part), &reads, sums)?;
            }
        }
        Ok(())
    }

    /// Adds to the sums of `product` what an offset on each element of its B adds. `a` and `c` are the
    /// buffers of those operands.
    pub(super) fn add_offset(
        &mut self,
        product: Matmul,
        offset: Option<Offset>,
        [a, c]: [u32; 2],
    ) -> Result<(), Error> {
        let Some(Offset { row, times, .. }) = offset else { return Ok(()) };
        let b = self.parameters(row)?;
        (0..times).try_for_each(|_| {
            self.multiply(Matmul { b, b_stride: 0, accumulate: 1, ..product }, [a, b], c)
        })
    }

    /// Computes a panel of a block, as the current tile, with its sums at this address.
    pub(super) fn convolve_tile(
        &mut self,
        convolution: &Convolution<'_>,
        block: Tile,
        panel: &Panel,
        sums: u32,
    ) -> Result<(), Error> {
        let Convolution { conv: conv @ Conv { y, x, .. }, weights, input, image, .. } =
            *convolution;
        let (images_before, columns) = (block.rows.start / image.rows, block.columns);
        let rows = Span { start: block.rows.start % image.rows, ..block.rows };
        let (down, across) = (y.footprint(rows), x.footprint(columns));
        for (index, slice) in panel.slices.iter().enumerate() {
            let matrices = self.buffers.weights.fetch(&mut self.builder, slice.weights)?;
            let covered = Tile {
                rows: down.inside.shifted(images_before * y.size),
                columns: across.inside,
                channels: slice.inputs,
            };
            let margins = Margins { y: down.padding, x: across.padding };
            let (patch, mut matrix) =
                (self.read_padded(input, covered, margins, Via::Patches)?, matrices);
            for Product { inputs, outputs } in
                weights.partition.products(slice.inputs, panel.outputs)
            {
                // Taps that are adjacent in SRAM count as one longer tap, which fills the array better.
                let adjacent = x.dilation == 1 && inputs.len == patch.column_stride;
                let (taps_x, k) =
                    if adjacent { (1, x.taps * inputs.len) } else { (x.taps, inputs.len) };
                let matmul = Matmul {
                    a: patch.address + inputs.start - slice.inputs.start,
                    b: matrix,
                    c: sums + 4 * (outputs.start - panel.outputs.start),
                    m: columns.len,
                    n: outputs.len,
                    k,
                    a_stride: stride(columns.len, x.stride, patch.column_stride),
                    b_stride: outputs.len,
                    c_stride: 4 * panel.outputs.len,
                    accumulate: (index > 0).into(),
                    lines: rows.len,
                    a_line: stride(rows.len, y.stride, patch.row_stride),
                    taps_x,
                    taps_y: y.taps,
                    tap_x: stride(taps_x, x.dilation, patch.column_stride),
                    tap_y: stride(y.taps, y.dilation, patch.row_stride),
                    ..Matmul::default()
                };
                let (reads, bytes) =
                    ([patch.address, matrices], conv.taps() * inputs.len * outputs.len);
                self.multiply(matmul, reads, sums)?;
                matrix += bytes;
                match weights.offset {
                    Some(Offset { times, .. }) if weights.partition.is_diagonal => {
                        let diagonal = Matmul { b: matrix, accumulate: 1, ..matmul };
                        (0..times).try_for_each(|_| self.multiply(diagonal, reads, sums))?;
                        matrix += bytes;
                    }
                    offset => self.add_offset(matmul, offset, [patch.address, sums])?,
                }
            }
        }
        self.deliver_sums(convolution, block, panel, sums)
    }

    /// Turns the complete sums of a panel of a block into the current tile of the output.
    pub(super) fn deliver_sums(
        &mut self,
        convolution @ &Convolution { conv, output, .. }: &Convolution<'_>,
        block: Tile,
        panel: &Panel,
        sums: u32,
    ) -> Result<(), Error> {
        let tile = Tile { channels: panel.outputs, ..block };
        let Some((how, load)) = conv.requantisation.as_ref().zip(panel.parameters) else {
            return self.end_tile(output, Tile { channels: tile.channels.scaled(4), ..tile }, sums);
        };
        let requant = Requant {
            from: sums,
            channels: self.parameters(load)?,
            single: how.single_rounding.into(),
            zero: convolution.zero_point,
            min: how.limits.min.into(),
            max: how.limits.max.into(),
            ..Requant::default()
        };
        let to = self.target(output, tile);
        self.requantise(requant, to, tile.shape())?;
        self.in_place(convolution.then, tile, to, Via::Slots)?;
        self.end_tile(output, tile, to.address)
    }

    /// Turns dense sums into a tile of this shape. `how` has their address, the address of their
    /// parameters, the rounding, the zero point and the limits.
    pub(super) fn requantise(
        &mut self,
        how: Requant,
        to: View,
        Shape { rows, columns, channels }: Shape,
    ) -> Result<(), Error> {
        let rows_at_once = if to.row_stride == columns * to.column_stride { rows } else { 1 };
        for part in Span::whole(rows).split(rows_at_once) {
            let requant = Requant {
                from: how.from + 4 * part.start * columns * channels,
                to: to.row(part.start),
                rows: part.len * columns,
                columns: channels,
                from_stride: 4 * channels,
                to_stride: to.column_stride,
                ..how
            };
            self.push(Operation::Requant(requant), &[how.from, how.channels], to.address)?;
        }
        Ok(())
    }
}
