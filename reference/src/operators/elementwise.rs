//! Quantised operators whose every result comes from one element of each input.

use core::ops::RangeInclusive;

use firstlight_tflite::schema::{activation, add, leaky_relu, mul};

use super::Output;
use crate::call::{Call, Operand, Quantisation};
use crate::fixed_point::{self, Multiplier};
use crate::{Reason, Result, require, shape};

/// The second input. It has the output's type, but for the INT8 slopes of an INT16 PRELU.
fn second<'a>(call: &Call<'a>) -> Result<Operand<'a>> {
    let kind = match (&*call.operator.name, call.output.kind) {
        ("PRELU", "int16") => "int8",
        (_, kind) => kind,
    };
    call.input(1).and_then(|it| require(it.tensor.kind == kind, Reason::Type).map(|()| it))
}

/// Broadcasts the two inputs, and gives `combine` each pair of their elements.
pub(super) fn pairs(call: &Call<'_>, mut combine: impl FnMut(i64, i64) -> i64) -> Output {
    let (a, b) = (call.input(0)?, second(call)?);
    require(a.tensor.kind == call.output.kind, Reason::Type)?;
    let shape = shape::broadcast(a.shape, b.shape)?;
    let places = shape::sources(&shape, a.shape).zip(shape::sources(&shape, b.shape));
    call.result(&shape[..], places.map(|(in_a, in_b)| combine(a.at(in_a), b.at(in_b))))
}

/// The same, where `combine` takes the elements less their zero points, and scales its result.
fn binary(call: &Call<'_>, activation: u8, combine: impl Fn(i64, i64) -> i32) -> Output {
    let [zero_a, zero_b] =
        [call.quantised(0)?.1.zero, Quantisation::of(second(call)?.tensor)?.zero].map(i64::from);
    let (zero, limits) = (call.target()?.zero, call.target()?.activation(activation)?);
    pairs(call, |a, b| call.element(combine(a - zero_a, b - zero_b), zero, &limits))
}

/// Of the two inputs and the output.
fn scales(call: &Call<'_>) -> Result<[f64; 3]> {
    Ok([call.quantised(0)?.1, Quantisation::of(second(call)?.tensor)?, call.target()?]
        .map(|it| it.scale.into()))
}

/// Adds the second input with this `sign`.
pub(crate) fn add(call: &Call<'_>, sign: i64) -> Output {
    let (scales, activation) = (scales(call)?, call.code(add::FUSED_ACTIVATION_FUNCTION)?);
    let is_wide = call.output.kind == "int16";
    // Without a table of options, this is off.
    let may_shift =
        call.operator.option(add::POT_SCALE_INT16, u8::from(call.operator.has_options()))? != 0;
    if let [Some(a), Some(b), Some(sum)] = scales.map(fixed_point::power_of_two)
        && is_wide
        && may_shift
    {
        require(a.max(b) == sum && sum - a.min(b) < 18, Reason::Type)?;
        let shifted = |x, by: i32| fixed_point::divide(call.wrapped(x), by.unsigned_abs());
        return binary(call, activation, |x, y| {
            shifted(x, sum - a) + call.wrapped(sign) * shifted(y, sum - b)
        });
    }
    // Both terms are raised by this many bits, so that scaling them loses little.
    let headroom = if is_wide { 15 } else { 20 };
    let [a, b, sum] = scales;
    let common = 2.0 * a.max(b);
    let [for_a, for_b, for_sum] =
        [a / common, b / common, common / libm::ldexp(sum, headroom)].map(Multiplier::new);
    binary(call, activation, |a, b| {
        let (a, b) = (call.scale(a << headroom, for_a), call.scale(b << headroom, for_b));
        call.scale(i64::from(a) + sign * i64::from(b), for_sum)
    })
}

pub(crate) fn squared_difference(call: &Call<'_>) -> Output {
    let [a, b, square] = scales(call)?;
    let common = 2.0 * a.max(b);
    let [for_a, for_b, for_square] =
        [a / common, b / common, common * common / (16384.0 * square)].map(Multiplier::new);
    binary(call, activation::NONE, |a, b| {
        let difference = call.scale(128 * a, for_a) - call.scale(128 * b, for_b);
        call.scale(i64::from(difference).pow(2), for_square)
    })
}

