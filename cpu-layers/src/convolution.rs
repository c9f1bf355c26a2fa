//! Convolutions and fully connected layers as matrix products, a band of output pixels at a time.
//!
//! A product is `weights × patches`. The weights have a row for each output channel, which is how a
//! model stores them, so most are used where they lie. The patches have a column for each pixel of
//! the band, with the inputs under its window (im2col).

use alloc::vec::Vec;
use core::ops::Range;

use firstlight_compiler::Axis;
use firstlight_compiler::graph::{ChannelScale, Conv, Filter, Graph, Op, Requantisation, Source};
use firstlight_gemm::{Product, Shape};
use firstlight_protocol::bundle::{Limits, TensorType};

use crate::fixed_point::{clamped, scale_rounding_once, scale_wrapping};
use crate::{Input, NOT_OF_A_MODEL, Output, Result};

/// The most bytes in a band's patches, unless a single window has more.
const PATCH_BYTES: usize = 1 << 20;
/// The most pixels in a band.
const BAND: usize = 1024;
/// The most output channels in a product.
const PANEL: usize = 128;
/// The side of the CPU kernels' tile. Most MAC arrays' sides divide it, or are a multiple of it.
const TILE: usize = 8;
/// Groups with up to this many terms in a sum share a product, if they have few output channels.
const SMALL_GROUP: usize = 1024;

/// Computes a matrix product, whose sums wrap at 32 bits.
pub type Multiply<'a> = dyn FnMut(Product<'_>) -> Result<()> + 'a;

/// The memory for the operands of products.
#[expect(missing_docs, reason = "they are the terms of sums = weights × patches")]
pub struct Workspace<'a> {
    pub weights: &'a mut [i8],
    pub patches: &'a mut [i8],
    pub sums: &'a mut [i32],
}

/// How many elements each part of a [`Workspace`] has to have.
#[derive(Clone, Copy, Debug, Default)]
#[expect(missing_docs, reason = "they are those of `Workspace`")]
pub struct WorkspaceSizes {
    pub weights: usize,
    pub patches: usize,
    pub sums: usize,
}

impl WorkspaceSizes {
    /// Enough for every node of a graph.
    pub fn of(graph: &Graph<'_>) -> Result<Self> {
        graph.nodes.iter().try_fold(Self::default(), |most, node| {
            let Op::Conv(conv) = &node.op else { return Ok(most) };
            let convolution = Convolution::new(conv)?;
            let Shape { m, n, k } = convolution.largest;
            Ok(Self {
                weights: most.weights.max(if convolution.is_in_place() { 0 } else { m * k }),
                patches: most.patches.max(k * n),
                sums: most.sums.max(m * n),
            })
        })
    }
}

/// Cuts `whole` into ranges of at most `length`.
pub(crate) fn pieces(whole: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    whole.clone().step_by(length).map(move |start| start..whole.end.min(start + length))
}

/// The input's index under one tap of a window, unless that is padding.
fn under(axis: &Axis, window: usize, tap: usize) -> Option<usize> {
    let padded = window * axis.stride as usize + tap * axis.dilation as usize;
    padded.checked_sub(axis.padding[0] as usize).filter(|&at| at < axis.size as usize)
}

/// The coordinates of an output pixel.
struct Pixel {
    image: usize,
    row: usize,
    column: usize,
}

/// A convolution, and how it is cut into products.
pub(crate) struct Convolution<'a> {
    conv: &'a Conv<'a>,
    filter: Filter<'a>,
    taps: usize,
    /// The output's height and width.
    rows: usize,
    columns: usize,
    /// How many groups share a product, along the diagonal of its weights.
    shared: usize,
    /// The sides of its largest product.
    largest: Shape,
}

impl<'a> Convolution<'a> {
    pub(crate) fn new(conv: &'a Conv<'a>) -> Result<Self> {
        let Source::Constant(filter) = conv.weights else { return Err(NOT_OF_A_MODEL.into()) };
        let [rows, columns, taps] =
            [conv.y.outputs()?, conv.x.outputs()?, conv.y.taps * conv.x.taps].map(|it| it as usize);
        let (terms, outputs) = (taps * conv.group_inputs as usize, conv.group_outputs as usize);
        let groups = conv.output_channels as usize / outputs;
        let shared = if terms <= SMALL_GROUP { (TILE / outputs).clamp(1, groups) } else { 1 };
        let band = (PATCH_BYTES / (shared * terms)).clamp(1, BAND);
        let band = if band > TILE { band / TILE * TILE } else { band };
        let largest = Shape {
            m: PANEL.min(shared * outputs),
            n: band.min(conv.batch as usize * rows * columns),
            k: shared * terms,
        };
        Ok(Self { conv, filter, taps, rows, columns, shared, largest })
    }

    /// Whether the model's weights are a product's matrix as they are.
    fn is_in_place(&self) -> bool {
        self.shared == 1 && self.filter.output_stride as usize == self.largest.k
    }

