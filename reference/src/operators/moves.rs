//! Operators that move elements or give them another shape, and never change one.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_tflite::schema::{activation, concatenation, reshape, squeeze};

use super::Output;
use crate::call::{Call, Value};
use crate::{Reason, Result, require, shape};

/// The first input's bytes in another shape.
fn reshaped(call: &Call<'_>, shape: Vec<usize>) -> Output {
    let (input, shape) = (call.input(0)?, shape::checked(shape)?);
    require(input.tensor.kind == call.output.kind, Reason::Type)?;
    require(shape::count(&shape) == shape::count(input.shape), Reason::Shape)?;
    Ok(Value::new(shape, input.bytes.iter().copied()))
}

pub(crate) fn reshape(call: &Call<'_>) -> Output {
    let mut lengths = match call.input(1) {
        Ok(list) if list.tensor.kind == "int32" && list.shape.len() == 1 => list.integers()?,
        _ => {
            let option = call.operator.list(reshape::NEW_SHAPE)?.iter().take(shape::MAX_RANK + 1);
            // Old converters wrote a scalar's shape as [0].
            Some(Vec::from_iter(option.map(i64::from))).filter(|it| it != &[0]).unwrap_or_default()
        }
    };
    let open = lengths.iter().position(|&length| length == -1).inspect(|&axis| lengths[axis] = 1);
    let mut shape = shape::checked(lengths)?;
    if let Some(axis) = open {
        shape[axis] = shape::count(call.input(0)?.shape) / shape::count(&shape).max(1);
    }
    reshaped(call, shape)
}

pub(crate) fn squeeze(call: &Call<'_>) -> Output {
    let (shape, listed) = (call.input(0)?.shape, call.operator.list(squeeze::SQUEEZE_DIMS)?);
    let mut goes = Vec::from_iter(shape.iter().map(|&length| listed.is_empty() && length == 1));
    for axis in listed {
        goes[shape::place(axis.into(), shape.len())?] = true;
    }
    reshaped(call, (0..shape.len()).filter(|&axis| !goes[axis]).map(|axis| shape[axis]).collect())
}

pub(crate) fn expand_dims(call: &Call<'_>) -> Output {
    let mut shape = call.input(0)?.shape.to_vec();
    let [axis] = call.input(1)?.integers()?[..] else { return Err(Reason::Shape) };
    shape.insert(shape::place(axis, shape.len() + 1)?, 1);
    reshaped(call, shape)
}

pub(crate) fn pad(call: &Call<'_>) -> Output {
    let ((input, _), amounts) = (call.int8(0)?, call.input(1)?.integers()?);
    require(amounts.len() == 2 * input.shape.len(), Reason::Shape)?;
    let amounts = amounts.into_iter().map(|it| u32::try_from(it).ok().map(|it| it as usize));
    let amounts: Vec<usize> = amounts.collect::<Option<_>>().ok_or(Reason::Shape)?;
    let sides = amounts.as_chunks().0;
    let lengths = input.shape.iter().zip(sides).map(|(own, [before, after])| before + own + after);
    let shape = shape::checked(lengths)?;
    let filler = match call.input(2).map(|value| value.bytes) {
        Ok(&[byte]) => byte,
        Ok(_) => return Err(Reason::Shape),
        Err(_) => call.int8_output()?.zero.to_le_bytes()[0],
    };
    let (mut bytes, strides) = (vec![filler; shape::count(&shape)], shape::strides(&shape));
    let first: usize = sides.iter().zip(&strides).map(|([before, _], step)| before * step).sum();
    for (&byte, offset) in input.bytes.iter().zip(shape::offsets(input.shape, strides)) {
        bytes[first + offset] = byte;
    }
    Ok(Value::new(shape, bytes))
}

pub(crate) fn concatenation(call: &Call<'_>) -> Output {
    require(
        call.code(concatenation::FUSED_ACTIVATION_FUNCTION)? == activation::NONE,
        Reason::Unsupported,
    )?;
    let parts =
        (0..call.inputs.len()).map(|place| call.input(place)).collect::<Result<Vec<_>>>()?;
    let first = call.input(0)?.shape;
    let axis = shape::place(call.integer(concatenation::AXIS)?, first.len())?;
    let (outer, inner) = (&first[..axis], &first[axis + 1..]);
    for part in &parts {
        require(part.tensor.kind == call.output.kind, Reason::Type)?;
        let joins = part.shape.starts_with(outer) && part.shape.get(axis + 1..) == Some(inner);
        require(joins, Reason::Shape)?;
    }
    let length = parts.iter().map(|part| part.shape[axis]).sum();
    let (shape, rows) = (shape::checked([outer, &[length], inner].concat())?, shape::count(outer));
    let mut bytes = Vec::new();
    for row in 0..rows {
        for part in &parts {
            let size = part.bytes.len() / rows;
            bytes.extend_from_slice(&part.bytes[row * size..][..size]);
        }
    }
    Ok(Value::new(shape, bytes))
}
