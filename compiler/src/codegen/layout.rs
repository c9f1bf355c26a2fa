//! Between the plain layout and the channel-blocked one, by DMA alone. The scattering is on the
//! SRAM side, where strides are free, so both sides see long rows in DDR.

use firstlight_hsi::TILE;
use firstlight_hsi::instruction::{Operation, Transfer};

use super::emitter::{Emitter, Operand};
use crate::error::Error;
use crate::graph::ops::Layout;
use crate::sram::BUFFER;
use crate::tile::{Shape, Span, Tile};

/// The most channels that go through SRAM together.
const MAX_CHANNELS: u32 = 1024;

impl Emitter {
    pub(crate) fn change_layout(
        &mut self,
        &Layout { places: pixels, channels: all_channels, to_blocks, pad }: &Layout,
        input: &Operand,
        output: &Operand,
    ) -> Result<(), Error> {
        let (plain, blocked) = if to_blocks { (input, output) } else { (output, input) };
        // A multiple of 64 pixels keeps every tile's rows as aligned as the first's.
        let columns = BUFFER / all_channels.min(MAX_CHANNELS).next_multiple_of(TILE) / 64 * 64;
        let whole = Shape { rows: 1, columns: pixels, channels: all_channels };
        for Tile { columns, channels, .. } in
            whole.tiles(Shape { rows: 1, columns, channels: MAX_CHANNELS })
        {
            // In SRAM the tile is blocked.
            let (buffer, block_bytes) = (self.patches.scratch(), columns.len * TILE);
            let blocks = Transfer {
                x: channels.len.div_ceil(TILE),
                ddr_x: pixels * TILE,
                sram_x: block_bytes,
                ..blocked.ddr().run(columns.scaled(TILE).shifted(channels.start * pixels))
            };
            if !to_blocks {
                self.builder.load(blocks, buffer)?;
            }
            // The plain side takes one transfer for the full blocks, and one for a partial last block.
            let (full, rest) = (channels.len / TILE, channels.len % TILE);
            for (blocks, len) in [(Span::whole(full), TILE), (Span { start: full, len: 1 }, rest)] {
                if blocks.len == 0 || len == 0 {
                    continue;
                }
                let start = columns.start * all_channels + channels.start + blocks.start * TILE;
                let part = Transfer {
                    sram: buffer + blocks.start * block_bytes,
                    x: blocks.len,
                    y: columns.len,
                    ddr_x: TILE,
                    ddr_y: all_channels,
                    sram_x: block_bytes,
                    sram_y: TILE,
                    ..plain.ddr().run(Span { start, len })
                };
                if to_blocks {
                    let load = Transfer { tail: TILE - len, pad: pad.into(), ..part };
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
