//! The inner loops of the matrix engine: a product of two INT8 matrices.

#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code, reason = "the instructions are chosen at run time")]
mod x86;

use crate::Simd;

/// Rows of signed bytes, of which the first starts at the first of the `bytes`.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a> {
    pub bytes: &'a [u8],
    pub rows: usize,
    pub columns: usize,
    pub stride: usize,
}

impl<'a> Matrix<'a> {
    pub(super) fn dense(bytes: &'a [u8], columns: usize) -> Self {
        Self { bytes, rows: bytes.len() / columns, columns, stride: columns }
    }

    #[inline(always)]
    fn row(self, row: usize) -> &'a [u8] {
        &self.bytes[row * self.stride..][..self.columns]
    }

    #[inline(always)]
    pub(super) fn each_row(self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.rows).map(move |row| self.row(row))
    }
}

/// A and B.
pub(super) type Operands<'a> = [Matrix<'a>; 2];

/// A times B, row by row. The depth is below 2^17, so that every sum fits.
pub(super) fn product(simd: Simd, operands: Operands<'_>) -> Vec<i32> {
    match simd {
        #[cfg(target_arch = "x86_64")]
        _ if let Some(sums) = x86::product(simd, operands) => sums,
        _ => portable(operands),
    }
}

/// The compiler turns the inner sum into multiply-and-add instructions.
fn portable([a, b]: Operands<'_>) -> Vec<i32> {
    let (widen, depth) = (|byte: &u8| i16::from(byte.cast_signed()), b.rows);
    let rows = Vec::from_iter(a.each_row().flatten().map(widen));
    let mut columns = Vec::with_capacity(depth * b.columns);
    (0..b.columns).for_each(|column| columns.extend(b.each_row().map(|row| widen(&row[column]))));
    let mut sums = Vec::with_capacity(a.rows * b.columns);
    for row in rows.chunks_exact(depth) {
        for column in columns.chunks_exact(depth) {
            let mut sum = 0_i32;
            for (&a, &b) in row.iter().zip(column) {
                sum = sum.wrapping_add(i32::from(a) * i32::from(b));
            }
            sums.push(sum);
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_path_gives_the_portable_product_of_any_shape() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let [m, n, depth] = [20, 70, 70].map(|most| random.usize(1..most));
            let [a, b] = [m, n].map(|side| {
                Vec::from_iter(
                    (0..side * depth).map(|_| [0x80, 0x7f, random.u8(..)][random.usize(..3)]),
                )
            });
            // Rows may overlap.
            let operands = [Matrix::dense(&a, depth), Matrix::dense(&b, n)]
                .map(|it| Matrix { stride: it.stride - random.usize(..2), ..it });
            for simd in Simd::available() {
                assert_eq!(product(simd, operands), portable(operands), "{simd:?} {m}x{n}x{depth}");
            }
        }
    }

    #[test]
    fn every_path_is_exact_on_the_extremes_at_the_greatest_depth() {
        let depth = (1 << 17) - 1;
        for (x, y) in [(-128_i8, -128_i8), (-128, 127), (127, -128), (127, 127)] {
            let [a, b] = [x, y].map(|value| vec![value.cast_unsigned(); 2 * depth]);
            let sum = i32::from(x) * i32::from(y) * i32::try_from(depth).unwrap();
            for simd in Simd::available() {
                let sums = product(simd, [Matrix::dense(&a, depth), Matrix::dense(&b, 2)]);
                assert_eq!(sums, [sum; 4], "{simd:?}");
            }
        }
    }
}
