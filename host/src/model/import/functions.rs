//! Functions of one quantised number. Nearly all become tables. Real functions are computed in `f32`,
//! as LiteRT does.

use std::f32::consts::FRAC_1_SQRT_2;

use anyhow::{Result, ensure};
use firstlight_compiler::graph::Op;
use firstlight_cpu_layers::Input;
use firstlight_cpu_layers::fixed_point::{
    interpolate, multiply_high_16, quantise_multiplier, reciprocal_root, rounding_shift,
    saturate_16, scale_rounding_twice,
};
use firstlight_protocol::bundle::{CpuOp, ElementType, Multiplier, TensorType};
use firstlight_tflite::SIGMOID_TABLE;
use firstlight_tflite::schema::{gelu, leaky_relu};

use super::importer::{EIGHT_BITS, Importer, Kinds, QUANTISED, UNLIMITED};
use super::nodes::evaluate;
use super::plain;

#[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
pub(super) fn rounded(value: f32) -> i64 {
    (value.round() as i32).into()
}

/// The exponent of a scale that LiteRT takes for a power of two.
pub(super) fn power_of_two(scale: impl Into<f64>) -> Option<i32> {
    let power = scale.into().log2();
    (-150..128).find(|&whole| (power - f64::from(whole)).abs() < 1e-3)
}

/// The 513 points between which LiteRT interpolates a function of INT16. Each is moved by half of
/// the error in the middle of the line after it. `from` and `to` are scales and zero points.
///
/// `keep` gives what the type that LiteRT computes them in keeps of each intermediate result.
pub(super) fn points(
    from: (f32, f64),
    to: (f32, f64),
    keep: fn(f64) -> f64,
    function: impl Fn(f64) -> f64,
) -> Vec<i64> {
    let [[first, last], [low, high]] = [from, to]
        .map(|(scale, zero)| [-32768.0, 32767.0].map(|end| keep(f64::from(scale) * (end - zero))));
    let step = keep(last - first) / 512.0;
    let value = |x: f64| keep(function(keep(x)) * keep(65536.0 / keep(high - low)));
    let point = |index: u16| {
        let [here, next] = [index, index + 1].map(|it| keep(first + keep(f64::from(it) * step)));
        let middle = (keep(value(next) + value(here).round()) / 2.0).round();
        value(here).round() - (keep(middle - value(here + step / 2.0).round()) / 2.0).round()
    };
    let all = (0..512).map(point).chain([value(last).round()]);
    all.map(|it| saturate_16(rounded(single(it)))).collect()
}

#[expect(clippy::cast_possible_truncation, reason = "LiteRT rounds here too")]
fn single(value: f64) -> f32 {
    value as f32
}

/// The input and the output of such a function.
struct Unary {
    input: usize,
    output: usize,
    from: TensorType,
    to: TensorType,
}

impl Importer<'_> {
    /// A table takes either kind of `uint8`, so these are never twins.
    fn conversion(&mut self, from: Kinds<'_>, to: Kinds<'_>) -> Result<Unary> {
        let input = self.check_quantised(self.check(self.operand(0)?, from)?)?;
        let output = self.output_as_stored(0, to, &self.shape(input))?;
        self.check_quantised(output)?;
        Ok(Unary { input, output, from: self.ty(input).clone(), to: self.ty(output).clone() })
    }

    /// The same, where both have one type.
    fn unary(&mut self, kinds: Kinds<'_>) -> Result<Unary> {
        self.conversion(kinds, &[self.kind(0)?])
    }

    /// Looks each element up. `entry` takes and gives values less their zero points.
    fn table(
        &mut self,
        Unary { input, output, from, to }: &Unary,
        entry: impl Fn(i64) -> i64,
    ) -> Result<()> {
        let ([min, max], width) = (to.element.range(), from.element.bytes());
        let entries = (0..1_u32 << (8 * width)).map(|bits| {
            let value = from.element.integer(&bits.to_le_bytes(), 0) - i64::from(from.zero_point);
            (entry(value) + i64::from(to.zero_point)).clamp(min, max)
        });
        if width == 1 {
            return self.look_up(*input, entries.map(|it| it.to_le_bytes()[0]).collect(), *output);
        }
        let table = self.constant(to.element, &Vec::from_iter(entries), 1)?;
        self.push(Op::Cpu(CpuOp::Table), &[*input, table], *output)
    }

    fn real(
        &mut self,
        unary @ Unary { from, to, .. }: &Unary,
        function: impl Fn(f32) -> f32,
    ) -> Result<()> {
        if from.element != ElementType::Int16 {
            return self
                .table(unary, |x| rounded(function(from.scale * x as f32) * (1.0 / to.scale)));
        }
        let points = points(
            (from.scale, 0.0),
            (to.scale, 0.0),
            |x| single(x).into(),
            |x| function(single(x)).into(),
        );
        self.table(unary, |x| interpolate(|index| points[index], x))
    }

    /// Scales by one factor from the zero point up, and by another below it.
    fn rescale(&mut self, unary: &Unary, factors: [f64; 2], reals: [f32; 2]) -> Result<()> {
        let [above, below] = factors.map(|factor| {
            let Multiplier { mantissa, exponent } = quantise_multiplier(factor.abs());
            Multiplier { mantissa: if factor < 0.0 { -mantissa } else { mantissa }, exponent }
        });
        let op =
            Op::Cpu(CpuOp::Rescale { above, below, limits: self.nearest(reals, unary.output) });
        if unary.from.element.bytes() + unary.to.element.bytes() > 2 {
            return self.push(op, &[unary.input], unary.output);
        }
        let [from, to] = [&unary.from, &unary.to].map(|ty| TensorType { shape: vec![256], ..*ty });
        let table =
            evaluate(&op, &[Input { ty: &from, bytes: &Vec::from_iter(0..=u8::MAX) }], &to)?;
        self.look_up(unary.input, table, unary.output)
    }
}

