//! Functions of one quantised number that are more than a change of scale.

use alloc::vec::Vec;
use core::f32::consts::FRAC_1_SQRT_2;
use core::f64::consts::{FRAC_1_SQRT_2 as ROOT_OF_HALF, FRAC_2_SQRT_PI};

use firstlight_tflite::SIGMOID_TABLE;
use firstlight_tflite::schema::gelu;

use super::Output;
use super::elementwise::unary;
use crate::call::{Call, Quantisation};
use crate::fixed_point::{self, Multiplier};
use crate::{Reason, require, sixteen_bits};

#[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
fn integer(real: f32) -> i32 {
    libm::roundf(real) as i32
}

#[expect(clippy::cast_possible_truncation, reason = "it is meant to round")]
fn narrowed(real: f64) -> f32 {
    real as f32
}

/// A function of 16-bit numbers, as 512 straight lines.
pub(super) struct Lines(Vec<i32>);

impl Lines {
    /// `from` and `to` are the scale and the zero point of the function's argument and result. Every
    /// step of the arithmetic goes through `fit`, which may round it to a narrower type.
    pub(super) fn new(
        from: (f32, i32),
        to: (f32, i32),
        fit: fn(f64) -> f64,
        function: impl Fn(f64) -> f64,
    ) -> Self {
        let ends = |(scale, zero): (f32, i32)| {
            [-32768, 32767].map(|it| fit(f64::from(scale) * f64::from(it - zero)))
        };
        let ([first, last], [lowest, highest]) = (ends(from), ends(to));
        let (step, gain) = (fit(last - first) / 512.0, fit(65536.0 / fit(highest - lowest)));
        let (at, round) = (|x: f64| fit(function(x) * gain), libm::round);
        let start = |line: f64| fit(first + fit(line * step));
        // Each line is moved by half of its error in the middle.
        let points = (0..512_u16).map(f64::from).map(|line| {
            let (x, next) = (start(line), start(line + 1.0));
            let error = round(fit(at(next) + round(at(x))) / 2.0) - round(at(fit(x + step / 2.0)));
            round(at(x)) - round(fit(error) / 2.0)
        });
        let points = points.chain([round(at(last))]);
        Self(points.map(|it| integer(narrowed(it)).clamp(-32768, 32767)).collect())
    }

    pub(super) fn at(&self, x: i32) -> i32 {
        let from_first = (x.clamp(-32768, 32767) + 32768).unsigned_abs();
        let (line, along) = (from_first as usize / 128, (from_first % 128).cast_signed());
        let slope = ((self.0[line + 1] - self.0[line]) << 16) >> 16;
        self.0[line] + ((slope * along + 64) >> 7)
    }
}

/// A function of real numbers.
fn real(call: &Call<'_>, function: impl Fn(f32) -> f32) -> Output {
    let ((input, from), to) = (call.quantised(0)?, call.target()?);
    if input.width == 2 {
        let lines = Lines::new(
            (from.scale, from.zero),
            (to.scale, to.zero),
            |x| narrowed(x).into(),
            |x| function(narrowed(x)).into(),
        );
        return call
            .result(input.shape, input.elements().map(|x| lines.at(call.wrapped(x)).into()));
    }
    let steps_in_one = 1.0 / to.scale;
    let steps = |x| integer(function(from.scale * x as f32) * steps_in_one);
    unary(call, &to.range(), |x| steps(x).clamp(-512, 512))
}

pub(crate) fn by_table(call: &Call<'_>) -> Output {
    let (math, to) = (call.math, call.target()?);
    #[expect(clippy::cast_possible_truncation, reason = "LiteRT rounds it too")]
    let root_of_two_over_pi = (FRAC_2_SQRT_PI * ROOT_OF_HALF) as f32;
    let lowest = to.scale * (to.range().start() - to.zero) as f32;
    match &*call.operator.name {
        "ELU" => real(call, |x| if x < 0.0 { (math.exp_minus_one)(x) } else { x }),
        "EXP" => real(call, math.exp),
        "LOG" => real(call, |x| if x <= 0.0 { lowest } else { (math.log)(x) }),
        _ if call.flag(gelu::APPROXIMATE)? => real(call, |x| {
            0.5 * x * (1.0 + (math.tanh)(root_of_two_over_pi * (x + 0.044715 * x * x * x)))
        }),
        _ => real(call, |x| 0.5 * x * libm::erfcf(x * -FRAC_1_SQRT_2)),
    }
}

