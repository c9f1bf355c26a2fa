//! Softmax in fixed point, as LiteRT's reference kernel computes it.

use firstlight_protocol::bundle::Multiplier;

use crate::fixed_point::{
    interpolate, multiply_high, rounding_shift, saturate, saturate_16, scale_rounding_twice,
};
use crate::{Input, Output};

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

/// The shares fill the output's type from its lowest value up.
pub(crate) fn of_bytes(multiplier: Multiplier, input: Input<'_>, mut to: Output<'_>) {
    let (radius, bits, [min, max]) =
        ((31 << 26) >> multiplier.exponent, 8 * to.ty.element.bytes(), to.limits);
    for (number, row) in input.bytes.chunks(input.row()).enumerate() {
        let values = row.iter().map(|byte| i64::from(byte.cast_signed()));
        let highest = values.clone().max().unwrap_or(0);
        let terms = values.map(|value| match highest - value > radius {
            true => 0,
            false => exponential(scale_rounding_twice(value - highest, multiplier)),
        });
        let total = terms.clone().inspect(|_| to.pace.advance(1));
        let total = saturate(total.map(|term| rounding_shift(term, 12)).sum());
        let zeros = total.leading_zeros() - 32;
        // Three of Newton's steps towards the reciprocal, from 48/17 - 32/17 of the half.
        let half = (total << zeros) >> 1;
        let estimate = (0..3).fold(1_515_870_810 + multiply_high(half, -1_010_580_540), |y, _| {
            y + saturate(4 * multiply_high(y, (1 << 29) - multiply_high(half, y)))
        });
        for (index, term) in (number * row.len()..).zip(terms) {
            let share = multiply_high(term, saturate(2 * estimate));
            to.put(index, (rounding_shift(share, 43 - bits - zeros) + min).min(max));
        }
    }
}

/// From INT16 to 32,768ths.
pub(crate) fn of_words(multiplier: Multiplier, inputs: &[Input<'_>], mut to: Output<'_>) {
    let &[input, exponentials, reciprocals] = inputs else { return };
    for first in (0..input.count()).step_by(input.row()) {
        let row = first..first + input.row();
        let highest = row.clone().map(|index| input.at(index)).max().unwrap_or(0);
        let term = |index| {
            let power = scale_rounding_twice(input.at(index) - highest, multiplier);
            interpolate(|point| exponentials.at(point), saturate_16(power + 32767))
        };
        let total = saturate(row.clone().map(term).sum()).max(2);
        // The table takes what the total has beyond its highest bit.
        let (bits, normalised) = (total.ilog2(), total << (30 - total.ilog2()));
        let excess = saturate_16(((normalised + (1 << 13)) >> 14) - 98304);
        let factor = interpolate(|point| reciprocals.at(point), excess);
        row.for_each(|at| to.put(at, saturate_16(rounding_shift(term(at) * factor, bits)).max(0)));
    }
}
