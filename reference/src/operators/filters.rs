//! Operators that sum products: convolutions, FULLY_CONNECTED and BATCH_MATMUL.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

use firstlight_tflite::schema::{
    batch_matmul, conv_2d, depthwise_conv_2d, fully_connected, transpose_conv,
};

use super::Output;
use super::window::{Slide, step, windows};
use crate::call::{Call, Operand, Quantisation};
use crate::fixed_point::Multiplier;
use crate::{Reason, Result, require, shape};

/// A tensor's elements less a zero point.
fn centred(operand: Operand<'_>, zero: i64) -> Result<Vec<i16>> {
    operand.elements().map(|it| i16::try_from(it - zero).map_err(|_| Reason::Type)).collect()
}

/// Where a layer's operands are among its inputs, and the numbers of its options.
struct Places {
    input: usize,
    bias: usize,
    /// The weights' axis that has the output channels.
    axis: u8,
    activation: u16,
    bias_type: Option<u16>,
}

/// A layer's operands as numbers, and what turns each output channel's sums into elements.
struct Filter {
    /// Less their zero point, so that padding is 0.
    inputs: Vec<i16>,
    weights: Vec<i16>,
    biases: Vec<i64>,
    factors: Vec<f64>,
    multipliers: Vec<Multiplier>,
    /// Whether its sums have 64 bits.
    is_wide: bool,
    /// So many products fit 32 bits.
    piece: usize,
    zero: i32,
    limits: RangeInclusive<i32>,
}

impl Filter {
    fn new(call: &Call<'_>, places: Places) -> Result<Self> {
        let ((input, from), weights, to) =
            (call.quantised(places.input)?, call.input(1)?, call.target()?);
        let (channels, tensor) = (weights.shape[usize::from(places.axis)], weights.tensor);
        let (scales, is_unsigned) = (tensor.scales, input.tensor.kind == "uint8");
        let per_channel = scales.len() == channels && tensor.quantised_axis == places.axis.into();
        let has_type = tensor.kind == if is_unsigned { "uint8" } else { "int8" };
        require(has_type && (scales.len() == 1 || per_channel), Reason::Type)?;
        let biases = call.input(places.bias).map_or(Ok(vec![0; channels]), Operand::integers)?;
        require(biases.len() == channels, Reason::Shape)?;
        let factors = Vec::from_iter((0..channels).map(|channel| {
            let scale = scales.get(channel % scales.len());
            f64::from(from.scale) * f64::from(scale) / f64::from(to.scale)
        }));
        let bias_type = places.bias_type.map(|it| call.operator.tensor_type(it)).transpose()?;
        Ok(Self {
            inputs: centred(input, from.zero.into())?,
            weights: centred(weights, tensor.zeros.iter().next().unwrap_or(0).clamp(-128, 255))?,
            biases,
            multipliers: factors.iter().copied().map(Multiplier::new).collect(),
            factors,
            is_wide: input.width == 2
                && bias_type != Some("int32")
                && !call.input(places.bias).is_ok_and(|it| it.tensor.kind == "int32"),
            piece: if input.width == 2 { 1 << 6 } else { 1 << 14 },
            zero: to.zero,
            limits: to.activation(call.code(places.activation)?)?,
        })
    }

    /// A convolution's element for a sum of products.
    fn element(&self, call: &Call<'_>, channel: usize, sum: i64) -> i64 {
        let scale = if self.is_wide { Call::scale_wide } else { Call::scale };
        let scaled = scale(call, sum.wrapping_add(self.biases[channel]), self.multipliers[channel]);
        call.element(scaled, self.zero, &self.limits)
    }
}

/// The exact sum of products. Nearly all of a model's time goes here, and within a `piece` the
/// compiler can use vector instructions.
fn dot(inputs: &[i16], weights: &[i16], piece: usize) -> i64 {
    let sum = |(inputs, weights): (&[i16], &[i16])| {
        let products = inputs.iter().zip(weights).map(|(&x, &w)| i32::from(x) * i32::from(w));
        i64::from(products.fold(0, i32::wrapping_add))
    };
    inputs.chunks(piece).zip(weights.chunks(piece)).map(sum).sum()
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
    let (activation, bias_type) =
        (conv_2d::FUSED_ACTIVATION_FUNCTION, Some(conv_2d::QUANTIZED_BIAS_TYPE));
    let filter = Filter::new(call, Places { input: 0, bias: 2, axis: 0, activation, bias_type })?;

    let terms = taps_y * taps_x * group_depth;
    // For each group, the inputs under the window, in the order of a channel's weights.
    let (mut patches, mut elements) = (vec![0; groups * terms], Vec::new());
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
            elements.push(filter.element(call, channel, dot(patch, weights, filter.piece)));
        }
    }
    call.result(shape, elements)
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
    let activation = depthwise_conv_2d::FUSED_ACTIVATION_FUNCTION;
    let filter =
        Filter::new(call, Places { input: 0, bias: 2, axis: 3, activation, bias_type: None })?;

    // The input channel of each output channel. LiteRT goes by the shapes, not `depth_multiplier`.
    let sources = Vec::from_iter((0..channels).map(|channel| channel / (channels / depth)));
    let (mut sums, mut elements) = (vec![0; channels], Vec::new());
    for window in windows(batch, slides) {
        sums.fill(0);
        for (tap, pixel) in window {
            let (inputs, weights) =
                (&filter.inputs[pixel * depth..], &filter.weights[tap * channels..]);
            for ((sum, &source), &weight) in sums.iter_mut().zip(&sources).zip(weights) {
                *sum += i64::from(inputs[source]) * i64::from(weight);
            }
        }
        elements.extend((0..channels).map(|channel| filter.element(call, channel, sums[channel])));
    }
    call.result(shape, elements)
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
    let (activation, bias_type) =
        (fully_connected::FUSED_ACTIVATION_FUNCTION, Some(fully_connected::QUANTIZED_BIAS_TYPE));
    let filter = Filter::new(call, Places { input: 0, bias: 2, axis: 0, activation, bias_type })?;
    let mut elements = Vec::new();
    for row in filter.inputs.chunks(depth) {
        for (channel, weights) in filter.weights.chunks(depth).enumerate() {
            let sum = dot(row, weights, filter.piece).wrapping_add(filter.biases[channel]);
            let sum = if filter.is_wide { sum } else { call.wrapped(sum).into() };
            #[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
            let rounded = libm::round(sum as f64 * filter.factors[channel]) as i64;
            // C++ leaves open what becomes of a number that does not fit. This is what x86-64 does.
            let scaled = i32::try_from(rounded).unwrap_or_else(|_| {
                call.overflowed.set(true);
                i32::MIN
            });
            elements.push(call.element(scaled, filter.zero, &filter.limits));
        }
    }
    call.result(shape, elements)
}

