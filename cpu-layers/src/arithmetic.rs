//! Operators on integers and floats that are not quantised.

use firstlight_protocol::bundle::{Arithmetic, ElementType};

use crate::strided::pairs;
use crate::{Input, Output, Result};

fn on_floats(function: Arithmetic, a: f32, b: f32) -> Option<f32> {
    // Those that could have a fused activation are held within limits even without one.
    let finite = |result: f32| result.clamp(f32::MIN, f32::MAX);
    Some(match function {
        Arithmetic::Add => finite(a + b),
        Arithmetic::Sub => finite(a - b),
        Arithmetic::Mul => finite(a * b),
        Arithmetic::Div => finite(a / b),
        Arithmetic::Maximum if a > b => a,
        Arithmetic::Minimum if a < b => a,
        Arithmetic::Maximum | Arithmetic::Minimum => b,
        Arithmetic::Abs => a.abs(),
        Arithmetic::Neg => -a,
        Arithmetic::Floor => libm::floorf(a),
        Arithmetic::Sqrt => libm::sqrtf(a),
        Arithmetic::Rsqrt => libm::sqrtf(a).recip(),
        Arithmetic::FloorDiv | Arithmetic::FloorMod => return None,
    })
}

fn on_integers(function: Arithmetic, a: i64, b: i64) -> Option<i64> {
    // The remainder with the divisor's sign.
    let rest = || a.checked_rem(b).map(|it| if it != 0 && (it ^ b) < 0 { it + b } else { it });
    Some(match function {
        Arithmetic::Add => a.wrapping_add(b),
        Arithmetic::Sub => a.wrapping_sub(b),
        Arithmetic::Mul => a.wrapping_mul(b),
        Arithmetic::Div => a.checked_div(b)?,
        Arithmetic::FloorDiv => a.wrapping_sub(rest()?).checked_div(b)?,
        Arithmetic::FloorMod => rest()?,
        Arithmetic::Maximum => a.max(b),
        Arithmetic::Minimum => a.min(b),
        Arithmetic::Abs => a.wrapping_abs(),
        Arithmetic::Neg => a.wrapping_neg(),
        Arithmetic::Floor | Arithmetic::Sqrt | Arithmetic::Rsqrt => return None,
    })
}

pub(crate) fn apply(function: Arithmetic, inputs: &[Input<'_>], mut to: Output<'_>) -> Result<()> {
    let (a, b, ty, mut is_defined) = (inputs[0], inputs[inputs.len() - 1], to.ty, true);
    let float = |input: Input<'_>, at: usize| f32::from_le_bytes(input.bytes.as_chunks().0[at]);
    pairs([a.ty, b.ty, ty], &mut |[in_a, in_b, at]| {
        let result = match ty.element {
            ElementType::Float32 => {
                on_floats(function, float(a, in_a), float(b, in_b)).map(|it| it.to_bits().into())
            }
            _ => on_integers(function, a.at(in_a), b.at(in_b)),
        };
        is_defined &= result.is_some();
        to.put(at, result.unwrap_or(0));
    });
    if is_defined { Ok(()) } else { Err("it divides by zero".into()) }
}

#[expect(clippy::cast_possible_truncation, reason = "that is what a cast does")]
pub(crate) fn cast(input: Input<'_>, mut to: Output<'_>) {
    let (from, element) = (input.ty.element, to.ty.element);
    let ([min, max], offset) = (element.range(), i64::from(element.offset()));
    for index in 0..input.count() {
        let integer = input.at(index) + i64::from(from.offset());
        let result = match (from, element) {
            (ElementType::Float32, ElementType::Float32) => integer,
            (ElementType::Float32, _) => {
                (from.get(input.bytes, index) as i64).saturating_sub(offset).clamp(min, max)
            }
            (_, ElementType::Float32) => (integer as f32).to_bits().into(),
            _ => integer.wrapping_sub(offset),
        };
        to.put(index, result);
    }
}
