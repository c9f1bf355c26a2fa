//! SOFTMAX and LOG_SOFTMAX, along the last axis.

use alloc::vec::Vec;
use core::convert::identity;

use firstlight_tflite::schema::softmax;

use super::Output;
use super::functions::Lines;
use crate::call::{Call, Quantisation, clamped};
use crate::fixed_point::{self, Multiplier};
use crate::{Reason, Result, require};

/// Gives `shares` each row, as its elements' distances below the highest.
fn by_rows(call: &Call<'_>, shares: impl Fn(Vec<i64>) -> Vec<i64>) -> Output {
    let input = call.input(0)?;
    let all = Vec::from_iter(input.elements());
    let rows = all.chunks(input.shape.last().map_or(1, |&classes| classes.max(1)));
    let results = rows.flat_map(|row| {
        let highest = row.iter().max().unwrap_or(&0);
        shares(row.iter().map(|it| it - highest).collect())
    });
    call.result(input.shape, results)
}

/// What takes a distance below the highest element to Q5. One that Q5 cannot say counts for nothing.
fn powers(call: &Call<'_>, beta: f32, scale: f32) -> Result<impl Fn(i64) -> Option<i32>> {
    let factor = libm::ldexp(f64::from(beta) * f64::from(scale), 26);
    require(factor > 1.0, Reason::Unsupported)?;
    let multiplier = Multiplier::new(factor.min(i32::MAX.into()));
    Ok(move |below| {
        let raised = i32::try_from(multiplier.raise(call.wrapped(below))).ok()?;
        (raised >= -31 << 26).then(|| multiplier.lower(raised))
    })
}

/// The sum of a row's exponentials in Q12, which is at least 1.
fn total(terms: impl Iterator<Item = i32>) -> i32 {
    terms.map(|term| fixed_point::divide(term, 12)).fold(0, i32::saturating_add)
}

/// In 16ths, down from the highest value of the output's type.
pub(crate) fn log_softmax(call: &Call<'_>) -> Output {
    let ((input, from), range) = (call.quantised(0)?, call.target()?.range());
    require(input.width == 1, Reason::Type)?;
    let power = powers(call, 1.0, from.scale)?;
    by_rows(call, |row| {
        let log =
            fixed_point::log(total(row.iter().filter_map(|&it| power(it)).map(fixed_point::exp)));
        let steps = |it: i32| fixed_point::divide(it.saturating_sub(log), 22) + range.end();
        row.into_iter().map(|it| clamped(power(it).map_or(i32::MIN, steps), &range)).collect()
    })
}

/// From 8 bits, the shares fill the output's type from its lowest value up.
pub(crate) fn softmax(call: &Call<'_>) -> Output {
    let (input, range) = (call.input(0)?, call.target()?.range());
    let scale = Quantisation::of(input.tensor)?.scale;
    let beta = call.operator.option(softmax::BETA, 0_f32)?;
    let bits = match (input.width, call.output.kind) {
        (2, "int16") => return wide(call, scale * beta),
        (1, "int16") => 16,
        (1, kind) if kind == input.tensor.kind => 8,
        _ => return Err(Reason::Type),
    };
    let power = powers(call, beta, scale)?;
    let term = |below| power(below).map_or(0, fixed_point::exp);
    by_rows(call, |row| {
        let terms = Vec::from_iter(row.into_iter().map(term));
        let total = total(terms.iter().copied());
        let spare_bits = total.leading_zeros() - 1;
        let reciprocal = fixed_point::half_reciprocal(total << spare_bits);
        let steps = |term| match 42 - bits - spare_bits {
            // LiteRT aborts here, where every share is under half a step.
            32.. => 0,
            shift => fixed_point::divide(fixed_point::multiply(term, reciprocal), shift),
        };
        terms.into_iter().map(|term| clamped(steps(term) + range.start(), &range)).collect()
    })
}

/// From 16 bits to 32,768ths. `steepness` is beta times the input's scale.
fn wide(call: &Call<'_>, steepness: f32) -> Output {
    let halves = (2.0 / 65535.0, 0);
    // Unlike other tables, these are worked out in `f64`.
    let exp = Lines::new((10.0 / 65535.0, 32767), halves, identity, libm::exp);
    let reciprocal = Lines::new((1.0 / 65535.0, -32768), halves, identity, |x| 1.0 / (1.0 + x));
    require(steepness > 0.0, Reason::Unsupported)?;
    let multiplier = Multiplier::new(f64::from(steepness) / (10.0 / 65535.0));
    by_rows(call, |row| {
        let term = |below| i64::from(exp.at(call.scale(below, multiplier).saturating_add(32767)));
        let terms = Vec::from_iter(row.into_iter().map(term));
        let total = call.wrapped(terms.iter().sum()).max(2);
        let bits = total.ilog2();
        // The total is 2^bits times (1 + x).
        let one_plus_x = ((i64::from(total) << (30 - bits)) + (1 << 13)) >> 14;
        let factor = i64::from(reciprocal.at(call.wrapped(one_plus_x - (3 << 15))));
        terms
            .iter()
            .map(|term| ((term * factor + (1 << bits >> 1)) >> bits).clamp(0, 32767))
            .collect()
    })
}
