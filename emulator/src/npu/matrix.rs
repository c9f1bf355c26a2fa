//! The matrix engine: INT8 times INT8 into INT32, saturated once.

use firstlight_hsi::Geometry;
use firstlight_hsi::instruction::Matmul;

use super::dot::{self, Matrix, Operands};
use crate::Simd;
use crate::faults::{Defect, Injected, struck};
use crate::ram::Ram;

/// The cycles that it takes to fill and drain the array.
const PIPELINE: u64 = 16;

pub(super) fn cycles(op: &Matmul, geometry: Geometry) -> u64 {
    let tiles: u64 = [op.rows(), op.n, op.k]
        .map(|side| u64::from(side.div_ceil(geometry.tile())))
        .iter()
        .product();
    PIPELINE
        + (tiles * u64::from(op.taps_x * op.taps_y)).div_ceil(geometry.tiles_per_cycle().into())
}

/// The product of an array that may take A or B as unsigned, or -128 as -127.
fn product(operands @ [a, b]: Operands<'_>, faults: &Injected) -> Vec<i32> {
    let lowest = if faults.has(Defect::SymmetricOperands {}) { -127 } else { i8::MIN };
    let unsigned =
        struck!(faults, Defect::UnsignedOperands { operand } => [operand != 1, operand != 0])
            .next();
    if lowest == i8::MIN && unsigned.is_none() {
        return dot::product(Simd::best(), operands);
    }
    let [of_a, of_b] = unsigned.unwrap_or_default();
    let value = |byte: u8, is_unsigned| {
        let byte = byte.cast_signed().max(lowest);
        if is_unsigned { i32::from(byte.cast_unsigned()) } else { byte.into() }
    };
    let mut sums = vec![0_i32; a.rows * b.columns];
    for (row, sums) in a.each_row().zip(sums.chunks_exact_mut(b.columns)) {
        for (&a, b) in row.iter().zip(b.each_row()) {
            for (sum, &b) in sums.iter_mut().zip(b) {
                *sum = sum.wrapping_add(value(a, of_a).wrapping_mul(value(b, of_b)));
            }
        }
    }
    sums
}

/// The product with an A whose rows have to be gathered: from windows, or from columns.
fn gathered_product(op: &Matmul, cells: &[u8], b: Matrix<'_>, faults: &Injected) -> Vec<i32> {
    /// How many elements of A are gathered at a time, since its windows may overlap a great deal.
    const BATCH: usize = 1 << 20;
    let transposed = op.transpose == 1 && !faults.has(Defect::TransposeIgnored {});
    let (per_row, per_term) = if transposed { (1, op.a_stride) } else { (op.a_stride, 1) };
    let step = |count: u32, stride: u32| count as usize * stride as usize;
    let (k, depth) = (op.k as usize, b.rows);
    let tap = |tap| step(tap / op.taps_x, op.tap_y) + step(tap % op.taps_x, op.tap_x);
    let taps = Vec::from_iter((0..op.taps_x * op.taps_y).map(tap));
    let mut sums = Vec::new();
    let mut batch = Vec::with_capacity((op.rows() as usize * depth).min(BATCH + depth));
    for i in 0..op.rows() {
        let window = op.a as usize + step(i / op.m, op.a_line) + step(i % op.m, per_row);
        for first in taps.iter().map(|tap| window + tap) {
            match cells.get(first..first + k).filter(|_| per_term == 1) {
                // A call to copy one byte would take most of the time.
                Some(&[term]) => batch.push(term),
                Some(terms) => batch.extend_from_slice(terms),
                // Only a faulty engine gets past the end, and SRAM's decoder then wraps.
                None => batch.extend(
                    (0..op.k).map(|term| cells[(first + step(term, per_term)) % cells.len()]),
                ),
            }
        }
        if batch.len() >= BATCH || i + 1 == op.rows() {
            sums.extend(product([Matrix::dense(&batch, depth), b], faults));
            batch.clear();
        }
    }
    sums
}

/// The exact sums of products, row by row.
fn products(op: &Matmul, geometry: Geometry, sram: &Ram, faults: &Injected) -> Vec<i32> {
    let matrix = |start: u32, lengths: [u32; 3]| {
        let [rows, columns, stride] = lengths.map(|it| it as usize);
        Matrix { bytes: &sram.all()[start as usize..], rows, columns, stride }
    };
    let b = matrix(op.b, [op.depth(), op.n, op.b_stride]);
    // Rows that overlap would take much more room once they are packed.
    let is_plain = (op.transpose, op.rows(), op.depth()) == (0, op.m, op.k) && op.a_stride >= op.k;
    let mut sums = match is_plain {
        true => product([matrix(op.a, [op.m, op.k, op.a_stride]), b], faults),
        false => gathered_product(op, sram.all(), b, faults),
    };
    for cell in struck!(faults, Defect::MacStuck { row, col } => (row, col)) {
        let (n, tile) = (u64::from(op.n), u64::from(geometry.tile()));
        let on_cell = |at: u64| (at / n % tile, at % n % tile) == cell;
        (0..).zip(&mut sums).filter(|(at, _)| on_cell(*at)).for_each(|(_, sum)| *sum = 0);
    }
    sums
}

/// Runs a checked instruction, and returns how many sums saturated.
pub(super) fn execute(op: &Matmul, geometry: Geometry, sram: &mut Ram, faults: &Injected) -> u64 {
    let wraps = faults.has(Defect::Wrapping {});
    let init = match faults.has(Defect::ImmediateSwapped {}) {
        true => op.init.swap_bytes(),
        false => op.init,
    };
    // A mask, because the compiler makes a slow gather of a choice between the old sum and `init`.
    let (keep, init) = if op.accumulate == 1 { (-1, 0) } else { (0, init) };
    let (all, mut saturations) = (products(op, geometry, sram, faults), 0);
    Simd::best().run(
        #[inline(always)]
        || {
            for (i, sums) in (0..).zip(all.chunks_exact(op.n as usize)) {
                let (at, mut count) = (u64::from(op.c) + i * u64::from(op.c_stride), 0_u32);
                sram.update(
                    at,
                    4 * sums.len(),
                    #[inline(always)]
                    |row| {
                        for (element, &sum) in row.as_chunks_mut().0.iter_mut().zip(sums) {
                            let start = i32::from_le_bytes(*element) & keep | init;
                            let result = if wraps {
                                start.wrapping_add(sum)
                            } else {
                                start.saturating_add(sum)
                            };
                            count = count.wrapping_add((result != start.wrapping_add(sum)).into());
                            *element = result.to_le_bytes();
                        }
                    },
                );
                saturations += u64::from(count);
            }
        },
    );
    saturations
}
