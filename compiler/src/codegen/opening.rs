//! The opening of a deep matrix product, while the array still waits for its first operands.
//!
//! A tile takes longer to load than to compute, so the array idles until enough is in SRAM to be used
//! again. The opening works on many tiles at once, a few terms at a time. Every piece that arrives is
//! then used several times before the next is needed.

use alloc::vec::Vec;

use firstlight_hsi::instruction::{Matmul, Operation, Transfer};

use super::blocks::{Blocks, tapered};
use super::convolution::Convolution;
use super::emitter::Emitter;
use super::search::Tiling;
use crate::constants::ALIGNMENT;
use crate::error::Error;
use crate::tile::{Span, Tile, coalesce};
use crate::weights::Panel;
use crate::window::Axis;

impl Convolution<'_> {
    /// Whether it is a plain matrix product of an input in DDR, and is deep enough to cut.
    pub(super) fn suits_an_opening(&self) -> bool {
        let Self { conv, weights, input, .. } = *self;
        [conv.y, conv.x].iter().all(|axis| *axis == Axis::plain(axis.size))
            && conv.input_channels > 4 * ALIGNMENT
            && conv.group_inputs == conv.input_channels
            && weights.panels[0].slices.len() == 1
            && weights.offset.is_none()
            && !input.is_in_sram()
    }
}

/// Cuts a product's terms into pieces. They grow as the loads get ahead of the array.
fn pieces(depth: u32) -> impl Iterator<Item = Span> {
    (1..).scan(0, move |start, number| {
        let terms = Span::new(*start, ((2 + number / 2) * ALIGNMENT).min(depth - *start));
        *start = terms.end();
        (terms.len > 0).then_some(terms)
    })
}

/// The transfer of a panel's weights for some terms, to their place in the buffer at `address`.
fn rows(panel: &Panel, terms: Span, address: u32) -> Transfer {
    let (width, whole) = (panel.outputs.len, panel.slices[0].weights);
    let ddr_x = if whole.x == 1 { width } else { whole.ddr_x };
    coalesce(Transfer {
        offset: whole.offset + terms.start * ddr_x,
        sram: address + terms.start * width,
        bytes: width,
        x: terms.len,
        ddr_x,
        sram_x: width,
        ..whole
    })
}

impl Emitter<'_> {
    /// Computes the first `lead` panels of all the blocks together, and then the other tiles. The
    /// blocks have to be resident, and only the very last tile is tapered.
    pub(super) fn convolve_with_opening(
        &mut self,
        convolution: &Convolution<'_>,
        tiling: Tiling,
    ) -> Result<(), Error> {
        let Convolution { conv, weights, image, .. } = *convolution;
        let blocks = Blocks::new(image, conv.batch, Tiling { taper: [0; 2], ..tiling });
        let blocks = Vec::from_iter((0..blocks.count()).map(|number| blocks.get(number)));
        let (opened, others) = weights.panels.split_at(tiling.lead as usize);
        let sums = self.open(convolution, &blocks, opened)?;
        let tiles = others.iter().flat_map(|panel| blocks.iter().map(move |&block| (block, panel)));
        let mut tiles = Vec::from_iter(tiles);
        if let Some((block, panel)) = tiles.pop() {
            tiles.extend(tapered(block, tiling.taper[1], false).into_iter().map(|it| (it, panel)));
        }
        // The opening leaves many sums to requantise. The array takes the buffers that are free first,
        // and goes through their sections the other way, so that it seldom meets the vector engine.
        let free = sums.iter().take((sums.len() / 2).max(3) - 1).rev();
        tiles.iter().zip(free.cycle()).try_for_each(|(&(block, panel), &sums)| {
            self.begin_tile();
            self.convolve_tile(convolution, block, panel, sums)
        })
    }

    /// Returns the buffers that it has used for sums.
    fn open(
        &mut self,
        convolution: &Convolution<'_>,
        blocks: &[Tile],
        panels: &[Panel],
    ) -> Result<Vec<u32>, Error> {
        let (input, depth) = (convolution.input, convolution.conv.input_channels);
        let load = |block, channels| input.transfer(Tile { channels, ..block });
        let Self { buffers, .. } = self;
        let patches = Vec::from_iter(
            blocks.iter().map(|&it| buffers.patches.claim(coalesce(load(it, Span::whole(depth))))),
        );
        let matrices =
            Vec::from_iter(panels.iter().map(|it| buffers.weights.claim(it.slices[0].weights)));
        let sums = self.many_sums(convolution.output, blocks.len() * panels.len())?;
        for terms in pieces(depth) {
            // The loads come first, so that they have the bus ahead of any stores.
            for (number, (panel, b)) in panels.iter().zip(&matrices).enumerate() {
                if b.is_new {
                    self.push(Operation::Load(rows(panel, terms, b.address)), &[], b.address)?;
                }
                for (&block, a) in
                    blocks.iter().zip(&patches).filter(|it| it.1.is_new && number == 0)
                {
                    let columns = Transfer {
                        sram: a.address + terms.start,
                        sram_x: depth,
                        sram_y: block.columns.len * depth,
                        ..load(block, terms)
                    };
                    self.push(Operation::Load(columns), &[], a.address)?;
                }
                if terms.start > 0 {
                    panel.parameters.map(|load| self.parameters(load)).transpose()?;
                }
            }
            for (number, &c) in sums.iter().enumerate() {
                let (down, across) = (number % blocks.len(), number / blocks.len());
                let (block, panel) = (blocks[down], &panels[across]);
                let (a, b, width) =
                    (patches[down].address, matrices[across].address, panel.outputs.len);
                let product = Matmul {
                    a: a + terms.start,
                    b: b + terms.start * width,
                    c,
                    m: block.rows.len * block.columns.len,
                    n: width,
                    k: terms.len,
                    a_stride: depth,
                    b_stride: width,
                    c_stride: 4 * width,
                    accumulate: terms.start.min(1),
                    ..Matmul::default()
                };
                self.push(Operation::Matmul(product), &[a, b], c)?;
                if terms.end() == depth {
                    self.begin_tile();
                    self.deliver_sums(convolution, block, panel, c)?;
                }
            }
        }
        Ok(sums)
    }
}
