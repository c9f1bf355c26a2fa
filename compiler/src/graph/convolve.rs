//! What a model does on the matrix engine: convolutions, matrix products and means.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_hsi::instruction::{Matmul, Operation, Requant};

use super::emitter::{BUFFER, Emitter};
use super::operand::{Operand, Tile};
use super::weights::{self, PANEL, Packed, Panel};
use super::{Filter, Rescale};
use crate::program::{BANK, Piece, step};
use crate::trial::Multiplier;
use crate::window::{patch_fits, shrink};
use crate::{Error, pieces};

/// A layer is cut into this many tiles, so that the engines overlap, unless a block would then have
/// fewer than [`FEW_PLACES`].
const ENOUGH_TILES: u32 = 4;
const FEW_PLACES: u32 = 64;

/// An image's number, and lines and places of its output.
type Block = (u32, Piece, Piece);

impl Filter<'_> {
    fn blocks(&self, packed: &Packed, in_sram: bool) -> Result<Vec<Block>, Error> {
        let (down, across) = (self.y.outputs()?, self.x.outputs()?);
        let slices = packed.panels.iter().flat_map(|panel| &panel.slices);
        let depth = slices.map(|slice| slice.inputs.1).max().unwrap_or(1);
        let tiles = ENOUGH_TILES.div_ceil(packed.panels.len().try_into().unwrap_or(u32::MAX));
        let most = (down * across).div_ceil(tiles).max(FEW_PLACES);
        // The last limit is on the separate runs of an operand.
        let most = most.min(BUFFER / 4 / packed.panels[0].outputs.1);
        let most = most.min(0x10000 / (self.y.taps * self.x.taps));
        let columns = across.min(most);
        let fits = |[lines, columns]: [u32; 2]| {
            in_sram || patch_fits(&self.y, &self.x, [lines, columns, depth])
        };
        let [lines, columns] = shrink([down.min(most / columns), columns], fits)?;
        let of_image = |image| {
            let of_lines = move |lines| pieces(across, columns).map(move |x| (image, lines, x));
            pieces(down, lines).flat_map(of_lines)
        };
        // Each block takes an instruction at the least.
        let blocks = Vec::from_iter((0..self.batch).flat_map(of_image).take(1 << 20));
        if blocks.len() < 1 << 20 { Ok(blocks) } else { Err(Error::Length) }
    }
}

