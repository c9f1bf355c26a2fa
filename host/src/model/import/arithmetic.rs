//! Operators without weights that compute. Where LiteRT works a factor out in `f32`, so does this.

use anyhow::{Result, ensure};
use firstlight_compiler::graph::Op;
use firstlight_compiler::trial::{Element, Form, Kernel, Multiplier};
use firstlight_compiler::{Add, Scale};
use firstlight_tflite::schema::{activation, add, mul, reducer, softmax};

use super::{Importer, Mismatch, shapes};

const EIGHT_BITS: [&str; 2] = ["int8", "uint8"];
/// A mean with more separate lines than this is quicker on the CPU than its jobs are to load.
const MAX_MEAN_LINES: u32 = 1024;

#[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
pub fn to_int8(value: f32) -> i8 {
    value as i8
}

impl Importer<'_> {
    /// Two inputs, and an output of the shape that they broadcast to.
    fn binary(&mut self) -> Result<[usize; 3]> {
        let (first, second) = (self.input(0)?, self.input(1)?);
        let [a, b] = [first, second].map(|tensor| &self.form(tensor).shape);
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
        Ok([input, self.output_of(to, &self.form(input).shape.clone())?])
    }

    /// Has the NPU look each value up. `entry` takes it less its zero point.
    fn table(&mut self, [input, output]: [usize; 2], entry: impl Fn(i32) -> i64) -> Result<()> {
        let (from, to) = (self.form(input), self.form(output));
        let mut table = Box::new([0; 256]);
        for (byte, result) in (0..=u8::MAX).zip(table.iter_mut()) {
            let value = if from.element == Element::Uint8 {
                byte.into()
            } else {
                i32::from(byte.cast_signed())
            };
            let [min, max] = if to.element == Element::Uint8 { [0, 255] } else { [-128, 127] };
            *result = entry(value - from.zero).clamp(min, max).to_le_bytes()[0];
        }
        self.push(Op::Lookup(table), &[input], output)
    }
}

pub fn add(it: &mut Importer<'_>) -> Result<()> {
    let [first, second, output] = it.binary()?;
    let [a, b, sum] = [first, second, output].map(|tensor| it.form(tensor).clone());
    let twice = 2.0 * f64::from(a.scale.max(b.scale));
    let scale = |form: &Form, factor| {
        let Multiplier { mantissa, exponent } = Multiplier::of(factor);
        ensure!(exponent <= 0, "the output's scale is too small for the inputs'");
        let (zero, exponent) = (form.zero.try_into()?, exponent.try_into()?);
        Ok(Scale { zero, multiplier: mantissa.unsigned_abs(), exponent })
    };
    let scales = [
        scale(&a, f64::from(a.scale) / twice)?,
        scale(&b, f64::from(b.scale) / twice)?,
        scale(&sum, twice / (f64::from(1 << 20) * f64::from(sum.scale)))?,
    ];
    let add = Add {
        count: sum.count(),
        scales,
        limits: it.limits(it.option(add::FUSED_ACTIVATION_FUNCTION, activation::NONE)?, output)?,
    };
    let mut inputs = [first, second];
    for (input, form) in inputs.iter_mut().zip([a, b]).filter(|(_, form)| form.count() < add.count)
    {
        let whole = it.temporary(Form { shape: sum.shape.clone(), ..form });
        it.push(Op::Broadcast, &[std::mem::replace(input, whole)], whole)?;
    }
    it.push(Op::Add(add), &inputs, output)
}

pub fn mul(it: &mut Importer<'_>) -> Result<()> {
    let [first, second, output] = it.binary()?;
    let factor = it.form(first).scale * it.form(second).scale / it.form(output).scale;
    let kernel = Kernel::Mul(
        Multiplier::of(factor.into()),
        it.limits(it.option(mul::FUSED_ACTIVATION_FUNCTION, activation::NONE)?, output)?,
    );
    it.push(Op::Cpu(kernel), &[first, second], output)
}

