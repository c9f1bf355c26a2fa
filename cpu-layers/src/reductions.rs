//! Operators over whole axes.

use alloc::vec::Vec;

use firstlight_protocol::bundle::{ElementType, Multiplier};

use crate::fixed_point::{reciprocal_root, scale_rounding_twice};
use crate::strided::{strides, walk};
use crate::{Input, Output};

/// Calls a function with the index of each element that goes into one result.
type Elements<'a> = &'a dyn Fn(&mut dyn FnMut(usize));

/// Gives `reduce` the number and the elements of each result, over the axes in `axis_mask`.
fn over(axis_mask: u32, input: Input<'_>, reduce: &mut dyn FnMut(usize, Elements<'_>)) {
    let shape = &input.ty.shape;
    // The input's shape, with only the reduced axes or only the others longer than 1.
    let part = |reduced: bool| {
        let length =
            |(axis, &length)| if (axis_mask >> axis & 1 == 1) == reduced { length } else { 1 };
        Vec::from_iter((0_u32..).zip(shape).map(length))
    };
    let (reduced, strides, mut number) = (part(true), [strides(shape, shape.len())], 0);
    walk(&part(false), &strides, |[first]| {
        reduce(number, &|visit| walk(&reduced, &strides, |[offset]| visit(first + offset)));
        number += 1;
    });
}

pub(crate) fn sum(axis_mask: u32, multiplier: Multiplier, input: Input<'_>, mut to: Output<'_>) {
    over(axis_mask, input, &mut |number, elements| {
        let mut sum = 0;
        elements(&mut |index| {
            to.pace.advance(1);
            sum += input.centred(index);
        });
        to.put_centred(number, scale_rounding_twice(sum, multiplier));
    });
}

pub(crate) fn extreme(
    axis_mask: u32,
    lowest: bool,
    gives_index: bool,
    input: Input<'_>,
    mut to: Output<'_>,
) {
    over(axis_mask, input, &mut |number, elements| {
        let (mut best, mut place, mut seen) = (0, 0, 0);
        elements(&mut |index| {
            let value = input.at(index);
            if seen == 0 || value != best && (value < best) == lowest {
                (best, place) = (value, seen);
            }
            to.pace.advance(1);
            seen += 1;
        });
        to.put(number, if gives_index { place } else { best });
    });
}

pub(crate) fn normalise(input: Input<'_>, mut to: Output<'_>) {
    for first in (0..input.count()).step_by(input.row()) {
        let row = first..first + input.row();
        let root = reciprocal_root(row.clone().map(|index| input.centred(index).pow(2)).sum());
        // LiteRT multiplies by 128 ahead of the scaling for `uint8`, and as part of it for `int8`.
        let (gain, root) = match input.ty.element {
            ElementType::Int8 => (1, Multiplier { exponent: root.exponent + 7, ..root }),
            _ => (128, root),
        };
        row.for_each(|at| to.put_centred(at, scale_rounding_twice(gain * input.centred(at), root)));
    }
}
