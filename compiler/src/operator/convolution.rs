//! A convolution as a single operator, with its weights and parameters in regions.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_gemm::{Capabilities, Overflow, Shape};
use firstlight_hsi::{CHANNEL_BYTES, Geometry};
use firstlight_protocol::bundle::Limits;

use super::{CHANNELS, INPUT, Lengths, SECOND};
use crate::error::Error;
use crate::graph::ops::BLOCK;
use crate::graph::{Conv, Requantisation, Source};
use crate::window::Axis;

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

/// Spreads depthwise weights, in height, width, output order, over the diagonals of groups of 16
/// channels, with zeros elsewhere. Panics unless each tap has `channels * multiplier` of them.
pub fn depthwise_weights(weights: &[i8], channels: u32, multiplier: u32) -> Vec<i8> {
    let (outputs, rows) = (channels as usize * multiplier as usize, BLOCK as usize);
    assert!(weights.len().is_multiple_of(outputs));
    let mut spread = vec![0; rows * weights.len()];
    for (index, &weight) in weights.iter().enumerate() {
        let (tap, output) = (index / outputs, index % outputs);
        spread[(tap * rows + output / multiplier as usize % rows) * outputs + output] = weight;
    }
    spread
}

/// The products whose programs for this geometry have at most 1 MiB, so that the firmware's heap
/// holds them. Less SRAM means smaller tiles, and so more instructions for as many MACs.
pub fn product_capabilities(geometry: Geometry) -> Capabilities {
    Capabilities {
        max: Shape { m: 2048, n: 2048, k: 1 << 18 },
        max_macs: 32 * geometry.sram_bytes().min(Geometry::DEFAULT.sram_bytes()) as usize,
        overflow: Overflow::Saturates,
        ..Capabilities::DEFAULT
    }
}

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

    /// The graph's operator. Spread weights make a depthwise convolution one with groups of 16
    /// input channels.
    pub(super) fn conv(&self) -> Result<Conv<'static>, Error> {
        let Self { y, x, channels, .. } = *self;
        let (output_channels, group_inputs, group_outputs) = match self.kind {
            Kind::Dense(outputs) => (outputs, channels, outputs),
            Kind::Depthwise(multiplier) => {
                let outputs = channels.checked_mul(multiplier).ok_or(Error::Tensor)?;
                (outputs, BLOCK, multiplier.saturating_mul(BLOCK))
            }
        };
        let requantisation = match self.output {
            Output::Sums => None,
            Output::Int8 { min, max, single, .. } => Some(Requantisation {
                channels: Source::Region(CHANNELS),
                single_rounding: single,
                limits: Limits { min, max },
            }),
        };
        Ok(Conv {
            batch: 1,
            y,
            x,
            input_channels: channels,
            output_channels,
            group_inputs,
            group_outputs,
            weights: Source::Region(SECOND),
            weight_offset: 0,
            requantisation,
        })
    }

    /// The lengths of what is in each region, by its number.
    pub(super) fn lengths(&self) -> Result<[Lengths; 4], Error> {
        let Conv { y, x, input_channels, output_channels, group_inputs, .. } = self.conv()?;
        let parameters = if self.output == Output::Sums { 0 } else { CHANNEL_BYTES };
        Ok([
            [1, y.size, x.size, input_channels],
            [y.taps, x.taps, group_inputs, output_channels],
            [1, y.outputs()?, x.outputs()?, output_channels],
            [1, 1, output_channels, parameters],
        ])
    }

    /// The zero point of the tensor in this region.
    pub(super) fn zero_point(&self, region: u32) -> i8 {
        match self.output {
            _ if region == INPUT => self.pad,
            Output::Int8 { zero, .. } => zero,
            Output::Sums => 0,
        }
    }
}