impl Emitter<'_> {
    pub(super) fn convolve(
        &mut self,
        filter: &Filter<'_>,
        packed: &Packed,
        input: Operand,
        output: Operand,
    ) -> Result<(), Error> {
        let in_sram = input.home.sram.is_some();
        let blocks = filter.blocks(packed, in_sram)?;
        // One side is loaded once and the other again and again, so that is the smaller.
        let slices = Vec::from_iter(packed.panels.iter().flat_map(|panel| &panel.slices));
        let weights: u64 = slices.iter().map(|slice| u64::from(slice.weights.1)).sum();
        let depth: u64 = slices.iter().map(|slice| u64::from(slice.inputs.1)).sum();
        let [lines, places, channels] = input.geometry.map(u64::from);
        let inputs_again = if in_sram { 0 } else { lines * places * (depth - channels) };
        let weights_again = if slices.len() <= 3 { 0 } else { weights * (blocks.len() as u64 - 1) };
        let mut tile = |block, panel| self.tile(filter, block, panel, [&input, &output]);
        match weights_again < inputs_again {
            true => (blocks.iter())
                .try_for_each(|&block| packed.panels.iter().try_for_each(|it| tile(block, it))),
            false => (packed.panels.iter())
                .try_for_each(|panel| blocks.iter().try_for_each(|&block| tile(block, panel))),
        }
    }

    fn tile(
        &mut self,
        filter: &Filter<'_>,
        (image, lines, columns): Block,
        panel: &Panel,
        [input, output]: [&Operand; 2],
    ) -> Result<(), Error> {
        let (y, x, sums) = (filter.y, filter.x, self.turn());
        let ((rows, above), (places, beside)) = (y.cover(lines), x.cover(columns));
        let channels = self.parameters(panel.parameters)?;
        for (index, slice) in panel.slices.iter().enumerate() {
            let weights = self.weights(slice.weights)?;
            let part = [(image * y.size + rows.0, rows.1), places, slice.inputs];
            let patch = self.read(input, part, [above, beside])?;
            for product in &slice.products {
                let (k, n) = (product.inputs.1, product.outputs.1);
                // Taps that lie side by side are one longer row, which leaves fewer tiles half full.
                let joined = if x.dilation == 1 && k == patch.place { x.taps } else { 1 };
                let matmul = Matmul {
                    a: patch.at + product.inputs.0 - slice.inputs.0,
                    b: weights + product.offset,
                    c: sums + 4 * (product.outputs.0 - panel.outputs.0),
                    m: columns.1,
                    n,
                    k: joined * k,
                    a_stride: step(columns.1, x.stride, patch.place),
                    b_stride: n,
                    c_stride: 4 * panel.outputs.1,
                    accumulate: (index > 0).into(),
                    lines: lines.1,
                    a_line: step(lines.1, y.stride, patch.line),
                    taps_x: x.taps / joined,
                    taps_y: y.taps,
                    tap_x: step(x.taps / joined, x.dilation, patch.place),
                    tap_y: step(y.taps, y.dilation, patch.line),
                    ..Matmul::default()
                };
                self.push(Operation::Matmul(matmul), &[patch.at, weights], sums)?;
            }
        }
        let (lines, (first, count)) = ((image * y.outputs()? + lines.0, lines.1), panel.outputs);
        match &filter.rescale {
            Some(how) => {
                self.rescale(how, [sums, channels], output, [lines, columns, panel.outputs])
            }
            None => self.commit(output, [lines, columns, (4 * first, 4 * count)], sums),
        }
    }

    /// Turns dense sums into a box of the output, with the parameters at `channels`.
    fn rescale(
        &mut self,
        Rescale { single, limits, .. }: &Rescale,
        [sums, channels]: [u32; 2],
        output: &Operand,
        part: Tile,
    ) -> Result<(), Error> {
        let (to, [lines, places, columns]) = (self.target(output, part), part.map(|piece| piece.1));
        let together = if to.line == places * to.place { lines } else { 1 };
        for (line, count) in pieces(lines, together) {
            let requant = Requant {
                from: sums + 4 * line * places * columns,
                to: to.skip([line, 0, 0]).at,
                channels,
                rows: count * places,
                columns,
                from_stride: 4 * columns,
                to_stride: to.place,
                single: (*single).into(),
                zero: output.zero,
                min: limits[0].into(),
                max: limits[1].into(),
            };
            self.push(Operation::Requant(requant), &[sums, channels], to.at)?;
        }
        self.commit(output, part, to.at)
    }

    /// A row of ones times the input sums its places.
    pub(super) fn mean(
        &mut self,
        multiplier: Multiplier,
        input: Operand,
        output: Operand,
    ) -> Result<(), Error> {
        let [lines, places, channels] = input.geometry;
        let (depth, bias) = (places.min(BANK / PANEL), -input.zero * places.cast_signed());
        let how = Rescale {
            channels: vec![(bias, multiplier); channels.min(PANEL) as usize],
            single: false,
            limits: [i8::MIN, i8::MAX],
        };
        let ones = weights::piece(&mut self.constants, &vec![1; depth as usize]);
        let parameters = weights::parameters(&mut self.constants, &how.channels);
        let (a, parameters) = (self.parameters(ones)?, self.parameters(parameters)?);
        for line in pieces(lines, 1) {
            for (first, n) in pieces(channels, PANEL) {
                let c = self.turn();
                for (place, k) in pieces(places, depth) {
                    let terms = self.read(&input, [line, (place, k), (first, n)], [[0; 2]; 2])?;
                    let (b, b_stride, accumulate) =
                        (terms.at, step(k, 1, terms.place), (place > 0).into());
                    let sum =
                        Matmul { a, b, c, m: 1, n, k, b_stride, accumulate, ..Matmul::default() };
                    self.push(Operation::Matmul(sum), &[a, b], c)?;
                }
                self.rescale(&how, [c, parameters], &output, [line, (0, 1), (first, n)])?;
            }
        }
        Ok(())
    }
}
