//! Operators on integers and floats that are not quantised: shapes, indices and coordinates.

use alloc::vec::Vec;
use core::iter;

use firstlight_tflite::schema::{self, activation, add};

use super::Output;
use super::elementwise::{float, pairs};
use crate::call::Call;
use crate::{Reason, require, shape};

fn on_floats(name: &str) -> Option<fn(f32, f32) -> f32> {
    Some(match name {
        "ABS" => |a, _| a.abs(),
        "ADD" => |a, b| (a + b).clamp(-f32::MAX, f32::MAX),
        "DIV" => |a, b| (a / b).clamp(-f32::MAX, f32::MAX),
        "FLOOR" => |a, _| libm::floorf(a),
        "MAXIMUM" => |a, b| if a > b { a } else { b },
        "MINIMUM" => |a, b| if a < b { a } else { b },
        "MUL" => |a, b| (a * b).clamp(-f32::MAX, f32::MAX),
        "NEG" => |a, _| -a,
        "RSQRT" => |a, _| 1.0 / libm::sqrtf(a),
        "SQRT" => |a, _| libm::sqrtf(a),
        "SUB" => |a, b| (a - b).clamp(-f32::MAX, f32::MAX),
        _ => return None,
    })
}

fn floor_quotient(a: i64, b: i64) -> Option<i64> {
    Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0)))
}

fn on_integers(name: &str) -> Option<fn(i64, i64) -> Option<i64>> {
    Some(match name {
        "ABS" => |a, _| Some(a.wrapping_abs()),
        "ADD" => |a, b| Some(a.wrapping_add(b)),
        "DIV" => i64::checked_div,
        "FLOOR_DIV" => floor_quotient,
        "FLOOR_MOD" => |a, b| Some(a.wrapping_sub(floor_quotient(a, b)?.wrapping_mul(b))),
        "MAXIMUM" => |a, b| Some(a.max(b)),
        "MINIMUM" => |a, b| Some(a.min(b)),
        "MUL" => |a, b| Some(a.wrapping_mul(b)),
        "NEG" => |a, _| Some(a.wrapping_neg()),
        "SUB" => |a, b| Some(a.wrapping_sub(b)),
        _ => return None,
    })
}

fn elementwise(call: &Call<'_>, function: &dyn Fn(i64, i64) -> Option<i64>) -> Output {
    // The tables that have an activation all start with it.
    require(call.code(add::FUSED_ACTIVATION_FUNCTION)? == activation::NONE, Reason::Unsupported)?;
    let mut is_defined = true;
    let mut result = |a, b| {
        function(a, b).unwrap_or_else(|| {
            is_defined = false;
            0
        })
    };
    let output = match call.inputs[..] {
        [Some(only)] if only.tensor.kind == call.output.kind => {
            call.result(only.shape, only.elements().map(|a| result(a, 0)))
        }
        _ => pairs(call, result),
    };
    require(is_defined, Reason::Undefined).and(output)
}

/// The result, if the operator is arithmetic on such numbers.
pub(crate) fn arithmetic(call: &Call<'_>) -> Option<Output> {
    let name = &*call.operator.name;
    match call.output.kind {
        "float32" => on_floats(name).map(|function| {
            elementwise(call, &|a, b| Some(function(float(a), float(b)).to_bits().into()))
        }),
        "int32" | "int64" => on_integers(name).map(|function| elementwise(call, &function)),
        _ => None,
    }
}

/// Out of range, a float saturates. LiteRT leaves that to the host's processor.
pub(crate) fn cast(call: &Call<'_>) -> Output {
    let input = call.input(0)?;
    #[expect(clippy::cast_possible_truncation, reason = "that is what a cast does")]
    let convert = |x: i64| match (input.tensor.kind, call.output.kind) {
        ("float32", "float32") => x,
        ("float32", "int64") => float(x) as i64,
        ("float32", "int32") => (float(x) as i32).into(),
        ("float32", "int16") => (float(x) as i16).into(),
        ("float32", "int8") => (float(x) as i8).into(),
        ("float32", _) => (float(x) as u8).into(),
        (_, "float32") => (x as f32).to_bits().into(),
        _ => x,
    };
    call.result(input.shape, input.elements().map(convert))
}

pub(crate) fn shape(call: &Call<'_>) -> Output {
    require(call.operator.tensor_type(schema::shape::OUT_TYPE)? == call.output.kind, Reason::Type)?;
    let lengths = call.input(0)?.shape;
    call.result([lengths.len()], lengths.iter().map(|&it| i64::try_from(it).unwrap_or(0)))
}

pub(crate) fn fill(call: &Call<'_>) -> Output {
    let (shape, value) = (shape::checked(call.input(0)?.integers()?)?, call.input(1)?);
    require(value.shape.is_empty() && value.tensor.kind == call.output.kind, Reason::Type)?;
    call.result(&shape[..], iter::repeat_n(value.at(0), shape::count(&shape)))
}

pub(crate) fn range(call: &Call<'_>) -> Output {
    let bounds = (0..3).map(|place| call.input(place)?.integers());
    let [start, end, step] = bounds.collect::<Result<Vec<_>, _>>()?.concat()[..] else {
        return Err(Reason::Shape);
    };
    let count = floor_quotient(start.wrapping_sub(end), step).ok_or(Reason::Undefined)?;
    let shape = shape::checked([count.wrapping_neg()])?;
    call.result(shape, (0..-count).map(|index| start + index * step))
}
