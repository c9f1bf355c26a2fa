//! The products of two tensors that are both computed, as attention has them.
//!
//! A product takes INT8 matrices without zero points. So an INT16 operand goes in as two, its high
//! bytes and its low bytes less 128, and the sums of rows and columns make up for what is left over.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use firstlight_gemm::{Product, Shape};
use firstlight_protocol::bundle::{Multiplier, TensorType};

use crate::convolution::pieces;
use crate::fixed_point::{scale_rounding_twice, scale_wide};
use crate::strided::pairs;
use crate::{Input, Multiply, Output, Result};

/// The largest product, whose operands fit the firmware's heap.
const PIECE: Shape = Shape { m: 128, n: 128, k: 512 };

/// One matrix of an operand.
struct Matrix<'a> {
    input: Input<'a>,
    first: usize,
    /// The elements from one row to the next, and from one column to the next.
    strides: [usize; 2],
}

impl Matrix<'_> {
    fn width(&self) -> usize {
        self.input.ty.element.bytes() as usize
    }

    /// What an element less its zero point has beyond its bytes' weighted sum.
    fn excess(&self) -> i64 {
        if self.width() == 2 { 128 } else { -i64::from(self.input.ty.zero_point) }
    }

    /// One byte of each element of a part, as a signed number.
    fn plane(&self, rows: &Range<usize>, columns: &Range<usize>, byte: usize) -> Vec<i8> {
        let (width, mut plane) = (self.width(), Vec::with_capacity(rows.len() * columns.len()));
        let flip = if byte + 1 < width { 0x80 } else { 0 };
        for row in rows.clone().map(|row| self.first + row * self.strides[0]) {
            let at = |column| (row + column * self.strides[1]) * width + byte;
            plane.extend(columns.clone().map(|it| (self.input.bytes[at(it)] ^ flip).cast_signed()));
        }
        plane
    }
}

/// Adds the products of some terms to the sums of some rows and columns.
fn accumulate(
    multiply: &mut Multiply<'_>,
    [a, b]: &[Matrix<'_>; 2],
    [rows, columns, terms]: [&Range<usize>; 3],
    sums: &mut [i64],
) -> Result<()> {
    let shape @ Shape { m, n, k } = Shape { m: rows.len(), n: columns.len(), k: terms.len() };
    let (mut products, constant) =
        (vec![0; m * n], a.excess() * b.excess() * k.cast_signed() as i64);
    for bytes in 0..a.width() * b.width() {
        let (of_a, of_b) = (bytes / b.width(), bytes % b.width());
        let (left, right) = (a.plane(rows, terms, of_a), b.plane(terms, columns, of_b));
        multiply(Product::dense(shape, &left, &right, &mut products)?)?;
        // Each plane meets the other operand's excess once.
        let mut by_column = vec![if bytes == 0 { constant } else { 0 }; n];
        for row in right.chunks(n).filter(|_| of_a == 0) {
            let gain = a.excess() << (8 * of_b);
            by_column.iter_mut().zip(row).for_each(|(sum, &it)| *sum += gain * i64::from(it));
        }
        for ((sums, products), row) in
            sums.chunks_mut(n).zip(products.chunks(n)).zip(left.chunks(k))
        {
            let gain = if of_b == 0 { b.excess() << (8 * of_a) } else { 0 };
            let by_row = gain * row.iter().map(|&it| i64::from(it)).sum::<i64>();
            for ((sum, &product), by_column) in sums.iter_mut().zip(products).zip(&by_column) {
                *sum += (i64::from(product) << (8 * (of_a + of_b))) + by_row + by_column;
            }
        }
    }
    Ok(())
}

pub(crate) fn batches(
    multiply: &mut Multiply<'_>,
    transposed: [bool; 2],
    multiplier: Multiplier,
    inputs: &[Input<'_>],
    mut to: Output<'_>,
) -> Result<()> {
    let types = [inputs[0].ty, inputs[1].ty, to.ty];
    let [m, n] = [2, 1].map(|back| to.ty.shape[to.ty.shape.len() - back] as usize);
    let batches =
        types.map(|ty| TensorType { shape: ty.shape[..ty.shape.len() - 2].into(), ..*ty });
    let k = inputs[0].count() / batches[0].count() as usize / m;
    let scale = if to.ty.element.bytes() == 2 { scale_wide } else { scale_rounding_twice };
    let mut product = |[of_a, of_b, number]: [usize; 3]| {
        let matrix = |side: usize, number: usize, rows: usize, columns: usize| Matrix {
            input: inputs[side],
            first: number * rows * columns,
            strides: if transposed[side] { [1, rows] } else { [columns, 1] },
        };
        let operands = [matrix(0, of_a, m, k), matrix(1, of_b, k, n)];
        for rows in pieces(0..m, PIECE.m) {
            for columns in pieces(0..n, PIECE.n) {
                let mut sums = vec![0; rows.len() * columns.len()];
                for terms in pieces(0..k, PIECE.k) {
                    accumulate(multiply, &operands, [&rows, &columns, &terms], &mut sums)?;
                }
                for (row, sums) in rows.clone().zip(sums.chunks(columns.len())) {
                    let results = ((number * m + row) * n + columns.start..).zip(sums);
                    results.for_each(|(index, &sum)| to.put_centred(index, scale(sum, multiplier)));
                }
            }
        }
        Ok(())
    };
    let mut result = Ok(());
    pairs(batches.each_ref(), &mut |numbers| {
        if result.is_ok() {
            result = product(numbers);
        }
    });
    result
}
