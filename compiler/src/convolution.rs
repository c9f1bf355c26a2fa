//! Convolutions, and matrix products as their simplest case.
//!
//! The output is cut into tiles: a block of places by a panel of channels. Patches of input and
//! panels of weights stay in SRAM for as long as there is room.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_hsi::instruction::{Matmul, Operation, Requant, Transfer};
use firstlight_hsi::{CHANNEL_BYTES, TILE};

use crate::program::{BANK, Builder, Cache, run, step, tile};
use crate::window::{patch_fits, shrink};
use crate::{Axis, CHANNELS, Error, INPUT, OUTPUT, SECOND, pieces, products};

/// The most channels in a panel, and the most sums in a tile.
const PANEL: u32 = 128;
const TILE_SUMS: u32 = 128 * 128;
/// How many blocks stay in SRAM while the panels stream past them.
const RESIDENT: usize = 4;

// The banks: operands first, then two each of sums and results, then the channels' parameters.
const OPERAND_BANKS: u32 = 11;
const SUMS: u32 = OPERAND_BANKS * BANK;
const RESULTS: u32 = SUMS + 2 * BANK;
const PARAMETERS: u32 = RESULTS + 2 * BANK;

/// Which input channels each output channel sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// All of them, for this many output channels. Weights are in height, width, input, output order.
    Dense(u32),
    /// One, with this many output channels for each. Weights come from [`depthwise_weights`].
    Depthwise(u32),
}

/// What becomes of the sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// They are stored, as INT32.
    Sums,
    /// They get each channel's bias and scale, and then this zero point and these limits.
    #[expect(missing_docs, reason = "these are the operands of requant")]
    Int8 { zero: i8, min: i8, max: i8, single: bool },
}

/// A convolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Convolution {
    /// Down the input.
    pub y: Axis,
    /// Across it.
    pub x: Axis,
    /// How many channels it has.
    pub channels: u32,
    /// What it is padded with: its zero point.
    pub pad: i8,
    /// Dense or depthwise.
    pub kind: Kind,
    /// Sums or INT8.
    pub output: Output,
}

/// Spreads depthwise weights, in height, width, output order, over the diagonals of the array's
/// tiles, with zeros elsewhere. Panics unless each tap has `channels * multiplier` of them.
pub fn depthwise_weights(weights: &[i8], channels: u32, multiplier: u32) -> Vec<i8> {
    let (outputs, rows) = (channels as usize * multiplier as usize, TILE as usize);
    assert!(weights.len().is_multiple_of(outputs));
    let mut spread = vec![0; rows * weights.len()];
    for (index, &weight) in weights.iter().enumerate() {
        let (tap, output) = (index / outputs, index % outputs);
        spread[(tap * rows + output / multiplier as usize % rows) * outputs + output] = weight;
    }
    spread
}

/// A range of input channels, and the row of each tap's weights that goes with its first.
type Depth = ((u32, u32), u32);

impl Convolution {
    /// The product of an `m` by `k` matrix and a `k` by `n` one.
    pub const fn product(m: u32, n: u32, k: u32, output: Output) -> Self {
        Self {
            y: Axis::plain(1),
            x: Axis::plain(m),
            channels: k,
            pad: 0,
            kind: Kind::Dense(n),
            output,
        }
    }

    /// How many output channels there are, and how many rows of weights each tap has.
    fn weight_shape(&self) -> Result<(u32, u32), Error> {
        match self.kind {
            Kind::Dense(outputs) => Ok((outputs, self.channels)),
            Kind::Depthwise(each) => {
                Ok((self.channels.checked_mul(each).ok_or(Error::Tensor)?, TILE))
            }
        }
    }

    pub(crate) fn sizes(&self) -> Result<[u32; 4], Error> {
        let (Self { y, x, channels, .. }, (outputs, rows)) = (*self, self.weight_shape()?);
        let (element, parameters) =
            if self.output == Output::Sums { (4, 0) } else { (1, CHANNEL_BYTES) };
        let output = [y.outputs()?, x.outputs()?, outputs, element];
        products([
            &[y.size, x.size, channels],
            &[y.taps, x.taps, rows, outputs],
            &output,
            &[parameters, outputs],
        ])
    }

    /// The lines, columns, input channels and output channels of a tile.
    fn tiling(&self) -> Result<[u32; 4], Error> {
        let (outputs, rows) = self.weight_shape()?;
        let taps = u64::from(self.y.taps * self.x.taps);
        let panel_fits = |[depth, width]: [u32; 2]| {
            let rows = taps * u64::from(depth);
            rows <= 0xffff && rows * u64::from(width) <= BANK.into()
        };
        let [depth, width] = shrink([rows.min(1024), outputs.min(PANEL)], panel_fits)?;
        let columns = self.x.outputs()?.min(TILE_SUMS / width.max(PANEL / 2));
        let lines = self.y.outputs()?.min(TILE_SUMS / width.max(PANEL / 2) / columns);
        // A wide window gives up depth first, or too few places would be left to fill the array.
        let fills = |[depth]: [u32; 1]| {
            depth <= TILE || patch_fits(&self.y, &self.x, [1, columns.min(TILE), depth])
        };
        let [depth] = shrink([depth], fills)?;
        let [lines, columns, depth] =
            shrink([lines, columns, depth], |sizes| patch_fits(&self.y, &self.x, sizes))?;
        Ok([lines, columns, depth, width])
    }