pub(crate) fn mul(call: &Call<'_>) -> Output {
    let [a, b, product] = scales(call)?;
    let multiplier = Multiplier::new(a * b / product);
    binary(call, call.code(mul::FUSED_ACTIVATION_FUNCTION)?, |a, b| call.scale(a * b, multiplier))
}

pub(crate) fn prelu(call: &Call<'_>) -> Output {
    let [x, slope, y] = scales(call)?;
    let [above, below] = [x / y, x * slope / y].map(Multiplier::new);
    binary(call, activation::NONE, |x, slope| match x {
        0.. => call.scale(x, above),
        _ => call.scale(x * slope, below),
    })
}

/// MAXIMUM and MINIMUM take the elements as they are, whatever their scales.
pub(crate) fn choose(call: &Call<'_>, choice: fn(i64, i64) -> i64) -> Output {
    pairs(call, choice)
}

/// Gives `function` each element less its zero point, and adds the output's to the result.
pub(super) fn unary(
    call: &Call<'_>,
    limits: &RangeInclusive<i32>,
    function: impl Fn(i64) -> i32,
) -> Output {
    let input = call.input(0)?;
    let (from, to) = (i64::from(Quantisation::of(input.tensor)?.zero), call.target()?.zero);
    call.result(input.shape, input.elements().map(|x| call.element(function(x - from), to, limits)))
}

/// The multiplier from the input's scale to the output's.
fn ratio(call: &Call<'_>) -> Result<Multiplier> {
    Ok(Multiplier::new(f64::from(call.quantised(0)?.1.scale) / f64::from(call.target()?.scale)))
}

/// Holds the real values between two limits.
pub(crate) fn rectify(call: &Call<'_>, low: f32, high: f32) -> Output {
    let (to, ratio) = (call.target()?, ratio(call)?);
    unary(call, &(to.nearest(low)..=to.nearest(high)), |x| call.scale(x, ratio))
}

pub(crate) fn magnitude(call: &Call<'_>) -> Output {
    let ratio = ratio(call)?;
    unary(call, &call.target()?.range(), |x| call.scale(x.abs(), ratio))
}

/// It ignores the scales and zero points, and wraps around.
pub(crate) fn negate(call: &Call<'_>) -> Output {
    let input = call.input(0)?;
    require(input.tensor.kind == call.output.kind, Reason::Type)?;
    call.result(input.shape, input.elements().map(i64::wrapping_neg))
}

pub(crate) fn leaky(call: &Call<'_>) -> Output {
    let (to, above) = (call.target()?, ratio(call)?);
    let alpha = call.operator.option(leaky_relu::ALPHA, 0_f32)?;
    let [from, slope] = [call.quantised(0)?.1.scale, alpha.abs()].map(f64::from);
    let below = Multiplier::new(from * slope / f64::from(to.scale));
    unary(call, &to.range(), |x| match x {
        0.. => call.scale(x, above),
        _ if alpha < 0.0 => call.scale(x, below).wrapping_neg(),
        _ => call.scale(x, below),
    })
}

/// The float with these bits.
pub(super) fn float(bits: i64) -> f32 {
    f32::from_le_bytes(bits.to_le_bytes().as_chunks().0[0])
}

/// A float of 2^31 times the scale or more saturates. LiteRT leaves that to the host's processor.
pub(crate) fn quantise(call: &Call<'_>) -> Output {
    let (input, to) = (call.input(0)?, call.target()?);
    if input.tensor.kind == "float32" {
        return call.result(input.shape, input.elements().map(|x| to.nearest(float(x)).into()));
    }
    let factor = f64::from(Quantisation::of(input.tensor)?.scale) / f64::from(to.scale);
    unary(call, &to.range(), |x| call.scale(x, Multiplier::new(factor)))
}

pub(crate) fn dequantise(call: &Call<'_>) -> Output {
    let input = call.input(0)?;
    let from = Quantisation::of(input.tensor)?;
    require(call.output.kind == "float32" && input.width <= 2, Reason::Type)?;
    // LiteRT's product in `f64` is exact, so it too rounds once.
    let reals = input.elements().map(|x| from.scale * (x - i64::from(from.zero)) as f32);
    call.result(input.shape, reals.map(|real| real.to_bits().into()))
}
