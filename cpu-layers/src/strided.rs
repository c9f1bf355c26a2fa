//! Goes through several tensors together, with broadcasting.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_protocol::bundle::TensorType;

/// Calls `visit` for each element of `shape` in order, with its index in tensors of these strides.
/// Indices wrap around, so a stride may stand for a negative one.
pub(crate) fn walk<const N: usize>(
    shape: &[u32],
    strides: &[Vec<usize>; N],
    mut visit: impl FnMut([usize; N]),
) {
    fn descend<const N: usize>(
        shape: &[u32],
        strides: [&[usize]; N],
        at: [usize; N],
        visit: &mut impl FnMut([usize; N]),
    ) {
        let Some((&length, inner)) = shape.split_first() else { return visit(at) };
        for index in 0..length as usize {
            let at =
                core::array::from_fn(|n| at[n].wrapping_add(index.wrapping_mul(strides[n][0])));
            match inner {
                [] => visit(at),
                _ => descend(inner, strides.map(|strides| &strides[1..]), at, visit),
            }
        }
    }
    descend(shape, strides.each_ref().map(Vec::as_slice), [0; N], &mut visit);
}

/// The strides of `shape` when it is broadcast to `rank` axes.
pub(crate) fn strides(shape: &[u32], rank: usize) -> Vec<usize> {
    let (mut strides, mut stride) = (vec![0; rank], 1);
    for (slot, &length) in strides.iter_mut().rev().zip(shape.iter().rev()) {
        *slot = if length > 1 { stride } else { 0 };
        stride *= length as usize;
    }
    strides
}

/// Visits each element of the third tensor, with those of the first two that broadcast to it.
pub(crate) fn pairs(types: [&TensorType; 3], visit: &mut dyn FnMut([usize; 3])) {
    let shape = &types[2].shape;
    walk(shape, &types.map(|ty| strides(&ty.shape, shape.len())), visit);
}
