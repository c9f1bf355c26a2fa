//! Operators that give a tensor another shape, pad it, or join it to others.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_tflite::schema::{activation, concatenation, pack, reshape, squeeze};

use super::Output;
use crate::call::{Call, Operand, Quantisation};
use crate::value::Value;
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
    let (input, amounts) = (call.input(0)?, call.input(1)?.integers()?);
    require(input.tensor.kind == call.output.kind, Reason::Type)?;
    require(amounts.len() == 2 * input.shape.len(), Reason::Shape)?;
    let amounts = amounts.into_iter().map(|it| u32::try_from(it).ok().map(|it| it as usize));
    let amounts: Vec<usize> = amounts.collect::<Option<_>>().ok_or(Reason::Shape)?;
    let sides = amounts.as_chunks().0;
    let lengths = input.shape.iter().zip(sides).map(|(own, [before, after])| before + own + after);
    let shape = shape::checked(lengths)?;
    let filler = match call.input(2) {
        Ok(value) if value.bytes.len() == input.width => value.at(0),
        Ok(_) => return Err(Reason::Shape),
        Err(_) => call.output.zeros.iter().next().unwrap_or(0),
    };
    let (mut elements, strides) = (vec![filler; shape::count(&shape)], shape::strides(&shape));
    let first: usize = sides.iter().zip(&strides).map(|([before, _], step)| before * step).sum();
    for (element, offset) in input.elements().zip(shape::offsets(input.shape, strides)) {
        elements[first + offset] = element;
    }
    call.result(shape, elements)
}

/// A part's bytes. LiteRT takes only `uint8` to the output's scale, and does that in `f32`.
fn rescaled(call: &Call<'_>, part: Operand<'_>) -> Vec<u8> {
    match (Quantisation::of(part.tensor), call.target()) {
        (Ok(from), Ok(to))
            if call.output.kind == "uint8" && (from.scale, from.zero) != (to.scale, to.zero) =>
        {
            let factor = from.scale * (1.0 / to.scale);
            let shift = -from.zero as f32 * factor;
            #[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
            let byte =
                |&it: &u8| (libm::roundf(f32::from(it) * factor + shift) + to.zero as f32) as u8;
            part.bytes.iter().map(byte).collect()
        }
        _ => part.bytes.to_vec(),
    }
}

/// Takes turns among the parts, with an equal piece of each for every one of the `rows`.
fn interleaved(shape: Vec<usize>, rows: usize, parts: &[Vec<u8>]) -> Output {
    let mut bytes = Vec::new();
    for row in 0..rows {
        for part in parts {
            let size = part.len() / rows;
            bytes.extend_from_slice(&part[row * size..][..size]);
        }
    }
    Ok(Value::new(shape, bytes))
}

fn parts<'a>(call: &Call<'a>) -> Result<Vec<Operand<'a>>> {
    let parts =
        (0..call.inputs.len().max(1)).map(|it| call.input(it)).collect::<Result<Vec<_>>>()?;
    require(parts.iter().all(|it| it.tensor.kind == call.output.kind), Reason::Type).map(|()| parts)
}

pub(crate) fn concatenation(call: &Call<'_>) -> Output {
    require(
        call.code(concatenation::FUSED_ACTIVATION_FUNCTION)? == activation::NONE,
        Reason::Unsupported,
    )?;
    let (parts, first) = (parts(call)?, call.input(0)?.shape);
    let axis = shape::place(call.integer(concatenation::AXIS)?, first.len())?;
    let (outer, inner) = (&first[..axis], &first[axis + 1..]);
    let joins =
        |it: &Operand<'_>| it.shape.starts_with(outer) && it.shape.get(axis + 1..) == Some(inner);
    require(parts.iter().all(joins), Reason::Shape)?;
    let length = parts.iter().map(|part| part.shape[axis]).sum();
    let shape = shape::checked([outer, &[length], inner].concat())?;
    let parts = Vec::from_iter(parts.into_iter().map(|part| rescaled(call, part)));
    interleaved(shape, shape::count(outer), &parts)
}

pub(crate) fn pack(call: &Call<'_>) -> Output {
    let (parts, first) = (parts(call)?, call.input(0)?.shape);
    require(call.integer(pack::VALUES_COUNT)?.try_into() == Ok(parts.len()), Reason::Missing)?;
    require(parts.iter().all(|part| part.shape == first), Reason::Shape)?;
    let (outer, inner) = first.split_at(shape::place(call.integer(pack::AXIS)?, first.len() + 1)?);
    let shape = shape::checked([outer, &[parts.len()], inner].concat())?;
    interleaved(
        shape,
        shape::count(outer),
        &Vec::from_iter(parts.iter().map(|it| it.bytes.to_vec())),
    )
}