    pub(crate) fn run(
        &self,
        Workspace { weights, patches, sums }: &mut Workspace<'_>,
        multiply: &mut Multiply<'_>,
        input: Input<'_>,
        Output { ty, bytes: output, pace, .. }: Output<'_>,
    ) -> Result<()> {
        let Self { conv, rows, columns, largest, .. } = *self;
        let [inputs, outputs] = [conv.group_inputs, conv.group_outputs].map(|it| it as usize);
        let pixel_bytes = (conv.output_channels * ty.element.bytes()) as usize;
        for (number, output) in output.chunks_mut(largest.n * pixel_bytes).enumerate() {
            let band = (number * largest.n..).take(output.len() / pixel_bytes);
            let band = Vec::from_iter(band.map(|it| Pixel {
                image: it / (rows * columns),
                row: it / columns % rows,
                column: it % columns,
            }));
            for groups in pieces(0..conv.output_channels as usize / outputs, self.shared) {
                let seen = groups.start * inputs..groups.end * inputs;
                self.gather_patches(input, &band, &seen, patches);
                let (n, k) = (band.len(), self.taps * seen.len());
                pace.advance(n * k);
                let shares = self.offset_shares(&patches[..k * n], n, groups.len());
                for channels in pieces(groups.start * outputs..groups.end * outputs, largest.m) {
                    let shape = Shape { m: channels.len(), n, k };
                    let weights = self.weights(&channels, &seen, weights);
                    multiply(Product::dense(shape, weights, patches, sums)?)?;
                    pace.advance(shape.m * n);
                    for (channel, sums) in channels.zip(sums.chunks_mut(n)) {
                        let shares = shares.get((channel / outputs - groups.start) * n..);
                        for (sum, share) in sums.iter_mut().zip(shares.unwrap_or_default()) {
                            *sum = sum.wrapping_add(*share);
                        }
                        self.store(channel, sums, ty, output)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Fills a row of `patches` for each tap and each input channel that is `seen`.
    fn gather_patches(
        &self,
        input: Input<'_>,
        band: &[Pixel],
        seen: &Range<usize>,
        patches: &mut [i8],
    ) {
        let Conv { y, x, input_channels, .. } = self.conv;
        let [height, width, depth, across] =
            [y.size, x.size, *input_channels, x.taps].map(|it| it as usize);
        // The bias takes the zero point's share out of each sum, so that is what padding has to be.
        let padding = input.ty.zero_point.to_le_bytes()[0];
        let (mut rows, mut starts) = (patches.chunks_mut(band.len()), Vec::new());
        for tap in 0..self.taps {
            let (down, across) = (tap / across, tap % across);
            let start = |&Pixel { image, row, column }: &Pixel| {
                Some(
                    ((image * height + under(y, row, down)?) * width + under(x, column, across)?)
                        * depth,
                )
            };
            starts.clear();
            // Padding is past the input's end, so one check of the bounds finds it too.
            starts.extend(band.iter().map(|pixel| start(pixel).unwrap_or(input.bytes.len())));
            for (channel, row) in seen.clone().zip(&mut rows) {
                let values = &input.bytes[channel..];
                for (cell, &start) in row.iter_mut().zip(&starts) {
                    *cell = values.get(start).copied().unwrap_or(padding).cast_signed();
                }
            }
        }
    }

    /// For each of these many groups and `pixels`, what the weights' offset adds to a sum. It is
    /// empty without an offset.
    fn offset_shares(&self, patches: &[i8], pixels: usize, groups: usize) -> Vec<i32> {
        let (offset, mut shares) = (self.conv.weight_offset, Vec::new());
        if offset != 0 {
            shares.resize(groups * pixels, 0_i32);
            for (row, patch) in patches.chunks(pixels).enumerate() {
                let group = row / self.conv.group_inputs as usize % groups;
                for (share, &value) in shares[group * pixels..].iter_mut().zip(patch) {
                    *share = share.wrapping_add(offset * i32::from(value));
                }
            }
        }
        shares
    }

    /// The matrix of these output channels, with zeros for the inputs of other groups.
    fn weights<'w>(
        &'w self,
        channels: &Range<usize>,
        seen: &Range<usize>,
        space: &'w mut [i8],
    ) -> &'w [i8] {
        let Filter { bytes, output_stride, tap_stride } = self.filter;
        let Conv { group_inputs, group_outputs, .. } = *self.conv;
        let [output_stride, tap_stride, inputs, outputs] =
            [output_stride, tap_stride, group_inputs, group_outputs].map(|it| it as usize);
        let all: &[i8] = bytemuck::cast_slice(bytes);
        if self.is_in_place() {
            return &all[channels.start * output_stride..];
        }
        for (channel, row) in channels.clone().zip(space.chunks_mut(self.taps * seen.len())) {
            row.fill(0);
            let first = channel / outputs * inputs - seen.start;
            for (tap, cells) in row.chunks_mut(seen.len()).enumerate() {
                let weights = &all[channel * output_stride + tap * tap_stride..][..inputs];
                cells[first..][..inputs].copy_from_slice(weights);
            }
        }
        space
    }

    /// Writes one channel of a band's pixels, from its sums.
    fn store(
        &self,
        channel: usize,
        sums: &[i32],
        ty: &TensorType,
        output: &mut [u8],
    ) -> Result<()> {
        let step = self.conv.output_channels as usize;
        let Some(Requantisation { channels, single_rounding, limits }) = &self.conv.requantisation
        else {
            let words = output.as_chunks_mut().0[channel..].iter_mut().step_by(step);
            words.zip(sums).for_each(|(word, sum)| *word = sum.to_le_bytes());
            return Ok(());
        };
        let Source::Constant(scales) = channels else { return Err(NOT_OF_A_MODEL.into()) };
        let ChannelScale { bias, multiplier } = ChannelScale::unpack(scales, channel);
        let (Limits { min, max }, zero) = (*limits, i64::from(ty.zero_point));
        for (result, sum) in output[channel..].iter_mut().step_by(step).zip(sums) {
            let sum = sum.wrapping_add(bias);
            let scaled = match single_rounding {
                true => scale_rounding_once(sum.into(), multiplier),
                false => scale_wrapping(sum.into(), multiplier),
            };
            *result = clamped(scaled + zero, [min, max]);
        }
        Ok(())
    }
}
