//! Operators whose every result comes from one element of each input. Where LiteRT works a factor
//! out in `f32`, so do these.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

use firstlight_tflite::schema::{add, mul};

use super::Output;
use crate::call::{Call, Quantisation, Value, clamped};
use crate::fixed_point::Multiplier;
use crate::{Reason, require, shape};

/// Broadcasts two inputs. `combine` takes their elements less the zero points, and scales its result.
/// `activation` is that option's number.
fn binary(call: &Call<'_>, activation: u16, combine: impl Fn(i64, i64) -> i32) -> Output {
    let ((a, from_a), (b, from_b), to) = (call.int8(0)?, call.int8(1)?, call.int8_output()?);
    let rank = a.shape.len().max(b.shape.len());
    let [shape_a, shape_b] = [a, b].map(|it| [&vec![1; rank - it.shape.len()], it.shape].concat());
    let lengths = shape_a.iter().zip(&shape_b);
    require(lengths.clone().all(|(&a, &b)| a == b || a == 1 || b == 1), Reason::Shape)?;
    let shape = shape::checked(lengths.map(|(&a, &b)| if a == 1 { b } else { a }))?;
    let limits = to.activation(call.code(activation)?)?;
    let [in_a, in_b] = [shape_a, shape_b].map(|own| shape::offsets(&shape, shape::strides(&own)));
    let bytes = Vec::from_iter(in_a.zip(in_b).map(|(at_a, at_b)| {
        let (a, b) = (from_a.centred(a.bytes[at_a]), from_b.centred(b.bytes[at_b]));
        call.element(combine(a.into(), b.into()), to.zero, &limits)
    }));
    Ok(Value::new(&shape[..], bytes))
}

pub(crate) fn add(call: &Call<'_>) -> Output {
    /// Both terms are raised by this many bits, so that scaling them loses little.
    const HEADROOM: i32 = 20;
    let [a, b, sum] =
        [call.int8(0)?.1, call.int8(1)?.1, call.int8_output()?].map(|it| f64::from(it.scale));
    let common = 2.0 * a.max(b);
    let [for_a, for_b, for_sum] =
        [a / common, b / common, common / libm::ldexp(sum, HEADROOM)].map(Multiplier::new);
    binary(call, add::FUSED_ACTIVATION_FUNCTION, |a, b| {
        let (a, b) = (call.scale(a << HEADROOM, for_a), call.scale(b << HEADROOM, for_b));
        call.scale(i64::from(a) + i64::from(b), for_sum)
    })
}

pub(crate) fn mul(call: &Call<'_>) -> Output {
    let factor = call.int8(0)?.1.scale * call.int8(1)?.1.scale / call.int8_output()?.scale;
    let multiplier = Multiplier::new(factor.into());
    binary(call, mul::FUSED_ACTIVATION_FUNCTION, |a, b| call.scale(a * b, multiplier))
}

/// Takes 8-bit elements to another scale and zero point.
fn requantise(call: &Call<'_>, factor: f64, limits: &RangeInclusive<i32>) -> Output {
    let (input, multiplier) = (call.input(0)?, Multiplier::new(factor));
    let (from, to) = (Quantisation::of(input.tensor)?, Quantisation::of(call.output)?);
    let scaled = input.bytes.iter().map(|&byte| call.scale(from.centred(byte).into(), multiplier));
    Ok(Value::new(input.shape, scaled.map(|scaled| call.element(scaled, to.zero, limits))))
}

/// The activation with this code, as an operator of its own.
pub(crate) fn rectify(call: &Call<'_>, activation: u8) -> Output {
    let (from, to) = (call.int8(0)?.1, call.int8_output()?);
    requantise(call, (from.scale / to.scale).into(), &to.activation(activation)?)
}

/// A float of 2^31 times the scale or more saturates. LiteRT leaves that to the host's processor.
pub(crate) fn quantise(call: &Call<'_>) -> Output {
    let (input, to) = (call.input(0)?, Quantisation::of(call.output)?);
    if input.tensor.kind != "float32" {
        let factor = f64::from(Quantisation::of(input.tensor)?.scale) / f64::from(to.scale);
        return requantise(call, factor, &to.range());
    }
    let reals = input.bytes.as_chunks().0.iter().map(|word| f32::from_le_bytes(*word));
    Ok(Value::new(input.shape, reals.map(|real| clamped(to.nearest(real), &to.range()))))
}

pub(crate) fn dequantise(call: &Call<'_>) -> Output {
    let input = call.input(0)?;
    let from = Quantisation::of(input.tensor)?;
    require(call.output.kind == "float32", Reason::Type)?;
    // LiteRT's product in `f64` is exact, so it too rounds once.
    let reals = input.bytes.iter().map(|&byte| from.scale * f32::from(from.centred(byte)));
    Ok(Value::new(input.shape, reals.flat_map(f32::to_le_bytes)))
}

/// A function of real numbers.
pub(crate) fn function(call: &Call<'_>, function: impl Fn(f32) -> f32) -> Output {
    let ((input, from), to) = (call.int8(0)?, call.int8_output()?);
    let steps_in_one = 1.0 / to.scale;
    let element = |&byte: &u8| {
        let real = function(from.scale * f32::from(from.centred(byte)));
        #[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
        let steps = libm::roundf(real * steps_in_one) as i32;
        clamped(steps.saturating_add(to.zero), &to.range())
    };
    Ok(Value::new(input.shape, input.bytes.iter().map(element)))
}
