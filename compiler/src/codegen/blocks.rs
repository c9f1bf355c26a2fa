//! The ways to cut a convolution's or a pool's output into blocks of pixels.

use alloc::vec;
use alloc::vec::Vec;

use super::convolution::Convolution;
use super::emitter::Emitter;
use super::search::Tiling;
use crate::constants::ALIGNMENT;
use crate::error::Error;
use crate::sram::Sram;
use crate::tile::{MAX_RUNS, Shape, Span, Tile};
use crate::window::patch_fits;

/// By default, a convolution is cut into at least this many tiles, so that the engines overlap, unless
/// a block would then have fewer pixels than [`MIN_BLOCK`].
const MIN_TILES: u32 = 4;
const MIN_BLOCK: u32 = 64;
/// Nor is a tile that is stored to DDR cut to fewer sums than this. The engines would finish it
/// sooner than DDR's latency frees the next buffer.
const MIN_STORED_TILE: u32 = 8192;
/// The most blocks whose patches stay in SRAM by default, while the weights stream past them.
const MAX_RESIDENT: u32 = 4;
/// With more pieces of work than this, the search would take long, and the default is used.
const MAX_SEARCHED: u32 = 1024;

/// The blocks of all the images, in order. Their rows count on from one image to the next.
pub(super) struct Blocks {
    image: Shape,
    size: Shape,
    /// How many of that size there are.
    whole: u32,
    /// The pieces that take the places of the first and of the last.
    head: Vec<Tile>,
    tail: Vec<Tile>,
}

/// Halves a block again and again, at its start or its end. The largest piece comes first.
pub(super) fn tapered(mut block: Tile, times: u32, at_start: bool) -> Vec<Tile> {
    let mut pieces = Vec::new();
    for _ in 0..times {
        let mut other = block;
        let (rest, cut) = match block.shape() {
            Shape { rows: 2.., .. } => (&mut block.rows, &mut other.rows),
            Shape { columns: 32.., .. } => (&mut block.columns, &mut other.columns),
            _ => break,
        };
        let half = rest.len / 2;
        (*rest, *cut) = match at_start {
            true => (Span::new(rest.start, half), Span::new(rest.start + half, rest.len - half)),
            false => (Span::new(rest.end() - half, half), Span::new(rest.start, rest.len - half)),
        };
        pieces.push(other);
    }
    pieces.push(block);
    pieces
}

impl Blocks {
    pub(super) fn new(
        image: Shape,
        batch: u32,
        Tiling { rows, columns, taper, .. }: Tiling,
    ) -> Self {
        let size = Shape { rows, columns, channels: 1 };
        let whole = batch * image.tile_count(size);
        let mut blocks = Self { image, size, whole, head: Vec::new(), tail: Vec::new() };
        blocks.head = tapered(blocks.uncut(0), taper[0], true);
        blocks.head.reverse();
        if whole > 1 {
            blocks.tail = tapered(blocks.uncut(whole - 1), taper[1], false);
        }
        blocks
    }

    fn uncut(&self, number: u32) -> Tile {
        let each = self.image.tile_count(self.size);
        let block = self.image.tile(self.size, number % each);
        Tile { rows: block.rows.shifted(number / each * self.image.rows), ..block }
    }

    pub(super) fn count(&self) -> usize {
        self.head.len() + self.whole.saturating_sub(2) as usize + self.tail.len()
    }

    pub(super) fn get(&self, number: usize) -> Tile {
        match (
            number.checked_sub(self.head.len()),
            number.checked_sub(self.count() - self.tail.len()),
        ) {
            (None, _) => self.head[number],
            (_, Some(in_tail)) => self.tail[in_tail],
            (Some(later), None) => self.uncut(u32::try_from(later).unwrap_or(0) + 1),
        }
    }
}

