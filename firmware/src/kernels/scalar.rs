//! The scalar kernel: a dot product for each result, with no packing.

use core::arch::asm;

use super::{Operands, Product, Shape};

/// The sum of `row[i] * column[i * stride]`.
fn dot(row: &[i8], column: &[i8], stride: usize) -> i32 {
    assert!(!row.is_empty() && (row.len() - 1) * stride < column.len());
    let sum;
    // SAFETY: it reads each element of `row`, and as many of `column`, which the assertion covers.
    unsafe {
        asm!(
            "0: ldrsb {x:w}, [{row}], #1",
            "ldrsb {y:w}, [{column}]",
            "add {column}, {column}, {stride}",
            "subs {left}, {left}, #1",
            "madd {sum:w}, {x:w}, {y:w}, {sum:w}",
            "b.ne 0b",
            row = inout(reg) row.as_ptr() => _,
            column = inout(reg) column.as_ptr() => _,
            stride = in(reg) stride,
            left = inout(reg) row.len() => _,
            sum = inout(reg) 0 => sum,
            x = out(reg) _,
            y = out(reg) _,
            options(nostack, readonly),
        );
    }
    sum
}

#[inline(never)]
pub(crate) fn multiply(product: Product<'_>) {
    let Operands { shape: Shape { m, n, k }, a, b, c, strides: [sa, sb, sc] } =
        product.into_operands();
    for i in 0..m {
        for (j, sum) in c[i * sc..][..n].iter_mut().enumerate() {
            *sum = dot(&a[i * sa..][..k], &b[j..], sb);
        }
    }
}
