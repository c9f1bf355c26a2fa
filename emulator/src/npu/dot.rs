//! The inner loops of the matrix engine: a product of two dense INT8 matrices.

#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code, reason = "the instructions are chosen at run time")]
mod x86;

use crate::Simd;

/// A and B, row by row, as the bytes of signed numbers. A has `depth` columns, and B has `n`.
#[derive(Clone, Copy)]
pub(super) struct Operands<'a> {
    pub a: &'a [u8],
    pub b: &'a [u8],
    pub depth: usize,
    pub n: usize,
}

/// A times B, row by row. The depth is below 2^17, so that every sum fits.
pub(super) fn product(simd: Simd, operands: Operands<'_>) -> Vec<i32> {
    match simd {
        #[cfg(target_arch = "x86_64")]
        _ if let Some(sums) = x86::product(simd, operands) => sums,
        _ => portable(operands),
    }
}

/// The compiler turns the inner sum into multiply-and-add instructions.
fn portable(Operands { a, b, depth, n }: Operands<'_>) -> Vec<i32> {
    let widen = |byte: &u8| i16::from(byte.cast_signed());
    let rows = Vec::from_iter(a.iter().map(widen));
    let mut columns = Vec::with_capacity(b.len());
    (0..n).for_each(|column| columns.extend(b[column..].iter().step_by(n).map(widen)));
    let mut sums = Vec::with_capacity(a.len() / depth * n);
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
            let operands = Operands { a: &a, b: &b, depth, n };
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
                let sums = product(simd, Operands { a: &a, b: &b, depth, n: 2 });
                assert_eq!(sums, [sum; 4], "{simd:?}");
            }
        }
    }
}
