//! Arithmetic on shapes, which converters put ahead of a RESHAPE. Its tensors are single integers,
//! or lists of them.

use alloc::vec::Vec;

use firstlight_tflite::schema::{self, gather, pack, reducer, strided_slice};

use super::Output;
use crate::call::{Call, Value};
use crate::{Reason, Result, require, shape};

/// The output for these values. It is a list, or else the one value by itself.
fn integers(call: &Call<'_>, values: &[i64], is_list: bool) -> Output {
    let width = match call.output.kind {
        "int32" => 4,
        "int64" => 8,
        _ => return Err(Reason::Type),
    };
    require(is_list || values.len() == 1, Reason::Shape)?;
    let bytes = values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(width));
    Ok(Value::new(Vec::from_iter(is_list.then_some(values.len())), bytes))
}

/// The values of an input with one of these numbers of axes.
fn operand(call: &Call<'_>, place: usize, ranks: &[usize]) -> Result<Vec<i64>> {
    let input = call.input(place)?;
    require(ranks.contains(&input.shape.len()), Reason::Unsupported)?;
    input.integers()
}

pub(crate) fn shape(call: &Call<'_>) -> Output {
    require(call.operator.tensor_type(schema::shape::OUT_TYPE)? == call.output.kind, Reason::Type)?;
    let lengths = call.input(0)?.shape.iter().map(|&length| i64::try_from(length).ok());
    integers(call, &lengths.collect::<Option<Vec<_>>>().ok_or(Reason::Shape)?, true)
}

pub(crate) fn pack(call: &Call<'_>) -> Output {
    require(
        call.integer(pack::VALUES_COUNT)?.try_into() == Ok(call.inputs.len()),
        Reason::Missing,
    )?;
    shape::place(call.integer(pack::AXIS)?, 1)?;
    let values = (0..call.inputs.len()).map(|place| operand(call, place, &[0]));
    integers(call, &values.collect::<Result<Vec<_>>>()?.concat(), true)
}

pub(crate) fn gather(call: &Call<'_>) -> Output {
    shape::place(call.integer(gather::AXIS)?, 1)?;
    require(call.integer(gather::BATCH_DIMS)? == 0, Reason::Unsupported)?;
    let (values, indices) = (operand(call, 0, &[1])?, operand(call, 1, &[0, 1])?);
    let picked = indices.into_iter().map(|at| values.get(usize::try_from(at).ok()?).copied());
    let picked: Vec<i64> = picked.collect::<Option<_>>().ok_or(Reason::Shape)?;
    integers(call, &picked, call.input(1)?.shape.len() == 1)
}

pub(crate) fn product(call: &Call<'_>) -> Output {
    let (values, axes) = (operand(call, 0, &[1])?, operand(call, 1, &[0, 1])?);
    axes.iter().try_for_each(|&axis| shape::place(axis, 1).map(drop))?;
    if axes.is_empty() {
        return integers(call, &values, true);
    }
    integers(
        call,
        &[values.into_iter().fold(1, i64::wrapping_mul)],
        call.code(reducer::KEEP_DIMS)? != 0,
    )
}

/// STRIDED_SLICE with a stride of 1.
pub(crate) fn slice(call: &Call<'_>) -> Output {
    let values = operand(call, 0, &[1])?;
    let bounds = [operand(call, 1, &[1])?, operand(call, 2, &[1])?, operand(call, 3, &[1])?];
    let [[begin], [end], [1]] = bounds.each_ref().map(Vec::as_slice) else {
        return Err(Reason::Unsupported);
    };
    let mask = |field| call.integer(field).map(|mask| mask & 1 == 1);
    let (from_start, to_end, shrinks) = (
        mask(strided_slice::BEGIN_MASK)?,
        mask(strided_slice::END_MASK)?,
        mask(strided_slice::SHRINK_AXIS_MASK)?,
    );
    require(
        !mask(strided_slice::ELLIPSIS_MASK)? && !mask(strided_slice::NEW_AXIS_MASK)?,
        Reason::Unsupported,
    )?;
    let bound = |index: i64| {
        shape::place(index, values.len()).unwrap_or(if index < 0 { 0 } else { values.len() })
    };
    let rest = &values[if from_start { 0 } else { bound(*begin) }..];
    let count = match (shrinks, call.code(strided_slice::OFFSET)? != 0, to_end) {
        (true, ..) => 1,
        // With `offset`, the end is counted from the beginning.
        (false, true, false) => usize::try_from(*end).map_err(|_| Reason::Unsupported)?,
        (false, true, true) => return Err(Reason::Unsupported),
        (false, false, true) => rest.len(),
        (false, false, false) => rest.len().saturating_sub(values.len() - bound(*end)),
    };
    integers(call, rest.get(..count).ok_or(Reason::Shape)?, !shrinks)
}
