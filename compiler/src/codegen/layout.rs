//! Between the plain layout and the channel-blocked one, by DMA alone. The scattering is on the
//! SRAM side, where strides are free, so both sides see long rows in DDR.

use firstlight_hsi::instruction::{Operation, Transfer};

use super::emitter::{Emitter, Operand};
use crate::constants::ALIGNMENT;
use crate::error::Error;
use crate::graph::ops::{BLOCK, Layout};
use crate::tile::{Shape, Span, Tile};

impl Emitter<'_> {
    pub(crate) fn change_layout(
        &mut self,
        &Layout { places: pixels, channels: all_channels, to_blocks, pad }: &Layout,
        input: &Operand,
        output: &Operand,
    ) -> Result<(), Error> {
        let (plain, blocked) = if to_blocks { (input, output) } else { (output, input) };
        // A multiple of 64 pixels keeps every tile's rows as aligned as the first's.
        let (buffer, max_channels) = (self.sram.half_buffer, self.sram.half_buffer / ALIGNMENT);
        let columns =
            buffer / all_channels.min(max_channels).next_multiple_of(BLOCK) / ALIGNMENT * ALIGNMENT;
        let whole = Shape { rows: 1, columns: pixels, channels: all_channels };
        for Tile { columns, channels, .. } in
            whole.tiles(Shape { rows: 1, columns, channels: max_channels })
        {
            // In SRAM the tile is blocked.
            let (buffer, block_bytes) = (self.buffers.patches.scratch(), columns.len * BLOCK);
            let blocks = Transfer {
                x: channels.len.div_ceil(BLOCK),
                ddr_x: pixels * BLOCK,
                sram_x: block_bytes,
                ..blocked.ddr().run(columns.scaled(BLOCK).shifted(channels.start * pixels))
            };
            if !to_blocks {
                self.builder.load(blocks, buffer)?;
            }
            // The plain side takes one transfer for the full blocks, and one for a partial last block.
            let (full, rest) = (channels.len / BLOCK, channels.len % BLOCK);
            for (blocks, len) in [(Span::whole(full), BLOCK), (Span { start: full, len: 1 }, rest)]
            {
                if blocks.len == 0 || len == 0 {
                    continue;
                }
                let start = columns.start * all_channels + channels.start + blocks.start * BLOCK;
                let part = Transfer {
                    sram: buffer + blocks.start * block_bytes,
                    x: blocks.len,
                    y: columns.len,
                    ddr_x: BLOCK,
                    ddr_y: all_channels,
                    sram_x: block_bytes,
                    sram_y: BLOCK,
                    ..plain.ddr().run(Span { start, len })
                };
                if to_blocks {
                    let load = Transfer { tail: BLOCK - len, pad: pad.into(), ..part };
                    self.push(Operation::Load(load), &[], buffer)?;
                } else {
                    self.builder.push(Operation::Store(part), &[buffer], None)?;
                }
            }
            if to_blocks {
                self.builder.store(blocks, buffer)?;
            }
        }
        Ok(())
    }
}