    /// Each panel's output channels, and the input channels that it has to go through.
    fn panels(&self, depth: u32, width: u32) -> Vec<((u32, u32), Vec<Depth>)> {
        let depths = |(first, count): (u32, u32)| {
            Vec::from_iter(pieces(count, depth).map(|(row, rows)| ((first + row, rows), row)))
        };
        match self.kind {
            Kind::Dense(outputs) => {
                pieces(outputs, width).map(|panel| (panel, depths((0, self.channels)))).collect()
            }
            Kind::Depthwise(each) => {
                let of_group = |group: (u32, u32)| {
                    pieces(group.1 * each, width)
                        .map(move |(first, count)| ((group.0 * each + first, count), depths(group)))
                };
                pieces(self.channels, TILE).flat_map(of_group).collect()
            }
        }
    }

    fn patch(&self, lines: (u32, u32), columns: (u32, u32), channels: (u32, u32)) -> Transfer {
        let ((y, [before_y, after_y]), (x, [before_x, after_x])) =
            (self.y.cover(lines), self.x.cover(columns));
        let inside = tile(INPUT, 0, [self.x.size, self.channels], [y, x, channels]);
        let sram_y = (before_x + x.1 + after_x) * channels.1;
        Transfer { pad: self.pad.into(), before_x, after_x, before_y, after_y, sram_y, ..inside }
    }

    pub(crate) fn emit(&self, builder: &mut Builder) -> Result<(), Error> {
        let (Self { y, x, .. }, (outputs, rows)) = (*self, self.weight_shape()?);
        let [tile_lines, tile_columns, depth, width] = self.tiling()?;
        let (panels, across) = (self.panels(depth, width), x.outputs()?);
        let mut blocks = pieces(y.outputs()?, tile_lines)
            .flat_map(|lines| pieces(across, tile_columns).map(move |columns| (lines, columns)));
        let mut operands = Cache::new((0..OPERAND_BANKS).map(|bank| bank * BANK));
        let mut parameters =
            Cache::new((0..64).map(|slot| PARAMETERS + slot * PANEL * CHANNEL_BYTES));
        let mut half = 0;
        while let resident @ [_, ..] = &Vec::from_iter(blocks.by_ref().take(RESIDENT))[..] {
            for (block, panel) in growing_square(resident.len(), panels.len()) {
                let ((lines, columns), (panel, depths)) = (resident[block], &panels[panel]);
                let (n, sums, results) = (panel.1, SUMS + half, RESULTS + half);
                half = BANK - half;
                for &(channels, row) in depths {
                    let (patch, k) = (self.patch(lines, columns, channels), channels.1);
                    let a = operands.fetch(builder, patch)?;
                    let b = operands.fetch(
                        builder,
                        tile(SECOND, 0, [rows, outputs], [(0, y.taps * x.taps), (row, k), *panel]),
                    )?;
                    let product = Matmul {
                        a,
                        b,
                        c: sums,
                        m: columns.1,
                        n,
                        k,
                        a_stride: step(columns.1, x.stride, k),
                        b_stride: n,
                        c_stride: 4 * n,
                        accumulate: (row != 0).into(),
                        lines: lines.1,
                        a_line: step(lines.1, y.stride, patch.sram_y),
                        taps_x: x.taps,
                        taps_y: y.taps,
                        tap_x: step(x.taps, x.dilation, k),
                        tap_y: step(y.taps, y.dilation, patch.sram_y),
                        ..Matmul::default()
                    };
                    builder.push(Operation::Matmul(product), &[a, b], Some(sums))?;
                }
                let Output::Int8 { zero, min, max, single } = self.output else {
                    builder.store(tile(
                        OUTPUT,
                        sums,
                        [across, 4 * outputs],
                        [lines, columns, (4 * panel.0, 4 * n)],
                    ))?;
                    continue;
                };
                let channels = parameters
                    .fetch(builder, run(CHANNELS, panel.0 * CHANNEL_BYTES, 0, n * CHANNEL_BYTES))?;
                let requant = Requant {
                    from: sums,
                    to: results,
                    channels,
                    rows: lines.1 * columns.1,
                    columns: n,
                    from_stride: 4 * n,
                    to_stride: n,
                    single: single.into(),
                    zero: zero.into(),
                    min: min.into(),
                    max: max.into(),
                };
                builder.push(Operation::Requant(requant), &[sums, channels], Some(results))?;
                builder.store(tile(
                    OUTPUT,
                    results,
                    [across, outputs],
                    [lines, columns, *panel],
                ))?;
            }
        }
        Ok(())
    }
}

/// Every pair of a block and a panel, in an order in which each load brings as much work as it can.
fn growing_square(blocks: usize, panels: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..blocks.max(panels)).flat_map(move |edge| {
        let new_block =
            (0..edge.min(panels)).filter(move |_| edge < blocks).map(move |panel| (edge, panel));
        let new_panel = (0..blocks.min(edge + 1))
            .filter(move |_| edge < panels)
            .map(move |block| (block, edge));
        new_block.chain(new_panel)
    })
}