/// Each input pixel adds its products to the window of the output that a convolution would read it from.
pub(crate) fn transposed_convolution(call: &Call<'_>) -> Output {
    let shape = shape::checked(call.input(0)?.integers()?)?;
    let [channels, taps_y, taps_x, depth] = call.input(1)?.lengths()?;
    let [batch, height, width, _] = shape[..] else { return Err(Reason::Shape) };
    let slides = Slide::both(call, [height, width], [taps_y, taps_x], [1, 1])?;
    let fits = call.input(2)?.shape == [batch, slides[0].stops, slides[1].stops, depth];
    require(fits && shape[3] == channels, Reason::Shape)?;
    let (activation, bias_type) =
        (transpose_conv::FUSED_ACTIVATION_FUNCTION, Some(transpose_conv::QUANTIZED_BIAS_TYPE));
    let filter = Filter::new(call, Places { input: 2, bias: 3, axis: 0, activation, bias_type })?;
    let mut sums = vec![0; shape::count(&shape)];
    for (window, inputs) in windows(batch, slides).zip(filter.inputs.chunks(depth)) {
        for (tap, pixel) in window {
            for (channel, weights) in filter.weights.chunks(taps_y * taps_x * depth).enumerate() {
                sums[pixel * channels + channel] +=
                    dot(inputs, &weights[tap * depth..][..depth], filter.piece);
            }
        }
    }
    let elements =
        sums.iter().enumerate().map(|(at, &sum)| filter.element(call, at % channels, sum));
    call.result(shape, elements)
}

/// A batch of matrices, with the terms of each sum side by side.
struct Matrices<'a> {
    batches: &'a [usize],
    /// How many sums a matrix takes part in, and how many terms each has.
    lines: usize,
    terms: usize,
    elements: Vec<i16>,
}

impl<'a> Matrices<'a> {
    /// The input at `place`, whose terms run along its rows or else down its columns.
    fn of(call: &Call<'a>, place: usize, along_rows: bool) -> Result<Self> {
        let input = call.input(place)?;
        let from = Quantisation::of(input.tensor)?;
        let (batches, &[rows, columns]) = input.shape.split_last_chunk().ok_or(Reason::Shape)?;
        require(!input.bytes.is_empty(), Reason::Shape)?;
        let stored = centred(input, from.zero.into())?;
        if along_rows {
            return Ok(Self { batches, lines: rows, terms: columns, elements: stored });
        }
        let order = [shape::count(batches), columns, rows];
        let offsets = shape::offsets(&order, vec![rows * columns, 1, columns]);
        let elements = offsets.map(|offset| stored[offset]).collect();
        Ok(Self { batches, lines: columns, terms: rows, elements })
    }

    fn lines(&self, matrix: usize) -> impl Iterator<Item = &[i16]> {
        self.elements.chunks(self.terms).skip(matrix * self.lines).take(self.lines)
    }
}

pub(crate) fn batch_matmul(call: &Call<'_>) -> Output {
    let a = Matrices::of(call, 0, !call.flag(batch_matmul::ADJ_X)?)?;
    let b = Matrices::of(call, 1, call.flag(batch_matmul::ADJ_Y)?)?;
    require(a.terms == b.terms, Reason::Shape)?;
    let (batches, to) = (shape::broadcast(a.batches, b.batches)?, call.target()?);
    let shape = shape::checked([&batches[..], &[a.lines, b.lines]].concat())?;
    // With INT16, the second operand may be INT8 weights.
    let second = call.input(1)?.tensor;
    require([call.output.kind, "int8"].contains(&second.kind), Reason::Type)?;
    let scales = f64::from(call.quantised(0)?.1.scale) * f64::from(Quantisation::of(second)?.scale);
    let multiplier = Multiplier::new(scales / f64::from(to.scale));
    let (scale, piece): (fn(_, _, _) -> _, _) = match call.output.kind {
        "int16" => (Call::scale_wide, 1),
        _ => (Call::scale, 1 << 14),
    };
    let mut elements = Vec::new();
    for (of_a, of_b) in shape::sources(&batches, a.batches).zip(shape::sources(&batches, b.batches))
    {
        for row in a.lines(of_a) {
            let scaled =
                b.lines(of_b).map(|column| scale(call, dot(row, column, piece), multiplier));
            elements.extend(scaled.map(|it| call.element(it, to.zero, &to.range())));
        }
    }
    call.result(shape, elements)
}