impl Unary {
    fn ratio(&self) -> f64 {
        f64::from(self.from.scale) / f64::from(self.to.scale)
    }
}

/// Holds the real values between two limits.
pub(super) fn rectify(it: &mut Importer<'_>, reals: [f32; 2]) -> Result<()> {
    let unary = it.unary(QUANTISED)?;
    it.rescale(&unary, [unary.ratio(); 2], reals)
}

pub(super) fn leaky(it: &mut Importer<'_>) -> Result<()> {
    let (unary, alpha) = (it.unary(QUANTISED)?, it.option(leaky_relu::ALPHA, 0_f32)?);
    ensure!(alpha.is_finite(), "its alpha is no number");
    let below = f64::from(unary.from.scale) * f64::from(alpha) / f64::from(unary.to.scale);
    it.rescale(&unary, [unary.ratio(), below], UNLIMITED)
}

pub(super) fn magnitude(it: &mut Importer<'_>) -> Result<()> {
    if it.is_plain()? {
        return plain::arithmetic(it);
    }
    let unary = it.unary(&["int8", "int16"])?;
    let multiplier = quantise_multiplier(unary.ratio());
    it.table(&unary, |x| scale_rounding_twice(x.abs(), multiplier))
}

pub(super) fn quantise(it: &mut Importer<'_>) -> Result<()> {
    let unary = it.conversion(
        &["int8", "uint8", "int16", "int32", "float32"],
        &["int8", "uint8", "int16", "int32"],
    )?;
    if unary.from.element == ElementType::Float32 {
        return it.push(Op::Cpu(CpuOp::Quantise), &[unary.input], unary.output);
    }
    it.rescale(&unary, [unary.ratio(); 2], UNLIMITED)
}

pub(super) fn dequantise(it: &mut Importer<'_>) -> Result<()> {
    let Unary { input, output, .. } = it.conversion(QUANTISED, &["float32"])?;
    it.push(Op::Cpu(CpuOp::Dequantise), &[input], output)
}

pub(super) fn real(it: &mut Importer<'_>, function: fn(f32) -> f32) -> Result<()> {
    let unary = it.unary(QUANTISED)?;
    it.real(&unary, function)
}

pub(super) fn elu(it: &mut Importer<'_>) -> Result<()> {
    let unary = it.unary(&["int8"])?;
    it.real(&unary, |x| if x < 0.0 { x.exp_m1() } else { x })
}

pub(super) fn logarithm(it: &mut Importer<'_>) -> Result<()> {
    let unary = it.unary(&["int8", "int16"])?;
    let lowest =
        unary.to.scale * (unary.to.element.range()[0] - i64::from(unary.to.zero_point)) as f32;
    it.real(&unary, |x| if x > 0.0 { x.ln() } else { lowest })
}

pub(super) fn gelu(it: &mut Importer<'_>) -> Result<()> {
    const ROOT_OF_TWO_OVER_PI: f32 = 0.797_884_6;
    match it.flag(gelu::APPROXIMATE)? {
        true => real(it, |x| {
            0.5 * x * (1.0 + (ROOT_OF_TWO_OVER_PI * (x + 0.044715 * x * x * x)).tanh())
        }),
        false => real(it, |x| 0.5 * x * libm::erfcf(-FRAC_1_SQRT_2 * x)),
    }
}

