//! Between the plain layout and the channel-blocked one, by DMA alone. The scattering is on the
//! SRAM side, where strides are free, so both sides see long rows in DDR.

use firstlight_hsi::TILE;
use firstlight_hsi::instruction::{Operation, Transfer};

use crate::program::{BANK, Builder, run};
use crate::{Error, INPUT, OUTPUT, pieces, products};

/// The most channels that go through SRAM together, and the most bytes.
const WIDTH: u32 = 1024;
const CHUNK: u32 = 64 << 10;

/// A change between place, channel order, and block, place, channel order with 16 channels a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The tensor's height times its width.
    pub places: u32,
    /// How many channels it has.
    pub channels: u32,
    /// Into blocks, and not out of them.
    pub to_blocks: bool,
    /// What fills the last block up.
    pub pad: i8,
}

impl Layout {
    pub(crate) fn sizes(&self) -> Result<[u32; 4], Error> {
        let (plain, blocked): (&[u32], &[u32]) =
            (&[self.places, self.channels], &[self.places, self.channels.div_ceil(TILE), TILE]);
        products(if self.to_blocks {
            [plain, &[0], blocked, &[0]]
        } else {
            [blocked, &[0], plain, &[0]]
        })
    }

    pub(crate) fn emit(&self, builder: &mut Builder) -> Result<(), Error> {
        let Self { places, channels, to_blocks, pad } = *self;
        let (plain_region, blocked_region) =
            if to_blocks { (INPUT, OUTPUT) } else { (OUTPUT, INPUT) };
        // A multiple of 64 places keeps every chunk's rows as aligned as the first's.
        let together = CHUNK / channels.min(WIDTH).next_multiple_of(TILE) / 64 * 64;
        let parts = pieces(places, together)
            .flat_map(|some| pieces(channels, WIDTH).map(move |part| (some, part)));
        for (((first, count), (channel, width)), buffer) in
            parts.zip((0..3).map(|bank| bank * BANK).cycle())
        {
            // In SRAM it is blocked.
            let (block, whole, rest) = (count * TILE, width / TILE, width % TILE);
            let blocked = Transfer {
                x: width.div_ceil(TILE),
                ddr_x: places * TILE,
                sram_x: block,
                ..run(blocked_region, channel * places + first * TILE, buffer, block)
            };
            let plain = |skip: u32, bytes| Transfer {
                y: count,
                ddr_x: TILE,
                ddr_y: channels,
                sram_x: block,
                sram_y: TILE,
                ..run(
                    plain_region,
                    first * channels + channel + skip * TILE,
                    buffer + skip * block,
                    bytes,
                )
            };
            let (tail, pad) = if to_blocks { (TILE - rest, pad.into()) } else { (0, 0) };
            let mut plain = [
                (whole != 0).then(|| Transfer { x: whole, ..plain(0, TILE) }),
                (rest != 0).then(|| Transfer { tail, pad, ..plain(whole, rest) }),
            ]
            .into_iter()
            .flatten();
            if to_blocks {
                plain
                    .try_for_each(|part| builder.push(Operation::Load(part), &[], Some(buffer)))?;
                builder.store(blocked)?;
            } else {
                builder.load(blocked)?;
                plain.try_for_each(|part| builder.push(Operation::Store(part), &[buffer], None))?;
            }
        }
        Ok(())
    }
}
