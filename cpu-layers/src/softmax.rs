//! Softmax in fixed point, as LiteRT's reference kernel computes it.

use firstlight_protocol::bundle::Multiplier;

use crate::fixed_point::{multiply_high, rounding_shift, saturate, scale_rounding_twice};

/// e to a power of at most 0 that has 26 bits of fraction. The result has 31.
fn exponential(power: i64) -> i64 {
    const QUARTER: i64 = 1 << 24;
    const THIRD: i64 = 715_827_883;
    const EXP_MINUS_EIGHTH: i64 = 1_895_147_668;
    /// The exponentials of -1/4, -1/2, -1 and so on.
    const EXP_OF_BITS: [i64; 7] =
        [1_672_461_947, 1_302_514_674, 790_015_084, 290_630_308, 39_332_535, 720_401, 242];
    if power == 0 {
        return i32::MAX.into();
    }
    // Taylor's series around -1/8 gives the last quarter, and a factor for each bit the rest.
    let last = power.rem_euclid(QUARTER) - QUARTER;
    let x = 32 * last + (1 << 28);
    let square = multiply_high(x, x);
    let higher = multiply_high(
        rounding_shift(multiply_high(square, square), 2) + multiply_high(square, x),
        THIRD,
    );
    let series =
        EXP_MINUS_EIGHTH + multiply_high(EXP_MINUS_EIGHTH, x + rounding_shift(higher + square, 1));
    let factors = (24..).zip(EXP_OF_BITS).filter(|(bit, _)| (last - power) >> bit & 1 == 1);
    factors.fold(series, |result, (_, factor)| multiply_high(result, factor))
}

/// The softmax of a row, with the scale 1/256 and the zero point -128. `step` is called for each
/// exponential.
pub(crate) fn softmax(multiplier: Multiplier, row: &[u8], results: &mut [u8], step: impl Fn()) {
    let values = row.iter().map(|byte| i64::from(byte.cast_signed()));
    let (highest, radius) = (values.clone().max().unwrap_or(0), (31 << 26) >> multiplier.exponent);
    let terms = values.inspect(|_| step()).map(|value| match highest - value > radius {
        true => 0,
        false => exponential(scale_rounding_twice(value - highest, multiplier)),
    });
    let total = saturate(terms.clone().map(|term| rounding_shift(term, 12)).sum());
    let zeros = total.leading_zeros() - 32;
    // Three of Newton's steps towards the reciprocal, from 48/17 - 32/17 of the half.
    let half = (total << zeros) >> 1;
    let estimate = (0..3).fold(1_515_870_810 + multiply_high(half, -1_010_580_540), |y, _| {
        y + saturate(4 * multiply_high(y, (1 << 29) - multiply_high(half, y)))
    });
    for (result, term) in results.iter_mut().zip(terms) {
        let share = rounding_shift(multiply_high(term, saturate(2 * estimate)), 35 - zeros);
        *result = (share - 128).min(127).to_le_bytes()[0];
    }
}