/// LOGISTIC or TANH.
pub(super) fn sigmoid(it: &mut Importer<'_>, is_tanh: bool) -> Result<()> {
    let unary = it.unary(QUANTISED)?;
    if unary.from.element != ElementType::Int16 {
        return it.real(&unary, |x| if is_tanh { x.tanh() } else { 1.0 / (1.0 + (-x).exp()) });
    }
    ensure!(power_of_two(unary.to.scale) == Some(-15), "its output has to have the scale 1/32768");
    // The table's entries are 512 apart, in units of 1/12288, or 256 apart for tanh.
    let in_units = f64::from(unary.from.scale) * 12288.0;
    let shift = (0..31).find(|&bits| in_units * 2_f64.powi(bits) > 16383.5).unwrap_or(31);
    #[expect(clippy::cast_possible_truncation, reason = "LiteRT drops the fraction too")]
    let (factor, shift) = match power_of_two(unary.from.scale) {
        Some(power @ (-12 | -11)) if is_tanh || power == -12 => (3 << (power + 12), 0),
        _ => (i64::from((in_units * 2_f64.powi(shift)) as i32), shift),
    };
    let bits = if is_tanh { 8 } else { 9 };
    it.table(&unary, |x| {
        let x = (x * factor + (1 << shift >> 1)) >> shift;
        let (index, part) =
            (usize::try_from(x.abs() >> bits).unwrap_or(255), x.abs() % (1 << bits));
        let entry = |index: usize| i64::from(SIGMOID_TABLE[index]);
        let share = match index {
            ..255 => (entry(index) << bits) + part * (entry(index + 1) - entry(index)),
            _ => (65535 - i64::from(!is_tanh)) << bits,
        };
        // As a distance from a half, which the function is symmetric about.
        let excess =
            if x < 0 { (1 << (15 + bits)) - share - 1 } else { share - (1 << (15 + bits)) };
        if is_tanh { (excess + 128) >> 8 } else { (excess + (1 << 24) + 512) >> 10 }
    })
}

/// A negative input gets the highest result here. The reference run refuses it, as LiteRT does.
pub(super) fn reciprocal_square_root(it: &mut Importer<'_>) -> Result<()> {
    if it.is_plain()? {
        return plain::arithmetic(it);
    }
    let unary @ Unary { from, to, .. } = &it.unary(&["int8", "int16"])?;
    if from.element == ElementType::Int16 {
        return it.real(unary, |x| if x > 0.0 { 1.0 / x.sqrt() } else { 32767.0 * to.scale });
    }
    let shifted = |it: Multiplier, by: i32| Multiplier { exponent: it.exponent + by, ..it };
    let outer = shifted(
        quantise_multiplier(1.0 / (f64::from(from.scale).sqrt() * f64::from(to.scale))),
        -20,
    );
    ensure!(outer.exponent >= -31, "the output's scale is too large for the input's");
    it.table(unary, |x| match x {
        1.. => {
            scale_rounding_twice(scale_rounding_twice(1, shifted(reciprocal_root(x), 20)), outer)
        }
        _ => 255,
    })
}

/// LiteRT drops the fraction. A negative input gets 0 here, and the reference run refuses it.
pub(super) fn square_root(it: &mut Importer<'_>) -> Result<()> {
    if it.is_plain()? {
        return plain::arithmetic(it);
    }
    let unary @ Unary { from, to, .. } = &it.unary(&["int8", "int16"])?;
    it.table(unary, |x| rounded(((from.scale * x as f32).sqrt() / to.scale).trunc()))
}

/// LiteRT negates the stored numbers, whatever their scales and zero points. The lowest stays.
pub(super) fn negate(it: &mut Importer<'_>) -> Result<()> {
    if it.is_plain()? {
        return plain::arithmetic(it);
    }
    let unary @ Unary { from, to, .. } = &it.unary(&["int8", "int16"])?;
    it.table(unary, |x| {
        let (stored, [lowest, _]) = (x + i64::from(from.zero_point), from.element.range());
        (if stored == lowest { stored } else { -stored }) - i64::from(to.zero_point)
    })
}

/// In LiteRT's 16-bit arithmetic, on the input times 128.
pub(super) fn hard_swish(it: &mut Importer<'_>) -> Result<()> {
    let unary = it.unary(EIGHT_BITS)?;
    let step = unary.from.scale / 128.0;
    let [output, gate] =
        [step / unary.to.scale, step / (3.0 / 32768.0)].map(|it| quantise_multiplier(it.into()));
    ensure!(
        output.exponent <= 0 && gate.exponent < 30,
        "the output's scale is too small for the input's"
    );
    let times = |value, by: Multiplier| {
        multiply_high_16(value, (by.mantissa.saturating_add(1 << 15) >> 16).into())
    };
    it.table(&unary, |x| {
        // x / 3, from -1 to 1.
        let third = match gate.exponent {
            raise @ 1.. => saturate_16(2 * times(saturate_16(x << (6 + raise)), gate)),
            lower => rounding_shift(times(128 * x, gate), lower.unsigned_abs()),
        };
        let product = ((third + 32768) >> 1) * times(128 * x, output) / 32768;
        rounding_shift(product, output.exponent.unsigned_abs())
    })
}
