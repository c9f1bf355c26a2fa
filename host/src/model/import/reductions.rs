//! Operators over whole axes.

use anyhow::{Result, ensure};
use firstlight_compiler::graph::Op;
use firstlight_cpu_layers::fixed_point::quantise_multiplier;
use firstlight_protocol::bundle::{CpuOp, ElementType, Multiplier, TensorType};
use firstlight_tflite::schema::{activation, arg_max, l2_norm, reducer, softmax};

use super::functions::points;
use super::importer::{EIGHT_BITS, INDICES, Importer, Kinds, QUANTISED};
use super::shapes::axis;

/// A mean with more rows than this is quicker on the CPU than its jobs are to load.
const MAX_MEAN_ROWS: u32 = 1024;
const INTEGERS: Kinds<'_> = &["int8", "uint8", "int16", "int32", "int64"];

impl Importer<'_> {
    /// The axes that the second input lists, as a mask, and the shape that is left of `input`.
    fn reduction(&self, input: usize, keeps_axes: bool) -> Result<(u32, Vec<u32>)> {
        let (shape, mut mask) = (self.shape(input), 0_u32);
        for each in self.integers(1)? {
            mask |= 1 << axis(each, shape.len())?;
        }
        let length =
            |axis| if mask >> axis & 1 == 1 { keeps_axes.then_some(1) } else { Some(shape[axis]) };
        Ok((mask, (0..shape.len()).filter_map(length).collect()))
    }
}

/// MEAN or SUM.
pub(super) fn sum(it: &mut Importer<'_>, is_mean: bool) -> Result<()> {
    let input = it.input(0, QUANTISED)?;
    ensure!(it.kind(1)? == "int32", "a {}'s axes have to be int32", it.operator.name);
    let (axes, left) = it.reduction(input, it.flag(reducer::KEEP_DIMS)?)?;
    let (shape, output) = (it.shape(input), it.output(input, &left)?);

    let (from, to) = (it.ty(input), it.ty(output));
    let (count, is_narrow) = (from.count() / to.count(), from.element.bytes() == 1);
    ensure!(
        count < 1 << if is_narrow { 23 } else { 16 },
        "a sum of so many values overflows 32 bits"
    );
    let Multiplier { mantissa, exponent } =
        quantise_multiplier(f64::from(from.scale) / f64::from(to.scale));
    let divisor = if is_mean { count } else { 1 };
    let bits = divisor.ilog2().cast_signed().min(31 + exponent);
    let mantissa = ((i64::from(mantissa) << bits) / i64::from(divisor)).try_into()?;
    let multiplier = Multiplier { mantissa, exponent: exponent - bits };

    let long =
        Vec::from_iter((0..shape.len()).filter(|&axis| axes >> axis & 1 == 1 && shape[axis] > 1));
    let (first, end) =
        long.first().zip(long.last()).map_or((0, 0), |(first, last)| (*first, last + 1));
    let [outer, summed, inner] =
        [&shape[..first], &shape[first..end], &shape[end..]].map(|part| part.iter().product());
    // The compiler does better with the means of many rows, as a LayerNorm has them.
    let is_of_rows = first + 1 == shape.len() && outer > 1;
    let op = match is_narrow && summed == count && outer <= MAX_MEAN_ROWS && !is_of_rows {
        true => Op::Mean { outer, summed, inner, multiplier },
        false => Op::Cpu(CpuOp::Mean { axis_mask: axes, multiplier }),
    };
    it.push(op, &[input], output)
}

/// REDUCE_MAX or REDUCE_MIN.
pub(super) fn extreme(it: &mut Importer<'_>, lowest: bool) -> Result<()> {
    let input = it.input_of(0, INTEGERS)?;
    let (axis_mask, left) = it.reduction(input, it.flag(reducer::KEEP_DIMS)?)?;
    let output = it.output_like(input, &left)?;
    it.push(Op::Cpu(CpuOp::Extreme { axis_mask, lowest, index: false }), &[input], output)
}

