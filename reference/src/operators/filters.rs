//! Operators with weights: convolutions and FULLY_CONNECTED.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

use firstlight_tflite::schema::{conv_2d, depthwise_conv_2d, fully_connected};

use super::Output;
use super::window::{Slide, step, windows};
use crate::call::{Call, Value};
use crate::fixed_point::Multiplier;
use crate::{Reason, Result, require, shape};

/// A layer's operands as numbers, and what turns each output channel's sums into elements.
struct Filter {
    /// Less their zero point, so that padding is 0.
    inputs: Vec<i16>,
    weights: Vec<i16>,
    biases: Vec<i64>,
    factors: Vec<f64>,
    multipliers: Vec<Multiplier>,
    zero: i32,
    limits: RangeInclusive<i32>,
}

impl Filter {
    /// The weights have their output channels along `axis`. `activation` is that option's number.
    fn new(call: &Call<'_>, axis: u8, activation: u16) -> Result<Self> {
        let ((input, from), weights, to) = (call.int8(0)?, call.input(1)?, call.int8_output()?);
        let (channels, tensor) = (weights.shape[usize::from(axis)], weights.tensor);
        let scales = tensor.scales;
        let per_channel = scales.len() == channels && tensor.quantised_axis == axis.into();
        let is_symmetric = tensor.kind == "int8" && tensor.zeros.iter().all(|zero| zero == 0);
        require(is_symmetric && (scales.len() == 1 || per_channel), Reason::Type)?;
        let biases = match call.input(2) {
            Ok(bias) if bias.width == 4 => bias.integers()?,
            Ok(_) => return Err(Reason::Type),
            Err(_) => vec![0; channels],
        };
        require(biases.len() == channels, Reason::Shape)?;
        let factors = Vec::from_iter((0..channels).map(|channel| {
            let scale = scales.get(channel % scales.len());
            f64::from(from.scale) * f64::from(scale) / f64::from(to.scale)
        }));
        Ok(Self {
            inputs: input.bytes.iter().map(|&byte| from.centred(byte)).collect(),
            weights: weights.bytes.iter().map(|byte| byte.cast_signed().into()).collect(),
            biases,
            multipliers: factors.iter().copied().map(Multiplier::new).collect(),
            factors,
            zero: to.zero,
            limits: to.activation(call.code(activation)?)?,
        })
    }

    /// A convolution's element for a sum of products.
    fn element(&self, call: &Call<'_>, channel: usize, sum: i64) -> u8 {
        let scaled = call.scale(sum + self.biases[channel], self.multipliers[channel]);
        call.element(scaled, self.zero, &self.limits)
    }
}

/// The exact sum of products. Nearly all of a model's time goes here.
fn dot(inputs: &[i16], weights: &[i16]) -> i64 {
    /// So many products fit 32 bits, in which the compiler can use vector instructions.
    const PIECE: usize = 1 << 16;
    let piece = |(inputs, weights): (&[i16], &[i16])| {
        let products = inputs.iter().zip(weights).map(|(&x, &w)| i32::from(x) * i32::from(w));
        i64::from(products.fold(0, i32::wrapping_add))
    };
    inputs.chunks(PIECE).zip(weights.chunks(PIECE)).map(piece).sum()
}

pub(crate) fn convolution(call: &Call<'_>) -> Output {
    let [batch, height, width, depth] = call.input(0)?.lengths()?;
    let [channels, taps_y, taps_x, group_depth] = call.input(1)?.lengths()?;
    let groups = depth / group_depth;
    require(depth % group_depth == 0 && channels % groups == 0, Reason::Shape)?;
    let dilations =
        [step(call, conv_2d::DILATION_H_FACTOR, 1)?, step(call, conv_2d::DILATION_W_FACTOR, 1)?];
    let slides = Slide::both(call, [height, width], [taps_y, taps_x], dilations)?;
    let shape = shape::checked([batch, slides[0].stops, slides[1].stops, channels])?;
    let filter = Filter::new(call, 0, conv_2d::FUSED_ACTIVATION_FUNCTION)?;

    let terms = taps_y * taps_x * group_depth;
    // For each group, the inputs under the window, in the order of a channel's weights.
    let (mut patches, mut bytes) = (vec![0; groups * terms], Vec::new());
    for window in windows(batch, slides) {
        patches.fill(0);
        for (tap, pixel) in window {
            let pixel = filter.inputs[pixel * depth..][..depth].chunks(group_depth);
            for (patch, inputs) in patches.chunks_mut(terms).zip(pixel) {
                patch[tap * group_depth..][..group_depth].copy_from_slice(inputs);
            }
        }
        for (channel, weights) in filter.weights.chunks(terms).enumerate() {
            let patch = &patches[channel / (channels / groups) * terms..][..terms];
            bytes.push(filter.element(call, channel, dot(patch, weights)));
        }
    }
    Ok(Value::new(shape, bytes))
}

