//! Operators that pick each element of their output from somewhere in their input.

use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Ordering;

use firstlight_tflite::schema::{gather, mirror_pad, space_to_depth};

use super::Output;
use crate::call::{Call, Operand};
use crate::{Reason, Result, require, shape};

/// For the coordinates of each element of the output, `source` sets those in `input`. If it returns
/// false, the element is padding.
fn padded(
    call: &Call<'_>,
    input: Operand<'_>,
    shape: &[usize],
    source: impl Fn(&[usize], &mut [usize]) -> bool,
) -> Output {
    require(input.tensor.kind == call.output.kind, Reason::Type)?;
    let shape = shape::checked(shape.iter().copied())?;
    let (mut to, mut from) = (vec![0; shape.len()], vec![0; input.shape.len()]);
    let (padding, mut is_inside) = (call.output.zeros.iter().next().unwrap_or(0), true);
    let elements = (0..shape::count(&shape)).map(|_| {
        let is_picked = source(&to, &mut from);
        shape::advance(&shape, &mut to);
        is_inside &= !is_picked || from.iter().zip(input.shape).all(|(at, length)| at < length);
        if is_picked && is_inside { input.at(shape::offset(input.shape, &from)) } else { padding }
    });
    let output = call.result(&shape[..], elements);
    require(is_inside, Reason::Index).and(output)
}

/// The same without padding, where `source` gives the coordinate on one of the input's axes.
pub(super) fn picked(
    call: &Call<'_>,
    input: Operand<'_>,
    shape: &[usize],
    source: impl Fn(&[usize], usize) -> usize,
) -> Output {
    padded(call, input, shape, |to, from| {
        from.iter_mut().enumerate().for_each(|(axis, at)| *at = source(to, axis));
        true
    })
}

/// An input of `count` integers, none of them negative or huge.
pub(super) fn lengths(call: &Call<'_>, place: usize, count: usize) -> Result<Vec<usize>> {
    let values = call.input(place)?.integers()?;
    require(values.len() == count, Reason::Shape)?;
    let length = |value| u32::try_from(value).map(|it| it as usize).map_err(|_| Reason::Shape);
    values.into_iter().map(length).collect()
}

pub(crate) fn transpose(call: &Call<'_>) -> Output {
    let (input, order) = (call.input(0)?, call.input(1)?.integers()?);
    let order = order.into_iter().map(|axis| shape::place(axis, input.shape.len()));
    let order = order.collect::<Result<Vec<_>>>()?;
    let places = (0..input.shape.len()).map(|axis| order.iter().position(|&it| it == axis));
    let places: Vec<usize> = places.collect::<Option<_>>().ok_or(Reason::Shape)?;
    let shape = Vec::from_iter(order.iter().map(|&axis| input.shape[axis]));
    picked(call, input, &shape, |to, axis| to[places[axis]])
}

pub(crate) fn tile(call: &Call<'_>) -> Output {
    let input = call.input(0)?;
    let times = lengths(call, 1, input.shape.len())?;
    let shape = Vec::from_iter(input.shape.iter().zip(times).map(|(length, times)| length * times));
    picked(call, input, &shape, |to, axis| to[axis] % input.shape[axis])
}

pub(crate) fn broadcast(call: &Call<'_>) -> Output {
    let (input, shape) = (call.input(0)?, shape::checked(call.input(1)?.integers()?)?);
    require(shape::broadcast(input.shape, &shape)? == shape, Reason::Shape)?;
    let added = shape.len() - input.shape.len();
    picked(call, input, &shape, |to, axis| to[added + axis] % input.shape[axis])
}

pub(crate) fn reverse(call: &Call<'_>) -> Output {
    let (input, axes) = (call.input(0)?, call.input(1)?.integers()?);
    let axes = axes.into_iter().map(|axis| shape::place(axis, input.shape.len()));
    let axes = axes.collect::<Result<Vec<_>>>()?;
    picked(call, input, input.shape, |to, axis| match axes.contains(&axis) {
        true => input.shape[axis] - 1 - to[axis],
        false => to[axis],
    })
}

pub(crate) fn mirror(call: &Call<'_>) -> Output {
    let input = call.input(0)?;
    let sides = lengths(call, 1, 2 * input.shape.len())?;
    let length = |axis: usize| sides[2 * axis] + input.shape[axis] + sides[2 * axis + 1];
    // SYMMETRIC repeats the edge, and REFLECT does not.
    let edge = usize::from(call.flag(mirror_pad::MODE)?);
    picked(call, input, &Vec::from_iter((0..input.shape.len()).map(length)), |to, axis| {
        match to[axis].checked_sub(sides[2 * axis]) {
            None => sides[2 * axis] - to[axis] - edge,
            Some(at) if at < input.shape[axis] => at,
            Some(at) => (2 * input.shape[axis] + edge).wrapping_sub(at + 2),
        }
    })
}

fn block_size(call: &Call<'_>) -> Result<usize> {
    super::window::step(call, space_to_depth::BLOCK_SIZE, 0)
}