impl Convolution<'_> {
    /// The largest block of up to so many `pixels` whose patches fit their buffers, and whose sums fit
    /// this many bytes.
    fn block(&self, pixels: u32, sums: u32, sram: Sram) -> Result<Shape, Error> {
        let Self { conv, weights, input, image, .. } = *self;
        // The first panel is the widest, and its first slice the deepest.
        let (width, channels) =
            (weights.panels[0].outputs.len, weights.panels[0].slices[0].inputs.len);
        let pixels = pixels.min(sums / 4 / width).min(MAX_RUNS / conv.taps()).max(1);
        // Blocks that split a row start on multiples of 64 pixels, where DMA is at full speed.
        let aligned = if pixels > ALIGNMENT { pixels / ALIGNMENT * ALIGNMENT } else { pixels };
        let columns = if image.columns <= pixels { image.columns } else { aligned };
        let fits =
            |it| input.is_in_sram() || patch_fits(&conv.y, &conv.x, Shape { channels, ..it }, sram);
        Shape { rows: image.rows.min(pixels / columns), columns, channels: 1 }.shrink(fits)
    }

    /// Whether fewer bytes are loaded if so many of the `blocks` at a time stay in SRAM while all the
    /// weights stream past, than if each panel stays while all the blocks do.
    fn suits_residence(&self, blocks: u32, resident: u32, weight_buffers: u32) -> bool {
        let (mut slices, mut weight_bytes, mut channels_read) = (0, 0, 0);
        for slice in self.weights.panels.iter().flat_map(|panel| &panel.slices) {
            slices += 1;
            weight_bytes += u64::from(slice.weights.bytes * slice.weights.x * slice.weights.y);
            channels_read += u64::from(slice.inputs.len);
        }
        let Shape { rows, columns, channels } = self.input.shape;
        let input_reloads = u64::from(rows * columns) * (channels_read - u64::from(channels));
        let passes = if slices <= weight_buffers { 1 } else { blocks.div_ceil(resident) };
        !self.input.is_in_sram() && weight_bytes * u64::from(passes - 1) < input_reloads
    }

    /// The tilings to rank, with the default first.
    pub(super) fn candidates(&self, emitter: &Emitter<'_>) -> Result<Vec<Tiling>, Error> {
        let Self { conv, weights, input, output, image, .. } = *self;
        let (sram, first) = (emitter.sram, &weights.panels[0]);
        let [panels, slices] = [weights.panels.len(), first.slices.len()]
            .map(|it| u32::try_from(it).unwrap_or(u32::MAX));
        let fewest =
            if output.is_in_sram() { MIN_BLOCK } else { MIN_STORED_TILE / first.outputs.len };
        let block = |pixels| self.block(pixels, sram.half_buffer, sram);
        let usual = block(image.volume().div_ceil(MIN_TILES.div_ceil(panels)).max(fewest))?;
        let room = (emitter.buffers.patches.capacity / slices).max(1);
        let (count, resident) = (conv.batch * image.tile_count(usual), room.min(MAX_RESIDENT));
        let stays = self.suits_residence(count, resident, emitter.buffers.weights.capacity);
        let mut all = vec![Tiling {
            rows: usual.rows,
            columns: usual.columns,
            resident: if stays { resident } else { 0 },
            ..Tiling::default()
        }];
        // Sums without a scale are for the driver's products, which are compiled for a single run.
        if count.saturating_mul(panels).saturating_mul(slices) > MAX_SEARCHED
            || conv.requantisation.is_none()
        {
            return Ok(all);
        }
        let depths =
            if input.is_in_sram() || panels == 1 { &[0][..] } else { &[0, resident, room] };
        // The slots for the operands of fused tasks are too small for larger tiles. And the halves of
        // a section are separate buffers to a matrix product, which may share its job with others.
        let may_double =
            conv.taps() > 1 && self.then.is_empty() && emitter.has_whole_sections_for_sums(output);
        let largest = block(u32::MAX)?;
        let doubled = if may_double { self.block(u32::MAX, sram.buffer, sram)? } else { largest };
        for Shape { rows, columns, .. } in [usual, largest, block(usual.volume() / 2)?, doubled] {
            for &resident in depths {
                let tapers = [[0, 0], [2, 2], [3, 3], [3, 5]];
                all.extend(tapers.map(|taper| Tiling { rows, columns, resident, taper, lead: 0 }));
            }
        }
        if self.suits_an_opening() && conv.batch * image.tile_count(largest) <= resident {
            let (Shape { rows, columns, .. }, most) = (largest, emitter.buffers.weights.capacity);
            for lead in 1..=most.min(panels - 1) {
                all.extend([[0, 0], [0, 2]].map(|taper| Tiling {
                    rows,
                    columns,
                    resident,
                    taper,
                    lead,
                }));
            }
        }
        Ok(all)
    }
}