/// LOGISTIC or TANH.
pub(crate) fn sigmoid(call: &Call<'_>, is_tanh: bool) -> Output {
    let (input, Quantisation { scale, .. }) = call.quantised(0)?;
    if input.width == 1 && is_tanh {
        return real(call, call.math.tanh);
    } else if input.width == 1 {
        return real(call, |x| 1.0 / (1.0 + (call.math.exp)(-x)));
    }
    // The argument is brought to 12,288ths.
    let (mut factor, mut bits) = (f64::from(scale) * 12288.0, 0);
    match fixed_point::power_of_two(scale.into()) {
        Some(-12) => factor = 3.0,
        Some(-11) if is_tanh => factor = 6.0,
        _ => {
            while factor <= 16383.5 && bits <= 30 {
                (factor, bits) = (2.0 * factor, bits + 1);
            }
        }
    }
    #[expect(clippy::cast_possible_truncation, reason = "LiteRT drops the fraction too")]
    let factor = i64::from(factor as i32);
    // tanh(x) is 2 logistic(2x) - 1, so it steps through the table twice as fast.
    let step = if is_tanh { 256 } else { 512 };
    let result = |x: i64| {
        let x = i64::from(call.wrapped(x * factor + (1 << bits >> 1))) >> bits;
        let entry = usize::try_from(x.abs() / step).unwrap_or(usize::MAX);
        let y = match SIGMOID_TABLE.get(entry..) {
            Some(&[this, next, ..]) => {
                i64::from(this) * step + x.abs() % step * i64::from(next - this)
            }
            _ if is_tanh => 0xffff << 8,
            _ => 0x7fff << 10,
        };
        match (is_tanh, x >= 0) {
            (true, true) => (y - (1 << 23) + 128) >> 8,
            (true, false) => ((1 << 23) - y + 127) >> 8,
            (false, true) => (y + 512) >> 10,
            (false, false) => ((1 << 25) - y + 511) >> 10,
        }
    };
    call.result(input.shape, input.elements().map(result))
}

/// It rounds towards zero.
pub(crate) fn root(call: &Call<'_>) -> Output {
    let ((input, from), to) = (call.quantised(0)?, call.target()?);
    require(input.elements().all(|x| x >= from.zero.into()), Reason::Undefined)?;
    let steps = |x| libm::floorf(libm::sqrtf(from.scale * x as f32) / to.scale);
    unary(call, &to.range(), |x| integer(steps(x)).min(1 << 16))
}

pub(crate) fn inverse_root(call: &Call<'_>) -> Output {
    let ((input, from), to) = (call.quantised(0)?, call.target()?);
    require(input.elements().all(|x| x >= from.zero.into()), Reason::Undefined)?;
    if input.width == 2 {
        return real(call, |x| if x <= 0.0 { 32767.0 * to.scale } else { 1.0 / libm::sqrtf(x) });
    }
    let mut outer = Multiplier::new(1.0 / (libm::sqrt(from.scale.into()) * f64::from(to.scale)));
    // The root has 20 bits of fraction on its way.
    outer.exponent -= 20;
    require(outer.exponent >= -31, Reason::Type)?;
    unary(call, &to.range(), |x| {
        let root = fixed_point::inverse_root(call.wrapped(x));
        let root = call.scale(1, Multiplier { exponent: root.exponent + 20, ..root });
        if x == 0 { 255 } else { call.scale(root.into(), outer) }
    })
}

/// x times the share that x + 3 is of 6, in 16-bit arithmetic.
pub(crate) fn hard_swish(call: &Call<'_>) -> Output {
    let ((input, from), to) = (call.quantised(0)?, call.target()?);
    let fine = from.scale / 128.0;
    let [(to_output, lowering), (to_share, raising)] = [fine / to.scale, fine / (3.0 / 32768.0)]
        .map(|factor| {
            let Multiplier { fraction, exponent } = Multiplier::new(factor.into());
            (fraction.saturating_add(1 << 15) >> 16, exponent)
        });
    require(input.width == 1 && lowering <= 0 && raising < 31, Reason::Type)?;
    let saturated = |value: i64| call.wrapped(value.clamp(-32768, 32767));
    unary(call, &to.range(), |x| {
        let share = match raising {
            1.. => 2 * sixteen_bits::multiply(saturated((128 * x) << (raising - 1)), to_share),
            _ => {
                let share = sixteen_bits::multiply(saturated(128 * x), to_share);
                fixed_point::divide(share, raising.unsigned_abs())
            }
        };
        let share = (saturated(share.into()) + 32768) >> 1;
        let product = share * sixteen_bits::multiply(saturated(128 * x), to_output) / 32768;
        fixed_point::divide(product, lowering.unsigned_abs())
    })
}
