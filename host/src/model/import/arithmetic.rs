//! Operators without weights that compute. Where LiteRT works a factor out in `f32`, so does this.

use anyhow::{Result, ensure};
use firstlight_compiler::graph::{Data, Op, Source};
use firstlight_compiler::{Add, Scale};
use firstlight_cpu_layers::fixed_point::{quantise_multiplier, scale_rounding_twice};
use firstlight_protocol::bundle::{CpuOp, ElementType, Limits, Multiplier, TensorType};
use firstlight_tflite::schema::{activation, add, mul, reducer, softmax};

use super::{Importer, Mismatch, shapes};

const EIGHT_BITS: [&str; 2] = ["int8", "uint8"];
/// A mean with more rows than this is quicker on the CPU than its jobs are to load.
const MAX_MEAN_ROWS: u32 = 1024;

#[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
pub(crate) fn to_int8(value: f32) -> i8 {
    value as i8
}

impl Importer<'_> {
    /// Two inputs, and an output of the shape that they broadcast to.
    fn binary(&mut self) -> Result<[usize; 3]> {
        let (first, second) = (self.input(0)?, self.input(1)?);
        let [a, b] = [first, second].map(|tensor| &self.ty(tensor).shape);
        let length =
            |shape: &[u32], back: usize| shape.iter().rev().nth(back).copied().unwrap_or(1);
        let pairs = (0..a.len().max(b.len())).rev().map(|back| (length(a, back), length(b, back)));
        ensure!(
            pairs.clone().all(|(a, b)| a == b || a.min(b) == 1),
            Mismatch(format!("{a:?} and {b:?} do not broadcast"))
        );
        let shape = Vec::from_iter(pairs.map(|(a, b)| a.max(b)));
        Ok([first, second, self.output(&shape)?])
    }

    /// An input and an output of one shape, each of one of these types.
    fn unary(&mut self, from: &[&str], to: &[&str]) -> Result<[usize; 2]> {
        let input = self.check_quantised(self.operand(0)?, from)?;
        Ok([input, self.output_of(to, &self.ty(input).shape.clone())?])
    }

    /// Has the NPU look each value up. `entry` takes it less its zero point.
    fn table(&mut self, [input, output]: [usize; 2], entry: impl Fn(i32) -> i64) -> Result<()> {
        let (from, to) = (self.ty(input), self.ty(output));
        let mut table = vec![0; 256];
        for (byte, result) in (0..=u8::MAX).zip(table.iter_mut()) {
            let value = if from.element == ElementType::Uint8 {
                byte.into()
            } else {
                i32::from(byte.cast_signed())
            };
            let [min, max] = if to.element == ElementType::Uint8 { [0, 255] } else { [-128, 127] };
            *result = entry(value - from.zero_point).clamp(min, max).to_le_bytes()[0];
        }
        self.push(Op::Lookup(Source::Constant(Data(table.into()))), &[input], output)
    }
}

pub(crate) fn add(it: &mut Importer<'_>) -> Result<()> {
    let [first, second, output] = it.binary()?;
    let [a, b, sum] = [first, second, output].map(|tensor| it.ty(tensor).clone());
    let twice = 2.0 * f64::from(a.scale.max(b.scale));
    let scale = |ty: &TensorType, factor| {
        let Multiplier { mantissa, exponent } = quantise_multiplier(factor);
        ensure!(exponent <= 0, "the output's scale is too small for the inputs'");
        let (zero, exponent) = (ty.zero_point.try_into()?, exponent.try_into()?);
        Ok(Scale { zero, multiplier: mantissa.unsigned_abs(), exponent })
    };
    let scales = [
        scale(&a, f64::from(a.scale) / twice)?,
        scale(&b, f64::from(b.scale) / twice)?,
        scale(&sum, twice / (f64::from(1 << 20) * f64::from(sum.scale)))?,
    ];
    let activation = it.option(add::FUSED_ACTIVATION_FUNCTION, activation::NONE)?;
    let Limits { min, max } = it.limits(activation, output)?;
    let add = Add { count: sum.count(), scales, limits: [min, max] };
    let mut inputs = [first, second];
    for (input, ty) in inputs.iter_mut().zip([a, b]).filter(|(_, ty)| ty.count() < add.count) {
        let whole = it.temporary(TensorType { shape: sum.shape.clone(), ..ty });
        it.push(Op::Broadcast, &[std::mem::replace(input, whole)], whole)?;
    }
    it.push(Op::Add(add), &inputs, output)
}

pub(crate) fn mul(it: &mut Importer<'_>) -> Result<()> {
    let [first, second, output] = it.binary()?;
    let factor = it.ty(first).scale * it.ty(second).scale / it.ty(output).scale;
    let limits = it.limits(it.option(mul::FUSED_ACTIVATION_FUNCTION, activation::NONE)?, output)?;
    let op = CpuOp::Mul { multiplier: quantise_multiplier(factor.into()), limits };
    it.push(Op::Cpu(op), &[first, second], output)
}

