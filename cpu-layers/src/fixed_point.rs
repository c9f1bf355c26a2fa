//! LiteRT's fixed-point arithmetic, which the NPU's `requant` and `add` have too.

use firstlight_protocol::bundle::Multiplier;

/// The product of two numbers with 31 bits of fraction. Ties go up.
pub(crate) fn multiply_high(a: i64, b: i64) -> i64 {
    (a * b + (1 << 30)) >> 31
}

/// `value / 2^bits`, with ties away from zero.
pub fn rounding_shift(value: i64, bits: u32) -> i64 {
    value.signum() * ((value.abs() + (1 << bits >> 1)) >> bits)
}

/// The nearest value that fits 32 bits.
pub(crate) fn saturate(value: i64) -> i64 {
    value.clamp(i32::MIN.into(), i32::MAX.into())
}

/// The byte for a value, held between the lowest and the highest result.
pub(crate) fn clamped(value: i64, [min, max]: [i8; 2]) -> u8 {
    value.max(min.into()).min(max.into()).to_le_bytes()[0]
}

/// The nearest integer that fits 32 bits, with ties away from zero.
#[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
pub(crate) fn round(value: f64) -> i64 {
    (libm::round(value) as i32).into()
}

/// The multiplier nearest to a factor that is not negative, or 0 for one below 2^-32.
pub fn quantise_multiplier(factor: f64) -> Multiplier {
    let (fraction, exponent) = libm::frexp(factor);
    let scaled = libm::ldexp(fraction, 31);
    let carry = i32::from(libm::round(scaled) > f64::from(i32::MAX));
    let mantissa = round(libm::ldexp(libm::round(scaled), -carry)).try_into().unwrap_or(0);
    match exponent + carry {
        ..-31 => Multiplier::default(),
        exponent => Multiplier { mantissa, exponent: exponent.min(30) },
    }
}

/// Scales a value that fits 32 bits with LiteRT's default, double rounding.
pub fn scale_rounding_twice(value: i64, Multiplier { mantissa, exponent }: Multiplier) -> i64 {
    let raised = saturate(value << exponent.max(0));
    rounding_shift(multiply_high(raised, mantissa.into()), exponent.min(0).unsigned_abs())
}

/// The same for any sum. Both that and its shift wrap at 32 bits, as LiteRT's do.
pub(crate) fn scale_wrapping(value: i64, Multiplier { mantissa, exponent }: Multiplier) -> i64 {
    let raised = (value << exponent.max(0)) << 32 >> 32;
    scale_rounding_twice(raised, Multiplier { mantissa, exponent: exponent.min(0) })
}

/// Scales a value that fits 32 bits with a single rounding, in which ties go up.
pub fn scale_rounding_once(value: i64, Multiplier { mantissa, exponent }: Multiplier) -> i64 {
    ((value * i64::from(mantissa)) >> (30 - exponent)).wrapping_add(1) >> 1
}

/// Scales a sum of INT16 inputs, with the multiplier rounded to 15 bits, and ties going up.
pub(crate) fn scale_wide(value: i64, Multiplier { mantissa, exponent }: Multiplier) -> i64 {
    let mantissa = (mantissa.saturating_add(1 << 15) >> 16).into();
    saturate((value.saturating_mul(mantissa) >> (14 - exponent).max(0)).saturating_add(1) >> 1)
}

/// The nearest value that fits 16 bits.
pub fn saturate_16(value: i64) -> i64 {
    value.clamp(i16::MIN.into(), i16::MAX.into())
}

/// The product of two numbers with 15 bits of fraction. Ties go up.
pub fn multiply_high_16(a: i64, b: i64) -> i64 {
    saturate_16((a * b + (1 << 14)) >> 15)
}

/// The reciprocal of an integer's square root, by five of Newton's steps with 28 bits of fraction.
pub fn reciprocal_root(value: i64) -> Multiplier {
    const ROOT_OF_HALF: i64 = 1_518_500_250;
    let value = saturate(value);
    if value <= 1 {
        return Multiplier { mantissa: i32::MAX, exponent: 0 };
    }
    // Shifted by pairs of bits, it has 28 or 29.
    let pairs = (28 - value.ilog2().cast_signed()).div_euclid(2);
    let half = rounding_shift(value << (2 * pairs + 2) >> 3, 1);
    let estimate = (0..5).fold(1 << 28, |y, _| {
        let cube = saturate(multiply_high(multiply_high(y, y), y) << 6);
        saturate((multiply_high(3 << 27, y) - multiply_high(half, cube)) << 3)
    });
    let mantissa = multiply_high(estimate, ROOT_OF_HALF) << (pairs - 11).max(0);
    Multiplier { mantissa: mantissa.try_into().unwrap_or(i32::MAX), exponent: (pairs - 11).min(0) }
}

/// A function of an INT16 number, from its values at 513 evenly spaced points.
pub fn interpolate(point: impl Fn(usize) -> i64, value: i64) -> i64 {
    let index = usize::try_from(256 + (value >> 7)).unwrap_or(0);
    let slope = (point(index + 1) - point(index)) << 48 >> 48;
    point(index) + ((slope * (value & 127) + 64) >> 7)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_example_of_double_rounding_gives_12() {
        let multiplier = Multiplier { mantissa: 1_583_594_044, exponent: -9 };
        assert_eq!(scale_rounding_twice(7984, multiplier), 12);
        assert_eq!(scale_rounding_once(7984, multiplier), 11);
    }

    #[test]
    fn a_mantissa_that_rounds_up_to_one_carries() {
        let one = Multiplier { mantissa: 1 << 30, exponent: 1 };
        assert_eq!(quantise_multiplier(1.0 - 1e-12), one);
        assert_eq!(quantise_multiplier(1e-10), Multiplier::default());
    }
}
