//! The product on x86's dot-product instructions, a tile of sums at a time, held in registers.
//!
//! Each 32-bit lane multiplies a word of A's terms by a word of B's, and adds the products up. A word
//! has four bytes with VNNI, and two 16-bit numbers without. (AVX2's product of bytes saturates.)

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Matrix, Operands};
use crate::Simd;

/// The product, unless the host lacks these instructions or they are not x86's.
pub(super) fn product(simd: Simd, operands: Operands<'_>) -> Option<Vec<i32>> {
    let kernel: unsafe fn(Operands<'_>) -> Vec<i32> = match simd {
        Simd::Avx512Vnni => avx512_vnni,
        Simd::AvxVnni => avx_vnni,
        Simd::Avx2 => avx2,
        Simd::Portable => return None,
    };
    // SAFETY: `is_available` has found each feature that the kernel enables.
    simd.is_available().then(|| unsafe { kernel(operands) })
}

/// Packs a lane's terms, with zeros for any that are missing.
#[inline(always)]
fn word<const TERMS: usize>(terms: &[u8]) -> i32 {
    let term = |index: usize| terms.get(index).copied().unwrap_or(0);
    let wide = |index: usize| i32::from(term(index).cast_signed());
    match TERMS {
        4 => i32::from_le_bytes([term(0), term(1), term(2), term(3)]),
        _ => wide(0) & 0xffff | wide(1) << 16,
    }
}

/// A as words with the bits of `flip` inverted, and more rows to make up a multiple of `tile_rows`.
#[inline(always)]
fn pack_a<const TERMS: usize>(a: Matrix<'_>, tile_rows: usize, flip: i32) -> Vec<i32> {
    let length = a.rows.next_multiple_of(tile_rows) * a.columns.div_ceil(TERMS);
    let mut packed = Vec::with_capacity(length);
    for row in a.each_row() {
        let (whole, rest) = row.as_chunks::<TERMS>();
        packed.extend(whole.iter().map(|terms| word::<TERMS>(terms) ^ flip));
        packed.extend((!rest.is_empty()).then(|| word::<TERMS>(rest) ^ flip));
    }
    packed.resize(length, 0);
    packed
}

/// The words of `WIDTH` columns out of `TERMS` rows of B, from this corner on. Beyond B there are zeros.
#[inline(always)]
fn pack_b<const TERMS: usize, const WIDTH: usize>(
    b: Matrix<'_>,
    [row, first]: [usize; 2],
) -> [i32; WIDTH] {
    let (bits, mut words) = (32 / TERMS, [0; WIDTH]);
    let mut add = |term: usize, bytes: &[u8; WIDTH]| {
        for (word, byte) in words.iter_mut().zip(bytes) {
            *word |= (i32::from(byte.cast_signed()) & ((1 << bits) - 1)) << (term * bits);
        }
    };
    if row + TERMS <= b.rows && first + WIDTH <= b.columns {
        for term in 0..TERMS {
            add(term, &b.row(row + term)[first..].as_chunks().0[0]);
        }
        return words;
    }
    for term in 0..TERMS.min(b.rows - row) {
        let (mut padded, length) = ([0; WIDTH], WIDTH.min(b.columns - first));
        padded[..length].copy_from_slice(&b.row(row + term)[first..][..length]);
        add(term, &padded);
    }
    words
}

/// A kernel whose tile has `rows` rows of two vectors, which are `width` columns together.
macro_rules! kernel {
    (
        $name:ident, $features:literal, $vector:ty, $splat:ident,
        terms = $terms:literal, rows = $rows:literal, width = $width:literal, $add_products:expr
    ) => {
        #[target_feature(enable = $features)]
        fn $name([a, b]: Operands<'_>) -> Vec<i32> {
            // SAFETY: the two types have one size, and any bits are valid in both.
            let vectors = |lanes| unsafe { transmute::<[i32; $width], [$vector; 2]>(lanes) };
            // SAFETY: likewise.
            let lanes = |vectors| unsafe { transmute::<[$vector; 2], [i32; $width]>(vectors) };
            let add_products = |[left, right]: [$vector; 2], a: i32, b: &[$vector; 2]| {
                [$add_products(left, $splat(a), b[0]), $add_products(right, $splat(a), b[1])]
            };
            // VNNI takes A as unsigned, so it gets A + 128, and each sum starts 128 times its column
            // of B too low. A sum may wrap on the way, but its end fits.
            let flip = if $terms == 4 { i32::from_le_bytes([0x80; 4]) } else { 0 };
            let (words, n) = (b.rows.div_ceil($terms), b.columns);
            let mut sums = vec![0; a.rows * n];
            let a = pack_a::<$terms>(a, $rows, flip);
            let mut panel = vec![vectors([0; $width]); words];
            for first in (0..n).step_by($width) {
                let mut excess = vectors([0; $width]);
                for (word, slot) in panel.iter_mut().enumerate() {
                    *slot = vectors(pack_b::<$terms, $width>(b, [word * $terms, first]));
                    excess = add_products(excess, flip, slot);
                }
                let start = vectors(lanes(excess).map(i32::wrapping_neg));
                for (a, sums) in a.chunks_exact($rows * words).zip(sums.chunks_mut($rows * n)) {
                    let mut rows = [a; $rows];
                    for (index, row) in rows.iter_mut().enumerate() {
                        *row = &a[index * words..][..panel.len()];
                    }
                    let mut tile = [start; $rows];
                    for (word, b) in panel.iter().enumerate() {
                        for row in 0..$rows {
                            tile[row] = add_products(tile[row], rows[row][word], b);
                        }
                    }
                    for (sums, row) in sums.chunks_exact_mut(n).zip(tile) {
                        match sums[first..].first_chunk_mut() {
                            Some(whole) => *whole = lanes(row),
                            None => sums[first..].copy_from_slice(&lanes(row)[..n - first]),
                        }
                    }
                }
            }
            sums
        }
    };
}

kernel! {
    avx512_vnni, "avx512bw,avx512dq,avx512vl,avx512vnni", __m512i, _mm512_set1_epi32,
    terms = 4, rows = 8, width = 32, _mm512_dpbusd_epi32
}
kernel! {
    avx_vnni, "avx2,avxvnni", __m256i, _mm256_set1_epi32,
    terms = 4, rows = 6, width = 16, _mm256_dpbusd_avx_epi32
}
kernel! {
    avx2, "avx2", __m256i, _mm256_set1_epi32,
    terms = 2, rows = 4, width = 16, |sum, a, b| _mm256_add_epi32(sum, _mm256_madd_epi16(a, b))
}
