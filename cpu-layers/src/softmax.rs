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

/// The reciprocal of a number from 1 to 2, given its `half`. Both have 31 bits of fraction.
fn reciprocal(half: i64) -> i64 {
    // Three of Newton's steps, from 48/17 - 32/17 of the half.
    let estimate = (0..3).fold(1_515_870_810 + multiply_high(half, -1_010_580_540), |y, _| {
        y + saturate(4 * multiply_high(y, (1 << 29) - multiply_high(half, y)))
    });
    saturate(2 * estimate)
}

/// The natural logarithm of a number from 1 up that has 19 bits of fraction. The result has 26.
fn logarithm(value: i64) -> i64 {
    const LOG_OF_TWO: i64 = 1_488_522_236;
    const ROOT_OF_HALF: i64 = 1_518_500_250;
    /// The fourth root of a half, which is the middle of the range that is approximated.
    const MIDDLE: i64 = 1_805_811_301;
    // The number is `rest` times a power of the root of 2. There are two ways to get there.
    let [own, lower] = [value, multiply_high(value, ROOT_OF_HALF)].map(|it| 30 - it.ilog2());
    let rest =
        saturate(2 * multiply_high(value << own, ROOT_OF_HALF)).min(saturate(value << lower));
    let quarters = (45 - 4 * i64::from(own)).max(47 - 4 * i64::from(lower));
    // A ratio of two cubics gives the logarithm of `rest` over the middle.
    let (mean, offset) = ((rest + MIDDLE + 1) >> 1, 2 * (rest - MIDDLE));
    let square = multiply_high(offset, offset);
    let above =
        multiply_high(offset, rest) + multiply_high(multiply_high(offset, square), 117_049_297);
    let below = multiply_high(mean, 1_057_819_769 + offset + multiply_high(square, 127_690_142))
        + multiply_high(offset, 638_450_708);
    let ratio = multiply_high(rounding_shift(above, 6), reciprocal((below + (1 << 31)) >> 1));
    saturate(2 * (multiply_high(quarters << 23, LOG_OF_TWO) + ratio))
}

/// Each element less the row's highest, with 26 bits of fraction. One that is too far below has none.
fn powers(row: &[u8], multiplier: Multiplier) -> impl Iterator<Item = Option<i64>> + Clone {
    let values = row.iter().map(|byte| i64::from(byte.cast_signed()));
    let (highest, radius) = (values.clone().max().unwrap_or(0), (31 << 26) >> multiplier.exponent);
    values.map(move |value| {
        (highest - value <= radius).then(|| scale_rounding_twice(value - highest, multiplier))
    })
}

/// The logarithms of the shares, in 16ths.
pub(crate) fn logarithms(multiplier: Multiplier, input: Input<'_>, mut to: Output<'_>) {
    for (number, row) in input.bytes.chunks(input.row()).enumerate() {
        let powers = powers(row, multiplier);
        let terms = powers.clone().flatten().map(|power| rounding_shift(exponential(power), 12));
        let of_total = logarithm(saturate(terms.inspect(|_| to.pace.advance(1)).sum()));
        for (index, power) in (number * row.len()..).zip(powers) {
            to.put_centred(index, power.map_or(-256, |it| rounding_shift(it - of_total, 22)));
        }
    }
}

/// The shares fill the output's type from its lowest value up.
pub(crate) fn of_bytes(multiplier: Multiplier, input: Input<'_>, mut to: Output<'_>) {
    let (bits, [min, max]) = (8 * to.ty.element.bytes(), to.limits);
    for (number, row) in input.bytes.chunks(input.row()).enumerate() {
        let terms = powers(row, multiplier).map(|power| power.map_or(0, exponential));
        let total = terms.clone().inspect(|_| to.pace.advance(1));
        let total = saturate(total.map(|term| rounding_shift(term, 12)).sum());
        let zeros = total.leading_zeros() - 32;
        let factor = reciprocal((total << zeros) >> 1);
        for (index, term) in (number * row.len()..).zip(terms) {
            let share = multiply_high(term, factor);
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
