//! The fixed-point arithmetic that LiteRT's kernels are defined by. Qm is a 32-bit number with m
//! bits ahead of its point, beside the sign.

/// The product of two Q0 numbers, with ties rounded up.
pub(crate) fn multiply(a: i32, b: i32) -> i32 {
    let product = (i64::from(a) * i64::from(b) + (1 << 30)).div_euclid(1 << 31);
    // Only -1 times -1 does not fit.
    product.try_into().unwrap_or(i32::MAX)
}

/// `value / 2^bits` for up to 31 bits, with ties rounded away from zero.
pub(crate) fn divide(value: i32, bits: u32) -> i32 {
    let (floor, twice_the_rest) = (value >> bits, 2 * i64::from(value).rem_euclid(1 << bits));
    let rounds_up = twice_the_rest > 1 << bits || (twice_the_rest == 1 << bits && value > 0);
    floor + i32::from(rounds_up)
}

/// A real factor as `fraction * 2^exponent`, where the fraction is a Q0 number from a half on, or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Multiplier {
    pub fraction: i32,
    pub exponent: i32,
}

impl Multiplier {
    /// The nearest to a factor that is not negative. One below 2^-32 is 0.
    pub(crate) fn new(factor: f64) -> Self {
        // A normal `f64` is 53 bits of significand, whose first is 1, times 2^(its field - 1075).
        let bits = factor.to_bits();
        let (significand, field) = (bits & ((1 << 52) - 1) | 1 << 52, (bits >> 52 & 0x7ff) as i32);
        let (fraction, exponent) = match i32::try_from((significand + (1 << 21)) >> 22) {
            Ok(fraction) => (fraction, field - 1022),
            Err(_) => (1 << 30, field - 1021),
        };
        if exponent < -31 { Self { fraction: 0, exponent: 0 } } else { Self { fraction, exponent } }
    }

    pub(crate) fn is_zero(self) -> bool {
        self.fraction == 0
    }

    /// The first half of scaling: the exact product with the power of two, if that is above 1.
    pub(crate) fn raise(self, value: i32) -> i64 {
        i64::from(value) * i64::from(1_u32.wrapping_shl(self.exponent.max(0).unsigned_abs()))
    }

    /// The second half: the fraction, and then the power of two, if that is below 1.
    pub(crate) fn lower(self, raised: i32) -> i32 {
        divide(multiply(raised, self.fraction), self.exponent.min(0).unsigned_abs())
    }
}

/// e^x in Q0, for a Q5 number x that is not positive.
pub(crate) fn exp(x: i32) -> i32 {
    const QUARTER: i32 = 1 << 24;
    const EXP_MINUS_EIGHTH: i32 = 1_895_147_668;
    const THIRD: i32 = 715_827_883;
    /// e^-1/4, e^-1/2, and so on to e^-16.
    const POWERS: [i32; 7] =
        [1_672_461_947, 1_302_514_674, 790_015_084, 290_630_308, 39_332_535, 720_401, 242];
    if x == 0 {
        return i32::MAX;
    }
    // x is -(quarters + 1) / 4 + rest. A polynomial in u = rest - 1/8 gives e^(rest - 1/4).
    let (quarters, rest) = (-1 - x.div_euclid(QUARTER), x.rem_euclid(QUARTER));
    let u = (rest - QUARTER / 2) << 5;
    let u2 = multiply(u, u);
    let (u3, u4) = (multiply(u2, u), multiply(u2, u2));
    let tail = divide(multiply(divide(u4, 2) + u3, THIRD) + u2, 1);
    let mut result = EXP_MINUS_EIGHTH.wrapping_add(multiply(EXP_MINUS_EIGHTH, u + tail));
    for (bit, power) in POWERS.into_iter().enumerate() {
        if quarters >> bit & 1 == 1 {
            result = multiply(result, power);
        }
    }
    result
}

/// 1 / 2x in Q0, for a Q0 number x from a half on, by Newton's method in Q2.
pub(crate) fn half_reciprocal(x: i32) -> i32 {
    const ONE: i32 = 1 << 29;
    const FORTY_EIGHT_SEVENTEENTHS: i32 = 1_515_870_810;
    const MINUS_THIRTY_TWO_SEVENTEENTHS: i32 = -1_010_580_540;
    let mut estimate = FORTY_EIGHT_SEVENTEENTHS + multiply(x, MINUS_THIRTY_TWO_SEVENTEENTHS);
    for _ in 0..3 {
        estimate += multiply(estimate, ONE - multiply(x, estimate)).saturating_mul(4);
    }
    estimate.saturating_mul(2)
}

