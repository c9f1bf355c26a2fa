//! Shapes, and walks over the elements of row-major tensors.

use alloc::vec;
use alloc::vec::Vec;

use crate::{Reason, Result, require};

pub(crate) const MAX_RANK: usize = 8;
const MAX_ELEMENTS: usize = 128 << 20;

/// A shape that is small enough to allocate.
pub(crate) fn checked<T: TryInto<usize>>(
    lengths: impl IntoIterator<Item = T>,
) -> Result<Vec<usize>> {
    let lengths = lengths.into_iter().take(MAX_RANK + 1).map(|length| length.try_into().ok());
    let shape: Vec<usize> = lengths.collect::<Option<_>>().ok_or(Reason::Shape)?;
    let size = shape.iter().fold(1_usize, |size, &length| size.saturating_mul(length.max(1)));
    require(shape.len() <= MAX_RANK && size <= MAX_ELEMENTS, Reason::Shape)?;
    Ok(shape)
}

pub(crate) fn count(shape: &[usize]) -> usize {
    shape.iter().product()
}

/// A place among `length`. A negative one counts from the end.
pub(crate) fn place(index: i64, length: usize) -> Result<usize> {
    let distance = usize::try_from(index.unsigned_abs()).ok();
    let place = if index < 0 { distance.and_then(|it| length.checked_sub(it)) } else { distance };
    place.filter(|&place| place < length).ok_or(Reason::Shape)
}

/// The step to the next element along each axis. It is 0 where there is no other, as broadcasting
/// needs it.
pub(crate) fn strides(shape: &[usize]) -> Vec<usize> {
    let stride = |axis: usize| if shape[axis] == 1 { 0 } else { count(&shape[axis + 1..]) };
    (0..shape.len()).map(stride).collect()
}

/// For each element of `shape` in order, its offset in a tensor with these strides.
pub(crate) fn offsets(shape: &[usize], strides: Vec<usize>) -> impl Iterator<Item = usize> {
    let (mut position, mut offset) = (vec![0; shape.len()], 0);
    (0..count(shape)).map(move |_| {
        let this = offset;
        for axis in (0..shape.len()).rev() {
            position[axis] += 1;
            offset += strides[axis];
            if position[axis] < shape[axis] {
                break;
            }
            offset -= strides[axis] * shape[axis];
            position[axis] = 0;
        }
        this
    })
}

/// The shape that two broadcast to.
pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let rank = a.len().max(b.len());
    let lengths = widened(a, rank).into_iter().zip(widened(b, rank));
    require(lengths.clone().all(|(a, b)| a == b || a == 1 || b == 1), Reason::Shape)?;
    checked(lengths.map(|(a, b)| if a == 1 { b } else { a }))
}

fn widened(shape: &[usize], rank: usize) -> Vec<usize> {
    [&vec![1; rank - shape.len()], shape].concat()
}

/// For each element of `whole`, the offset of the one that is broadcast to it from `own`.
pub(crate) fn sources(whole: &[usize], own: &[usize]) -> impl Iterator<Item = usize> {
    offsets(whole, strides(&widened(own, whole.len())))
}

/// The offset of the element with these coordinates.
pub(crate) fn offset(shape: &[usize], coordinates: &[usize]) -> usize {
    shape.iter().zip(coordinates).fold(0, |offset, (length, at)| offset * length + at)
}

/// Moves coordinates on to the next element.
pub(crate) fn advance(shape: &[usize], coordinates: &mut [usize]) {
    for (at, &length) in coordinates.iter_mut().zip(shape).rev() {
        *at += 1;
        if *at < length {
            return;
        }
        *at = 0;
    }
}