pub(crate) fn depthwise_convolution(call: &Call<'_>) -> Output {
    let [batch, height, width, depth] = call.input(0)?.lengths()?;
    let [one, taps_y, taps_x, channels] = call.input(1)?.lengths()?;
    require(one == 1 && channels % depth == 0, Reason::Shape)?;
    let dilations = [
        step(call, depthwise_conv_2d::DILATION_H_FACTOR, 1)?,
        step(call, depthwise_conv_2d::DILATION_W_FACTOR, 1)?,
    ];
    let slides = Slide::both(call, [height, width], [taps_y, taps_x], dilations)?;
    let shape = shape::checked([batch, slides[0].stops, slides[1].stops, channels])?;
    let filter = Filter::new(call, 3, depthwise_conv_2d::FUSED_ACTIVATION_FUNCTION)?;

    // The input channel of each output channel. LiteRT goes by the shapes, not `depth_multiplier`.
    let sources = Vec::from_iter((0..channels).map(|channel| channel / (channels / depth)));
    let (mut sums, mut bytes) = (vec![0; channels], Vec::new());
    for window in windows(batch, slides) {
        sums.fill(0);
        for (tap, pixel) in window {
            let (inputs, weights) =
                (&filter.inputs[pixel * depth..], &filter.weights[tap * channels..]);
            for ((sum, &source), &weight) in sums.iter_mut().zip(&sources).zip(weights) {
                *sum += i64::from(inputs[source]) * i64::from(weight);
            }
        }
        bytes.extend((0..channels).map(|channel| filter.element(call, channel, sums[channel])));
    }
    Ok(Value::new(shape, bytes))
}

pub(crate) fn fully_connected(call: &Call<'_>) -> Output {
    let (input, [channels, depth]) = (call.input(0)?, call.input(1)?.lengths()?);
    require(
        call.code(fully_connected::WEIGHTS_FORMAT)? == 0
            && call.operator.bytes(fully_connected::QUANT_SPEC)?.is_empty(),
        Reason::Unsupported,
    )?;
    let (count, keeps_axes) =
        (shape::count(input.shape), call.code(fully_connected::KEEP_NUM_DIMS)? != 0);
    let shape = match input.shape.split_last() {
        _ if !keeps_axes && count % depth == 0 => shape::checked([count / depth, channels])?,
        Some((&last, rest)) if last == depth => shape::checked([rest, &[channels]].concat())?,
        _ => return Err(Reason::Shape),
    };
    let (filter, mut bytes) =
        (Filter::new(call, 0, fully_connected::FUSED_ACTIVATION_FUNCTION)?, Vec::new());
    for row in filter.inputs.chunks(depth) {
        for (channel, weights) in filter.weights.chunks(depth).enumerate() {
            let sum = call.wrapped(dot(row, weights) + filter.biases[channel]);
            #[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
            let rounded = libm::round(f64::from(sum) * filter.factors[channel]) as i64;
            // C++ leaves open what becomes of a number that does not fit. This is what x86-64 does.
            let scaled = i32::try_from(rounded).unwrap_or_else(|_| {
                call.overflowed.set(true);
                i32::MIN
            });
            bytes.push(call.element(scaled, filter.zero, &filter.limits));
        }
    }
    Ok(Value::new(shape, bytes))
}
