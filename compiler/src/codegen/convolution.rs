//! Convolutions and matrix products, on the matrix engine.
//!
//! The output's pixels are cut into blocks, and its channels into [panels](crate::weights). A tile
//! is one block of one panel. Its sums stay in SRAM until they are complete.

use firstlight_hsi::instruction::{Matmul, Operation, Requant};

use super::emitter::{Emitter, Operand};
use crate::constants::ALIGNMENT;
use crate::error::Error;
use crate::graph::Conv;
use crate::sram::Sram;
use crate::tile::{MAX_RUNS, Shape, Span, Tile, stride};
use crate::weights::{Panel, Product, Weights};
use crate::window::{Margins, patch_fits};

/// A convolution is cut into at least this many tiles, so that the engines overlap, unless a block
/// would then have fewer pixels than [`MIN_BLOCK`].
const MIN_TILES: u32 = 4;
const MIN_BLOCK: u32 = 64;
/// Nor is a tile that is stored to DDR cut to fewer sums than this. The engines would finish it
/// sooner than DDR's latency frees the next buffer.
const MIN_STORED_TILE: u32 = 8192;
/// The most blocks whose patches stay in SRAM while the weights stream past them.
const MAX_RESIDENT: u32 = 4;

/// The operands of a convolution, and how it is cut.
struct Tiling<'a> {
    conv: &'a Conv<'a>,
    weights: &'a Weights,
    input: &'a Operand,
    output: &'a Operand,
    /// The pixels of one image's output, and of a block.
    image: Shape,
    block: Shape,
}

impl Tiling<'_> {
    /// The largest block whose tiles fit their buffers, and still give the engines enough to overlap.
    fn choose_block(&self, sram: Sram) -> Result<Shape, Error> {
        let Self { conv, weights: Weights { panels, .. }, input, output, image, .. } = *self;
        // The first panel is the widest, and its first slice the deepest.
        let (width, channels) = (panels[0].outputs.len, panels[0].slices[0].inputs.len);
        let blocks = MIN_TILES.div_ceil(panels.len().try_into().unwrap_or(u32::MAX));
        let fewest = if output.is_in_sram() { MIN_BLOCK } else { MIN_STORED_TILE / width };
        let most = (sram.half_buffer / 4 / width).min(MAX_RUNS / conv.taps());
        let pixels = image.volume().div_ceil(blocks).max(fewest).min(most);
        // Blocks that split a row start on multiples of 64 pixels, where DMA is at full speed.
        let aligned = if pixels > ALIGNMENT { pixels / ALIGNMENT * ALIGNMENT } else { pixels };
        let columns = if image.columns <= pixels { image.columns } else { aligned };
        let fits =
            |it| input.is_in_sram() || patch_fits(&conv.y, &conv.x, Shape { channels, ..it }, sram);
        Shape { rows: image.rows.min(pixels / columns), columns, channels: 1 }.shrink(fits)
    }
}

impl Emitter {
    pub(crate) fn convolve(
        &mut self,
        conv: &Conv<'_>,
        weights @ Weights { panels, .. }: &Weights,
        input: &Operand,
        output: &Operand,
    ) -> Result<(), Error> {
        let image = Shape { rows: conv.y.outputs()?, columns: conv.x.outputs()?, channels: 1 };
        let mut tiling = Tiling { conv, weights, input, output, image, block: image };
        tiling.block = tiling.choose_block(self.sram)?;
        let count = conv.batch * image.tile_count(tiling.block);
        let resident = self.resident_blocks(panels, count, input);
        // A load at the start has nothing to overlap with. So the resident blocks and the first
        // panels arrive in turn, and the tiles that they allow form a growing square.
        let grows = resident.is_some() && panels[0].slices.len() == 1;
        let mut tile = |block, panel: &Panel| self.convolve_tile(&tiling, block, panel);
        for group in Span::whole(count).split(resident.unwrap_or(count)) {
            let mut waiting = if grows { group.start } else { group.end() }..group.end();
            for (done, panel) in panels.iter().enumerate() {
                if let Some(block) = waiting.next() {
                    panels[..done].iter().try_for_each(|earlier| tile(block, earlier))?;
                }
                (group.start..waiting.start).try_for_each(|block| tile(block, panel))?;
            }
            for block in waiting {
                panels.iter().try_for_each(|panel| tile(block, panel))?;
            }
        }
        Ok(())
    }

