//! The logistic function and tanh on INT16, as an LSTM has them. Results have 15 bits of fraction.

use crate::fixed_point::{multiply_high_16 as multiply, rounding_shift, saturate_16};

const ONE: i64 = i16::MAX as i64;

/// 2 / (1 + e^-x) with 13 bits of fraction, for a positive x with this many.
fn doubled_logistic(x: i64, fraction_bits: u32) -> i64 {
    const THIRD: i64 = 10923;
    const EXP_MINUS_EIGHTH: i64 = 28918;
    /// The exponentials of -1/4, -1/2, -1 and so on.
    const EXP_OF_BITS: [i64; 8] = [25520, 19875, 12055, 4435, 600, 11, 0, 0];
    let quarter = 1 << (fraction_bits - 2);
    // Taylor's series around -1/8 gives the last quarter, and a factor for each bit the rest.
    let last = (-x).rem_euclid(quarter) - quarter;
    let u = (last << (15 - fraction_bits)) + (1 << 12);
    let square = multiply(u, u);
    let higher = multiply(rounding_shift(multiply(square, square), 2) + multiply(square, u), THIRD);
    let series =
        EXP_MINUS_EIGHTH + multiply(EXP_MINUS_EIGHTH, u + rounding_shift(higher + square, 1));
    let factors =
        (fraction_bits - 2..).zip(EXP_OF_BITS).filter(|(bit, _)| (last + x) >> bit & 1 == 1);
    let exponential = factors.fold(saturate_16(series), |it, (_, factor)| multiply(it, factor));
    // Three of Newton's steps towards the reciprocal, from 48/17 - 32/17 of the half.
    let half = rounding_shift(exponential + ONE, 1);
    (0..3).fold(23130 + multiply(half, -15420), |y, _| {
        y + saturate_16(4 * multiply(y, (1 << 13) - multiply(half, y)))
    })
}

/// Of a number with 12 bits of fraction.
pub(crate) fn logistic(x: i64) -> i64 {
    match x {
        0 => 1 << 14,
        1.. => saturate_16(2 * doubled_logistic(x, 12)),
        _ => ONE - logistic(-x),
    }
}

pub(crate) fn tanh(x: i64, fraction_bits: u32) -> i64 {
    match x {
        0 => 0,
        1.. => saturate_16(4 * (doubled_logistic(x, fraction_bits - 1) - (1 << 13))),
        _ => -tanh(-x, fraction_bits),
    }
}
