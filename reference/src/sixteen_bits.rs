//! The functions of an LSTM's gates, on 16-bit fixed-point numbers. Here Qm has m bits ahead of its
//! point and 15 - m behind it, and is held in an `i32`.

use crate::fixed_point::divide;

const ONE: i32 = 32767;

fn saturated(value: i32) -> i32 {
    value.clamp(-ONE - 1, ONE)
}

/// The product of a Qm and a Qn number, in Q(m + n), with ties rounded up.
pub(crate) fn multiply(a: i32, b: i32) -> i32 {
    saturated((a * b + (1 << 14)) >> 15)
}

/// A constant in Q`whole_bits`.
fn constant(real: f64, whole_bits: i32) -> i32 {
    #[expect(clippy::cast_possible_truncation, reason = "it has 16 bits")]
    return libm::round(libm::ldexp(real, 15 - whole_bits)) as i32;
}

/// e^x in Q0, for a number in Q`whole_bits` that is not positive.
fn exp(x: i32, whole_bits: i32) -> i32 {
    let quarter = 1 << (13 - whole_bits);
    if x == 0 {
        return ONE;
    } else if x < -128 * quarter {
        return 0;
    }
    let (quarters, rest) = (-1 - x.div_euclid(quarter), x.rem_euclid(quarter));
    let u = (rest << whole_bits) - (1 << 12);
    let u2 = multiply(u, u);
    let higher = divide(multiply(u2, u2), 2) + multiply(u2, u);
    let tail = divide(multiply(higher, constant(1.0 / 3.0, 0)) + u2, 1);
    let at_minus_eighth = constant(libm::exp(-0.125), 0);
    let mut result = saturated(at_minus_eighth + multiply(at_minus_eighth, u + tail));
    for bit in (0..7).filter(|bit| quarters >> bit & 1 == 1) {
        result = multiply(result, constant(libm::exp(-libm::ldexp(0.25, bit)), 0));
    }
    result
}

/// 2 / (1 + x) in Q2, for a Q0 number that is not negative, by Newton's method.
fn twice_reciprocal(x: i32) -> i32 {
    let half = (x + ONE + 1) / 2;
    let mut estimate = constant(48.0 / 17.0, 2) + multiply(half, constant(-32.0 / 17.0, 2));
    for _ in 0..3 {
        estimate += saturated(4 * multiply(estimate, (1 << 13) - multiply(half, estimate)));
    }
    estimate
}

/// Of a Q3 number, in Q0.
pub(crate) fn logistic(x: i32) -> i32 {
    let of_magnitude = saturated(2 * twice_reciprocal(exp(-x.abs(), 3)));
    match x {
        0 => 1 << 14,
        1.. => of_magnitude,
        _ => ONE - of_magnitude,
    }
}

/// Of a number in Q`whole_bits`, in Q0.
pub(crate) fn tanh(x: i32, whole_bits: i32) -> i32 {
    x.signum() * saturated(4 * (twice_reciprocal(exp(-x.abs(), whole_bits + 1)) - (1 << 13)))
}
