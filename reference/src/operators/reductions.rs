//! Operators without weights whose every result comes from many elements: pools, MEAN and SOFTMAX.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_tflite::schema::{pool_2d, reducer, softmax};

use super::Output;
use super::window::{Slide, step, windows};
use crate::call::{Call, Value, clamped};
use crate::fixed_point::{self, Multiplier};
use crate::{Reason, require, shape};

/// It works on the elements as they are, whatever their scales. Padding does not count.
pub(crate) fn pool(call: &Call<'_>, is_average: bool) -> Output {
    let (input, _) = call.int8(0)?;
    let [batch, height, width, depth] = input.lengths()?;
    let taps = [step(call, pool_2d::FILTER_HEIGHT, 0)?, step(call, pool_2d::FILTER_WIDTH, 0)?];
    let slides = Slide::both(call, [height, width], taps, [1, 1])?;
    let limits = call.int8_output()?.activation(call.code(pool_2d::FUSED_ACTIVATION_FUNCTION)?)?;
    let mut bytes = Vec::new();
    for window in windows(batch, slides) {
        let pixels = Vec::from_iter(window.map(|(_, pixel)| &input.bytes[pixel * depth..]));
        let count = i64::try_from(pixels.len()).map_err(|_| Reason::Shape)?;
        for channel in 0..depth {
            let values = pixels.iter().map(|pixel| i64::from(pixel[channel].cast_signed()));
            let result = if is_average {
                let sum: i64 = values.sum();
                (sum + sum.signum() * (count / 2)).checked_div(count)
            } else {
                values.max()
            };
            bytes.push(clamped(call.wrapped(result.ok_or(Reason::Shape)?), &limits));
        }
    }
    Ok(Value::new([batch, slides[0].stops, slides[1].stops, depth], bytes))
}

pub(crate) fn mean(call: &Call<'_>) -> Output {
    let ((input, from), to) = (call.int8(0)?, call.int8_output()?);
    require(!input.bytes.is_empty(), Reason::Shape)?;
    let (rank, mut is_reduced) = (input.shape.len(), [false; shape::MAX_RANK]);
    for axis in call.input(1)?.integers()? {
        is_reduced[shape::place(axis, rank)?] = true;
    }
    let kept = Vec::from_iter((0..rank).map(|at| if is_reduced[at] { 1 } else { input.shape[at] }));
    let mut sums = vec![0; shape::count(&kept)];
    for (&byte, at) in input.bytes.iter().zip(shape::offsets(input.shape, shape::strides(&kept))) {
        sums[at] += i64::from(from.centred(byte));
    }

    // The division by the count is folded into the multiplier, which is first raised to keep its bits.
    let count = i64::try_from(input.bytes.len() / sums.len()).map_err(|_| Reason::Shape)?;
    let whole = Multiplier::new(f64::from(from.scale) / f64::from(to.scale));
    let bits = count.ilog2().cast_signed().min(31 + whole.exponent);
    let multiplier = Multiplier {
        fraction: call.wrapped((i64::from(whole.fraction) << bits) / count),
        exponent: whole.exponent - bits,
    };
    let element = |sum| call.element(call.scale(sum, multiplier), to.zero, &to.range());
    let keeps_axes = call.code(reducer::KEEP_DIMS)? != 0;
    let shape = (0..rank).filter(|&axis| keeps_axes || !is_reduced[axis]).map(|axis| kept[axis]);
    Ok(Value::new(Vec::from_iter(shape), sums.into_iter().map(element)))
}

/// Along the last axis, with results in 256ths from -128.
pub(crate) fn softmax(call: &Call<'_>) -> Output {
    let ((input, from), to) = (call.int8(0)?, call.int8_output()?);
    require(to.zero == -128 && (to.scale * 256.0 - 1.0).abs() <= 0.001, Reason::Type)?;
    // It takes a difference of two elements to Q5.
    let beta = f64::from(call.operator.option(softmax::BETA, 0_f32)?);
    let factor = libm::ldexp(beta * f64::from(from.scale), 26);
    require(factor > 1.0, Reason::Unsupported)?;
    let multiplier = Multiplier::new(factor.min(i32::MAX.into()));
    // An element that is so far below the highest that Q5 cannot say it counts for nothing.
    let term = |below: i16| match i32::try_from(multiplier.raise(below.into())) {
        Ok(raised) if raised >= -31 << 26 => fixed_point::exp(multiplier.lower(raised)),
        _ => 0,
    };

    let mut bytes = Vec::new();
    for row in input.bytes.chunks(input.shape.last().map_or(1, |&classes| classes.max(1))) {
        let values = row.iter().map(|&byte| from.centred(byte));
        let highest = values.clone().max().unwrap_or(0);
        let terms = Vec::from_iter(values.map(|value| term(value - highest)));
        // In Q12, and at least 1.
        let total: i64 = terms.iter().map(|&term| i64::from(fixed_point::divide(term, 12))).sum();
        let Ok(total @ ..0x1000_0000) = i32::try_from(total) else {
            // LiteRT aborts from 512 on, where every share is under half a step.
            bytes.extend(row.iter().map(|_| i8::MIN.cast_unsigned()));
            continue;
        };
        let spare_bits = total.leading_zeros() - 1;
        let reciprocal = fixed_point::half_reciprocal(total << spare_bits);
        bytes.extend(terms.into_iter().map(|term| {
            let steps =
                fixed_point::divide(fixed_point::multiply(term, reciprocal), 34 - spare_bits);
            clamped(steps + to.zero, &to.range())
        }));
    }
    Ok(Value::new(input.shape, bytes))
}