/// ln x in Q5, for a Q12 number x from 1 on.
pub(crate) fn log(x: i32) -> i32 {
    const LN_2: i32 = 1_488_522_236;
    /// 2^-1/2 and 2^-1/4.
    const ROOTS: [i32; 2] = [1_518_500_250, 1_805_811_301];
    const TERMS: [i32; 4] = [117_049_297, 127_690_142, 1_057_819_769, 638_450_708];
    let spare_bits = |it: i32| it.leading_zeros().cast_signed() - 1;
    let raised = |it: i32, bits: i32| it.saturating_mul(1 << bits);
    // x is r times 2^(exponent + 1/4), with r between 2^-1/2 and 1, and the exponent in halves.
    let (of_x, of_less) = (spare_bits(x), spare_bits(multiply(x, ROOTS[0])));
    let r = raised(multiply(x << of_x, ROOTS[0]), 1).min(raised(x, of_less));
    let in_q6 = (((11 - of_x) << 25) + (1 << 23)).max(((12 - of_less) << 25) - (1 << 23));
    let rounded_mean = |a: i32, b: i32| (a >> 1) + (b >> 1) + ((a | b) & 1);
    let (p, q) = (rounded_mean(r, ROOTS[1]), 2 * (r - ROOTS[1]));
    let q2 = multiply(q, q);
    let numerator = multiply(q, r) + multiply(multiply(q, q2), TERMS[0]);
    let beyond_one = multiply(p, TERMS[2] + q + multiply(TERMS[1], q2)) + multiply(TERMS[3], q);
    let fraction =
        multiply(divide(numerator, 6), half_reciprocal(rounded_mean(beyond_one, i32::MAX)));
    raised(multiply(in_q6, LN_2) + fraction, 1)
}

/// 1 / sqrt(x) for an integer that is not negative, by Newton's method in Q3.
pub(crate) fn inverse_root(mut x: i32) -> Multiplier {
    const HALF_ROOT_OF_TWO: i32 = 1_518_500_250;
    if x <= 1 {
        return Multiplier { fraction: i32::MAX, exponent: 0 };
    }
    // Factors of 4 bring x between 2^27 and 2^29.
    let mut exponent = -11;
    while x >= 1 << 29 {
        (x, exponent) = (x / 4, exponent - 1);
    }
    while x < 1 << 27 {
        (x, exponent) = (x * 4, exponent + 1);
    }
    let (half, mut estimate) = (divide(x >> 1, 1), 1 << 28);
    for _ in 0..5 {
        let cube = multiply(multiply(estimate, estimate), estimate).saturating_mul(64);
        estimate = (multiply(3 << 27, estimate) - multiply(half, cube)).saturating_mul(8);
    }
    let fraction = multiply(estimate, HALF_ROOT_OF_TWO) << exponent.max(0);
    Multiplier { fraction, exponent: exponent.min(0) }
}

/// The power of two that a scale is, within LiteRT's tolerance.
pub(crate) fn power_of_two(scale: f64) -> Option<i32> {
    let power = libm::log2(scale);
    #[expect(clippy::cast_possible_truncation, reason = "a float's exponent is small")]
    return ((power - libm::round(power)).abs() < 1e-3).then_some(libm::round(power) as i32);
}

#[cfg(test)]
mod tests {
    use super::*;

    const Q0_ONE: f64 = 2_147_483_648.0;

    #[test]
    fn a_product_s_ties_go_up_and_a_quotient_s_away_from_zero() {
        assert_eq!([-3, -1, 1, 3].map(|value| multiply(value, 1 << 30)), [-1, 0, 1, 2]);
        assert_eq!([-3, -1, 1, 3].map(|value| divide(value, 1)), [-2, -1, 1, 2]);
        assert_eq!([multiply(i32::MIN, i32::MIN), divide(i32::MIN, 31)], [i32::MAX, -1]);
    }

    #[test]
    fn a_multiplier_rounds_carries_and_vanishes() {
        let parts = [0.75, 1.0 - 1e-12, 1e-10, 0.0].map(Multiplier::new);
        let parts = parts.map(|it| (it.fraction, it.exponent));
        assert_eq!(parts, [(3 << 29, 0), (1 << 30, 1), (0, 0), (0, 0)]);
    }

    #[test]
    fn the_functions_are_close_to_the_real_ones() {
        for x in (i32::MIN..=0).step_by(1_000_003) {
            let real = libm::exp(f64::from(x) / f64::from(1 << 26));
            assert!((f64::from(exp(x)) / Q0_ONE - real).abs() < 1e-6, "{x}");
        }
        for x in (1 << 19..=i32::MAX).step_by(100_003) {
            let real = libm::log(f64::from(x) / f64::from(1 << 19));
            assert!((f64::from(log(x)) / f64::from(1 << 26) - real).abs() < 1e-6, "{x}");
        }
        for x in (1 << 30..=i32::MAX).step_by(1_000_003) {
            let real = 0.5 / (f64::from(x) / Q0_ONE);
            assert!((f64::from(half_reciprocal(x)) / Q0_ONE - real).abs() < 1e-8, "{x}");
        }
    }
}