pub fn mean(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input(0)?;
    let shape = it.form(input).shape.clone();
    ensure!(it.sources[it.operand(1)?].kind == "int32", "a MEAN's axes have to be int32");
    let mut axes = 0_u32;
    for axis in it.integers(1)? {
        axes |= 1 << shapes::axis(axis, shape.len())?;
    }
    let is_summed = |axis: &usize| axes >> axis & 1 == 1;
    let keeps_axes = it.option::<u8>(reducer::KEEP_DIMS, 0)? != 0;
    let length = |axis| if is_summed(&axis) { keeps_axes.then_some(1) } else { Some(shape[axis]) };
    let output = it.output(&Vec::from_iter((0..shape.len()).filter_map(length)))?;

    let (from, to) = (it.form(input), it.form(output));
    let count = from.count() / to.count();
    ensure!(count < 1 << 23, "a mean of so many values overflows 32 bits");
    let Multiplier { mantissa, exponent } =
        Multiplier::of(f64::from(from.scale) / f64::from(to.scale));
    let bits = count.ilog2().cast_signed().min(31 + exponent);
    let mantissa = ((i64::from(mantissa) << bits) / i64::from(count)).try_into()?;
    let multiplier = Multiplier { mantissa, exponent: exponent - bits };

    let long = Vec::from_iter((0..shape.len()).filter(|axis| is_summed(axis) && shape[*axis] > 1));
    let (first, end) =
        long.first().zip(long.last()).map_or((0, 0), |(first, last)| (*first, last + 1));
    let lengths =
        [&shape[..first], &shape[first..end], &shape[end..]].map(|part| part.iter().product());
    let op = match lengths {
        [lines, middle, _] if middle == count && lines <= MAX_MEAN_LINES => {
            Op::Mean(lengths, multiplier)
        }
        _ => Op::Cpu(Kernel::Mean(axes, multiplier)),
    };
    it.push(op, &[input], output)
}

pub fn softmax(it: &mut Importer<'_>) -> Result<()> {
    let [input, output] = it.unary(&["int8"], &["int8"])?;
    let Form { scale, zero, .. } = *it.form(output);
    let is_usual = zero == -128 && (256.0 * scale - 1.0).abs() <= 0.001;
    ensure!(is_usual, "a softmax has to give the scale 1/256 and the zero point -128");
    let factor = f64::from(it.option(softmax::BETA, 0_f32)?)
        * f64::from(it.form(input).scale)
        * f64::from(1 << 26);
    ensure!(factor > 1.0, "a softmax's beta is too small for its input's scale");
    // The exponent may be 31, which is one more than `of` gives.
    let half = Multiplier::of(factor.min(i32::MAX.into()) / 2.0);
    let multiplier = Multiplier { exponent: half.exponent + 1, ..half };
    it.push(Op::Cpu(Kernel::Softmax(multiplier)), &[input], output)
}

pub fn function(it: &mut Importer<'_>, function: fn(f32) -> f32) -> Result<()> {
    let ends = it.unary(&["int8"], &["int8"])?;
    let [from, to] = ends.map(|tensor| it.form(tensor).clone());
    it.table(ends, |value| {
        let result = (function(from.scale * value as f32) * (1.0 / to.scale)).round();
        to_int8(result + to.zero as f32).into()
    })
}

/// An activation, by its code, as an operator of its own.
pub fn rectify(it: &mut Importer<'_>, activation: u8) -> Result<()> {
    let ends = it.unary(&["int8"], &["int8"])?;
    let [from, to] = ends.map(|tensor| it.form(tensor).clone());
    let multiplier = Multiplier::of((from.scale / to.scale).into());
    let [min, max] = it.limits(activation, ends[1])?.map(i64::from);
    it.table(ends, |value| (multiplier.twice(value.into()) + i64::from(to.zero)).clamp(min, max))
}

pub fn quantise(it: &mut Importer<'_>) -> Result<()> {
    let ends @ [input, output] = it.unary(&["int8", "uint8", "float32"], &EIGHT_BITS)?;
    let [from, to] = ends.map(|tensor| it.form(tensor).clone());
    if from.element == Element::Float32 {
        return it.push(Op::Cpu(Kernel::Quantise), &[input], output);
    }
    let multiplier = Multiplier::of(f64::from(from.scale) / f64::from(to.scale));
    it.table(ends, |value| multiplier.twice(value.into()) + i64::from(to.zero))
}

pub fn dequantise(it: &mut Importer<'_>) -> Result<()> {
    let [input, output] = it.unary(&EIGHT_BITS, &["float32"])?;
    it.push(Op::Cpu(Kernel::Dequantise), &[input], output)
}