/// ARG_MAX or ARG_MIN.
pub(super) fn position(it: &mut Importer<'_>, lowest: bool) -> Result<()> {
    let (input, kind) = (it.input_of(0, INTEGERS)?, it.operator.tensor_type(arg_max::OUTPUT_TYPE)?);
    ensure!(
        it.integers(1)?.len() == 1 && INDICES.contains(&kind),
        "it has to have one axis, and give int32 or int64"
    );
    let (axis_mask, left) = it.reduction(input, false)?;
    let output = it.output_of(0, &[kind], &left)?;
    it.push(Op::Cpu(CpuOp::Extreme { axis_mask, lowest, index: true }), &[input], output)
}

pub(super) fn normalise(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input(0, EIGHT_BITS)?;
    let output = it.output(input, &it.shape(input))?;
    let TensorType { scale, zero_point, .. } = *it.ty(output);
    ensure!(
        (scale, zero_point) == (1.0 / 128.0, 0),
        "its output has to have 0 in the middle, and the scale 1/128"
    );
    let activation = it.option(l2_norm::FUSED_ACTIVATION_FUNCTION, activation::NONE)?;
    ensure!(activation == activation::NONE, "it cannot have a fused activation");
    it.push(Op::Cpu(CpuOp::L2Normalise), &[input], output)
}

pub(super) fn softmax(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input(0, QUANTISED)?;
    let output = it.output_of(0, &[it.kind(0)?, "int16"], &it.shape(input))?;
    it.check_quantised(it.existing(it.operator.outputs.iter().next())?)?;
    let (from, to, beta) = (it.ty(input), it.ty(output), it.option(softmax::BETA, 0_f32)?);
    let has = |steps: f32, zero| to.zero_point == zero && (steps * to.scale - 1.0).abs() <= 0.001;
    if from.element == ElementType::Int16 {
        ensure!(
            has(32768.0, 0) && from.zero_point == 0,
            "a softmax has to give the scale 1/32768 and the zero point 0"
        );
        ensure!(from.scale * beta > 0.0, "a softmax's beta is too small for its input's scale");
        let multiplier = quantise_multiplier(f64::from(from.scale * beta) / (10.0 / 65535.0));
        let mut table = |from, function: fn(f64) -> f64| {
            let points = points(from, (2.0 / 65535.0, 0.0), |in_f64| in_f64, function);
            it.constant(ElementType::Int16, &points, 1)
        };
        let exponentials = table((10.0 / 65535.0, 32767.0), f64::exp)?;
        let reciprocals = table((1.0 / 65535.0, -32768.0), |x| 1.0 / (1.0 + x))?;
        return it.push(
            Op::Cpu(CpuOp::Softmax16 { multiplier }),
            &[input, exponentials, reciprocals],
            output,
        );
    }
    // LiteRT gives the same bytes whatever the scale says, and checks it only for this type.
    let is_usual = to.element != ElementType::Int8 || has(256.0, -128);
    ensure!(is_usual, "a softmax has to give the scale 1/256 and the zero point -128");
    let multiplier = to_powers(beta, from.scale)?;
    it.push(Op::Cpu(CpuOp::Softmax { multiplier }), &[input], output)
}

/// What takes a difference of two 8-bit elements to a power of e, with 26 bits of fraction.
fn to_powers(beta: f32, scale: f32) -> Result<Multiplier> {
    let factor = f64::from(beta) * f64::from(scale) * f64::from(1 << 26);
    ensure!(factor > 1.0, "a softmax's beta is too small for its input's scale");
    // The exponent may be 31, which is one more than `quantise_multiplier` gives.
    let half = quantise_multiplier(factor.min(i32::MAX.into()) / 2.0);
    Ok(Multiplier { exponent: half.exponent + 1, ..half })
}

pub(super) fn log_softmax(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input(0, EIGHT_BITS)?;
    let output = it.output(input, &it.shape(input))?;
    let TensorType { scale, zero_point, .. } = *it.ty(output);
    ensure!(
        (scale, zero_point) == (1.0 / 16.0, 127),
        "its output has to have 0 at the top, and the scale 1/16"
    );
    let multiplier = to_powers(1.0, it.ty(input).scale)?;
    it.push(Op::Cpu(CpuOp::LogSoftmax { multiplier }), &[input], output)
}