pub(crate) fn mean(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input(0)?;
    let shape = it.ty(input).shape.clone();
    ensure!(it.sources[it.operand(1)?].kind == "int32", "a MEAN's axes have to be int32");
    let mut axes = 0_u32;
    for axis in it.integers(1)? {
        axes |= 1 << shapes::axis(axis, shape.len())?;
    }
    let is_summed = |axis: &usize| axes >> axis & 1 == 1;
    let keeps_axes = it.option::<u8>(reducer::KEEP_DIMS, 0)? != 0;
    let length = |axis| if is_summed(&axis) { keeps_axes.then_some(1) } else { Some(shape[axis]) };
    let output = it.output(&Vec::from_iter((0..shape.len()).filter_map(length)))?;

    let (from, to) = (it.ty(input), it.ty(output));
    let count = from.count() / to.count();
    ensure!(count < 1 << 23, "a mean of so many values overflows 32 bits");
    let Multiplier { mantissa, exponent } =
        quantise_multiplier(f64::from(from.scale) / f64::from(to.scale));
    let bits = count.ilog2().cast_signed().min(31 + exponent);
    let mantissa = ((i64::from(mantissa) << bits) / i64::from(count)).try_into()?;
    let multiplier = Multiplier { mantissa, exponent: exponent - bits };

    let long = Vec::from_iter((0..shape.len()).filter(|axis| is_summed(axis) && shape[*axis] > 1));
    let (first, end) =
        long.first().zip(long.last()).map_or((0, 0), |(first, last)| (*first, last + 1));
    let [outer, summed, inner] =
        [&shape[..first], &shape[first..end], &shape[end..]].map(|part| part.iter().product());
    let op = match summed == count && outer <= MAX_MEAN_ROWS {
        true => Op::Mean { outer, summed, inner, multiplier },
        false => Op::Cpu(CpuOp::Mean { axis_mask: axes, multiplier }),
    };
    it.push(op, &[input], output)
}

pub(crate) fn softmax(it: &mut Importer<'_>) -> Result<()> {
    let [input, output] = it.unary(&["int8"], &["int8"])?;
    let TensorType { scale, zero_point, .. } = *it.ty(output);
    let is_usual = zero_point == -128 && (256.0 * scale - 1.0).abs() <= 0.001;
    ensure!(is_usual, "a softmax has to give the scale 1/256 and the zero point -128");
    let factor = f64::from(it.option(softmax::BETA, 0_f32)?)
        * f64::from(it.ty(input).scale)
        * f64::from(1 << 26);
    ensure!(factor > 1.0, "a softmax's beta is too small for its input's scale");
    // The exponent may be 31, which is one more than `quantise_multiplier` gives.
    let half = quantise_multiplier(factor.min(i32::MAX.into()) / 2.0);
    let multiplier = Multiplier { exponent: half.exponent + 1, ..half };
    it.push(Op::Cpu(CpuOp::Softmax { multiplier }), &[input], output)
}

pub(crate) fn function(it: &mut Importer<'_>, function: fn(f32) -> f32) -> Result<()> {
    let tensors = it.unary(&["int8"], &["int8"])?;
    let [from, to] = tensors.map(|tensor| it.ty(tensor).clone());
    it.table(tensors, |value| {
        let result = (function(from.scale * value as f32) * (1.0 / to.scale)).round();
        to_int8(result + to.zero_point as f32).into()
    })
}

/// An activation, by its code, as an operator of its own.
pub(crate) fn rectify(it: &mut Importer<'_>, activation: u8) -> Result<()> {
    let tensors = it.unary(&["int8"], &["int8"])?;
    let [from, to] = tensors.map(|tensor| it.ty(tensor).clone());
    let multiplier = quantise_multiplier((from.scale / to.scale).into());
    let Limits { min, max } = it.limits(activation, tensors[1])?;
    it.table(tensors, |value| {
        (scale_rounding_twice(value.into(), multiplier) + i64::from(to.zero_point))
            .clamp(min.into(), max.into())
    })
}

pub(crate) fn quantise(it: &mut Importer<'_>) -> Result<()> {
    let tensors @ [input, output] = it.unary(&["int8", "uint8", "float32"], &EIGHT_BITS)?;
    let [from, to] = tensors.map(|tensor| it.ty(tensor).clone());
    if from.element == ElementType::Float32 {
        return it.push(Op::Cpu(CpuOp::Quantise), &[input], output);
    }
    let multiplier = quantise_multiplier(f64::from(from.scale) / f64::from(to.scale));
    it.table(tensors, |value| {
        scale_rounding_twice(value.into(), multiplier) + i64::from(to.zero_point)
    })
}

pub(crate) fn dequantise(it: &mut Importer<'_>) -> Result<()> {
    let [input, output] = it.unary(&EIGHT_BITS, &["float32"])?;
    it.push(Op::Cpu(CpuOp::Dequantise), &[input], output)
}
