//! What a kernel has to get right besides an ordinary product: edges, strides, alignment, -128, and
//! keeping to its operands. The `matmul` stage puts the built-in kernels through this, and an image
//! can do the same with its own.

use alloc::vec;

use firstlight_boot::layout::PAGE;
use firstlight_boot::mmu::fence::{self, Fenced};
use firstlight_gemm::{compare, operands};

use super::blocking::{SLAB_BYTES, SLAB_TERMS};
use super::{Kernel, Operands, Product, Shape};
use crate::Outcome;
use crate::cause::compute::KernelWrong;

/// What an output holds before a kernel has written it.
pub const POISON: i32 = 0x5a5a_5a5a;

const fn shape(m: usize, n: usize, k: usize) -> Shape {
    Shape { m, n, k }
}

/// Each size empty, below a tile, at one and past one; and every remainder of an unrolled loop.
const SHAPES: [Shape; 10] = [
    shape(0, 3, 3),
    shape(3, 0, 3),
    shape(3, 3, 0),
    shape(1, 1, 1),
    shape(8, 8, 8),
    shape(7, 9, 15),
    shape(9, 7, 17),
    shape(16, 8, 32),
    shape(2, 17, 41),
    shape(17, 16, 51),
];

/// More terms than a slab has, and more columns.
const PAST_A_SLAB: [Shape; 2] =
    [shape(9, 9, SLAB_TERMS + 9), shape(1, SLAB_BYTES / SLAB_TERMS + 9, SLAB_TERMS)];

/// Enough for the largest operand.
const PAGES: usize = 3;

/// Where operands lie in their pages, between two that are unmapped.
#[derive(Clone, Copy)]
enum Place {
    /// This many elements after the start.
    After(usize),
    /// Against the end.
    AtTheEnd,
}

/// Runs every trial, on the boot core. A kernel that leaves its operands takes a data abort.
pub fn all(kernel: &Kernel) -> Outcome {
    assert!(firstlight_boot::this_core::is_boot_core());
    // SAFETY: only this function takes the slots, on one core.
    let fenced = |slot| unsafe { Fenced::new(slot, PAGES) };
    let pages = &mut [fenced(0)?, fenced(1)?, fenced(2)?];
    for (seed, shape) in (1..).zip(SHAPES) {
        let odd = shape.dense().map(|stride| (stride + 2) | 1);
        for (strides, place) in [
            (shape.dense(), Place::After(0)),
            (shape.dense(), Place::AtTheEnd),
            (odd, Place::After(1)),
            (odd, Place::AtTheEnd),
            ([0, 1, odd[2]], Place::After(3)),
        ] {
            trial(kernel, pages, shape, strides, place, &mut operands(seed))?;
        }
    }
    for shape in PAST_A_SLAB {
        // The rows of B overlap, so that it is small.
        trial(kernel, pages, shape, [shape.k, 3, shape.n], Place::AtTheEnd, &mut operands(0))?;
    }
    lowest(kernel, shape(9, 9, 65))
}

/// Multiplies matrices of -128.
pub fn lowest(kernel: &Kernel, shape: Shape) -> Outcome {
    let (values, mut c) = (vec![i8::MIN; shape.k + shape.n], vec![POISON; shape.m * shape.n]);
    let strides = [0, 1, shape.n];
    kernel.multiply(Product::new(Operands {
        shape,
        a: &values,
        b: &values,
        c: &mut c,
        strides,
    })?)?;
    let expected = vec![i32::try_from(shape.k)? * 128 * 128; c.len()];
    compare(&c, &expected, shape.n, None).map_err(|mismatch| {
        KernelWrong { operands: &format_args!("{shape}, all -128"), mismatch }.into()
    })
}

fn trial(
    kernel: &Kernel,
    [a, b, c]: &mut [Fenced; 3],
    shape: Shape,
    strides: [usize; 3],
    place: Place,
    values: &mut dyn Iterator<Item = i8>,
) -> Outcome {
    let spans = shape.spans(strides);
    let (a, b, c) = (part(a, spans[0], place), part(b, spans[1], place), part(c, spans[2], place));
    a.iter_mut().chain(&mut *b).zip(values).for_each(|(element, value)| *element = value);
    c.fill(POISON);
    let mut expected = c.to_vec();
    Product::new(Operands { shape, a, b, c: &mut expected, strides })?.by_definition();
    kernel.multiply(Product::new(Operands { shape, a, b, c, strides })?)?;
    // The gaps between the rows are compared too, as columns past the last.
    compare(c, &expected, strides[2], None).map_err(|mismatch| {
        let [a, b, c] =
            [a.as_ptr().addr(), b.as_ptr().addr(), c.as_ptr().addr()].map(|at| at % PAGE);
        let operands =
            &format_args!("{shape}, strides {strides:?}, at page offsets {a}, {b} and {c}");
        KernelWrong { operands, mismatch }.into()
    })
}

fn part<T: fence::Integer>(pages: &mut Fenced, length: usize, place: Place) -> &mut [T] {
    let all = pages.elements();
    let start = match place {
        Place::After(offset) => offset,
        Place::AtTheEnd => all.len() - length,
    };
    &mut all[start..][..length]
}
