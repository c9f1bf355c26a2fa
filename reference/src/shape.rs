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