pub(crate) fn space_to_depth(call: &Call<'_>) -> Output {
    let (input, side) = (call.input(0)?, block_size(call)?);
    let [batch, height, width, depth] = input.lengths()?;
    picked(call, input, &[batch, height / side, width / side, depth * side * side], |to, axis| {
        let in_block = to[3] / depth;
        [to[0], to[1] * side + in_block / side, to[2] * side + in_block % side, to[3] % depth][axis]
    })
}

pub(crate) fn depth_to_space(call: &Call<'_>) -> Output {
    let (input, side) = (call.input(0)?, block_size(call)?);
    let [batch, height, width, depth] = input.lengths()?;
    let depth = depth / side / side;
    picked(call, input, &[batch, height * side, width * side, depth], |to, axis| {
        let in_block = to[1] % side * side + to[2] % side;
        [to[0], to[1] / side, to[2] / side, in_block * depth + to[3]][axis]
    })
}

/// A block's length along each axis between the batch and the channels, and the amounts at its ends.
fn blocks(call: &Call<'_>) -> Result<(Vec<usize>, Vec<usize>)> {
    let axes = call.input(0)?.shape.len().checked_sub(2).ok_or(Reason::Shape)?;
    let block = shape::checked(lengths(call, 1, axes)?)?;
    require(!block.contains(&0) && !call.input(0)?.bytes.is_empty(), Reason::Shape)?;
    Ok((block, lengths(call, 2, 2 * axes)?))
}

pub(crate) fn space_to_batch(call: &Call<'_>) -> Output {
    let (input, (block, ends)) = (call.input(0)?, blocks(call)?);
    let mut shape = input.shape.to_vec();
    shape[0] *= shape::count(&block);
    for (axis, side) in block.iter().enumerate() {
        shape[axis + 1] = (ends[2 * axis] + shape[axis + 1] + ends[2 * axis + 1]) / side;
    }
    padded(call, input, &shape, |to, from| {
        from.copy_from_slice(to);
        from[0] %= input.shape[0];
        let mut in_block = to[0] / input.shape[0];
        block.iter().enumerate().rev().all(|(axis, side)| {
            from[axis + 1] = (to[axis + 1] * side + in_block % side).wrapping_sub(ends[2 * axis]);
            in_block /= side;
            from[axis + 1] < input.shape[axis + 1]
        })
    })
}

pub(crate) fn batch_to_space(call: &Call<'_>) -> Output {
    let (input, (block, ends)) = (call.input(0)?, blocks(call)?);
    let mut shape = input.shape.to_vec();
    shape[0] /= shape::count(&block);
    for (axis, side) in block.iter().enumerate() {
        let cropped = ends[2 * axis] + ends[2 * axis + 1];
        shape[axis + 1] = (shape[axis + 1] * side).saturating_sub(cropped);
    }
    padded(call, input, &shape, |to, from| {
        from.copy_from_slice(to);
        let mut in_block = 0;
        for (axis, side) in block.iter().enumerate() {
            let at = to[axis + 1] + ends[2 * axis];
            (from[axis + 1], in_block) = (at / side, in_block * side + at % side);
        }
        from[0] += in_block * shape[0];
        true
    })
}

/// The index at an offset. A negative one is out of range.
fn index(indices: Operand<'_>, offset: usize) -> usize {
    usize::try_from(indices.at(offset)).unwrap_or(usize::MAX)
}

fn along(
    call: &Call<'_>,
    [input, indices]: [Operand<'_>; 2],
    axis: usize,
    shared: usize,
) -> Output {
    let is_shared = indices.shape.get(..shared) == input.shape.get(..shared);
    require(shared <= axis && axis < input.shape.len() && is_shared, Reason::Shape)?;
    let own = &indices.shape[shared..];
    let shape = [&input.shape[..axis], own, &input.shape[axis + 1..]].concat();
    picked(call, input, &shape, |to, wanted| match wanted.cmp(&axis) {
        Ordering::Less => to[wanted],
        Ordering::Greater => to[wanted + own.len() - 1],
        Ordering::Equal => {
            let batch = shape::offset(&indices.shape[..shared], to);
            index(indices, batch * shape::count(own) + shape::offset(own, &to[axis..]))
        }
    })
}

pub(crate) fn gather(call: &Call<'_>) -> Output {
    let (input, indices) = (call.input(0)?, call.input(1)?);
    let shared = match call.integer(gather::BATCH_DIMS)? {
        count @ 0.. => shape::place(count, indices.shape.len() + 1)?,
        from_end => shape::place(from_end, indices.shape.len())?,
    };
    let axis = shape::place(call.integer(gather::AXIS)?, input.shape.len())?;
    along(call, [input, indices], axis, shared)
}

pub(crate) fn embedding(call: &Call<'_>) -> Output {
    along(call, [call.input(1)?, call.input(0)?], 0, 0)
}

pub(crate) fn gather_by_coordinates(call: &Call<'_>) -> Output {
    let (input, indices) = (call.input(0)?, call.input(1)?);
    let (&depth, outer) = indices.shape.split_last().ok_or(Reason::Shape)?;
    let shape = [outer, input.shape.get(depth..).ok_or(Reason::Shape)?].concat();
    picked(call, input, &shape, |to, axis| match axis.checked_sub(depth) {
        None => index(indices, shape::offset(outer, to) * depth + axis),
        Some(inner) => to[outer.len() + inner],
    })
}