    /// Chooses the order of the tiles that loads the fewest bytes. Either this many blocks at a time
    /// stay in SRAM while all the weights stream past, or with `None` each panel stays while all
    /// the blocks do.
    fn resident_blocks(&self, panels: &[Panel], blocks: u32, input: &Operand) -> Option<u32> {
        let (mut slices, mut weight_bytes, mut channels_read) = (0, 0, 0);
        for slice in panels.iter().flat_map(|panel| &panel.slices) {
            slices += 1;
            weight_bytes += u64::from(slice.weights.bytes * slice.weights.x * slice.weights.y);
            channels_read += u64::from(slice.inputs.len);
        }
        let patches = u32::try_from(panels[0].slices.len()).unwrap_or(u32::MAX);
        let resident = (self.patches.capacity / patches).clamp(1, MAX_RESIDENT);
        let Shape { rows, columns, channels } = input.shape;
        let input_reloads = u64::from(rows * columns) * (channels_read - u64::from(channels));
        let weight_reloads = match slices <= self.weights.capacity {
            true => 0,
            false => weight_bytes * u64::from(blocks.div_ceil(resident) - 1),
        };
        (!input.is_in_sram() && weight_reloads < input_reloads).then_some(resident)
    }

    /// Computes a panel of the block with this number, counted through all the images.
    fn convolve_tile(
        &mut self,
        tiling: &Tiling<'_>,
        number: u32,
        panel: &Panel,
    ) -> Result<(), Error> {
        let Tiling { conv: conv @ Conv { y, x, .. }, weights, input, output, image, block } =
            *tiling;
        let (blocks, sums) = (image.tile_count(block), self.begin_tile());
        let (images_before, Tile { rows, columns, .. }) =
            (number / blocks, image.tile(block, number % blocks));
        let (down, across) = (y.footprint(rows), x.footprint(columns));
        for (index, slice) in panel.slices.iter().enumerate() {
            let matrices = self.weights.fetch(&mut self.builder, slice.weights)?;
            let covered = Tile {
                rows: down.inside.shifted(images_before * y.size),
                columns: across.inside,
                channels: slice.inputs,
            };
            let margins = Margins { y: down.padding, x: across.padding };
            let (patch, mut matrix) = (self.read_padded(input, covered, margins)?, matrices);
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
                self.push(Operation::Matmul(matmul), &[patch.address, matrices], sums)?;
                matrix += conv.taps() * inputs.len * outputs.len;
            }
        }
        let rows = rows.shifted(images_before * image.rows);
        let tile = Tile { rows, columns, channels: panel.outputs };
        let Some((how, load)) = conv.requantisation.as_ref().zip(panel.parameters) else {
            return self.end_tile(output, Tile { channels: tile.channels.scaled(4), ..tile }, sums);
        };
        let requant = Requant {
            from: sums,
            channels: self.parameters.fetch(&mut self.builder, load)?,
            single: how.single_rounding.into(),
            min: how.limits.min.into(),
            max: how.limits.max.into(),
            ..Requant::default()
        };
        self.requantise(requant, output, tile)
    }

    /// Turns dense sums into a tile of the output. `how` has their address, the address of their
    /// parameters, the rounding and the limits.
    pub(crate) fn requantise(
        &mut self,
        how: Requant,
        output: &Operand,
        tile: Tile,
    ) -> Result<(), Error> {
        let (to, Shape { rows, columns, channels }) = (self.target(output, tile), tile.shape());
        let rows_at_once = if to.row_stride == columns * to.column_stride { rows } else { 1 };
        for part in Span::whole(rows).split(rows_at_once) {
            let requant = Requant {
                from: how.from + 4 * part.start * columns * channels,
                to: to.row(part.start),
                rows: part.len * columns,
                columns: channels,
                from_stride: 4 * channels,
                to_stride: to.column_stride,
                zero: output.zero_point,
                ..how
            };
            self.push(Operation::Requant(requant), &[how.from, how.channels], to.address)?;
        }
        self.end_tile(output, tile, to.address)
    }
}
