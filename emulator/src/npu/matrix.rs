//! The matrix engine: INT8 times INT8 into INT32, saturated once.

use firstlight_hsi::Geometry;
use firstlight_hsi::instruction::Matmul;

use super::dot;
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

/// The sums of an array that takes A or B as unsigned.
fn misread_product(
    dot::Operands { a, b, depth, n }: dot::Operands<'_>,
    unsigned: [bool; 2],
) -> Vec<i32> {
    let value =
        |byte: u8, unsigned| if unsigned { i32::from(byte) } else { byte.cast_signed().into() };
    let mut sums = vec![0_i32; a.len() / depth * n];
    for (row, sums) in a.chunks_exact(depth).zip(sums.chunks_exact_mut(n)) {
        for (&a, b) in row.iter().zip(b.chunks_exact(n)) {
            for (sum, &b) in sums.iter_mut().zip(b) {
                *sum = sum.wrapping_add(value(a, unsigned[0]) * value(b, unsigned[1]));
            }
        }
    }
    sums
}

/// The exact sums of products, row by row.
fn products(op: &Matmul, geometry: Geometry, sram: &Ram, faults: &Injected) -> Vec<i32> {
    /// How many elements of A are gathered at a time, since its windows may overlap a great deal.
    const BATCH: usize = 1 << 20;
    let symmetric = faults.has(Defect::SymmetricOperands {});
    let unsigned =
        struck!(faults, Defect::UnsignedOperands { operand } => [operand != 1, operand != 0])
            .next();
    let read_operands = |bytes: &mut [u8]| {
        if symmetric {
            bytes.iter_mut().for_each(|byte| *byte = byte.cast_signed().max(-127).cast_unsigned());
        }
    };
    let transposed = op.transpose == 1 && !faults.has(Defect::TransposeIgnored {});
    let (per_row, per_term) = if transposed { (1, op.a_stride) } else { (op.a_stride, 1) };
    let step = |count: u32, stride: u32| count as usize * stride as usize;
    let (cells, k, depth) = (sram.all(), op.k as usize, op.depth() as usize);

    let n = op.n as usize;
    let mut b = Vec::with_capacity(depth * n);
    for term in 0..depth {
        b.extend_from_slice(&cells[op.b as usize + term * op.b_stride as usize..][..n]);
    }
    read_operands(&mut b);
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
            read_operands(&mut batch);
            let operands = dot::Operands { a: &batch, b: &b, depth, n };
            sums.extend(match unsigned {
                None => dot::product(Simd::best(), operands),
                Some(unsigned) => misread_product(operands, unsigned),
            });
            batch.clear();
        }
    }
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
    let (mut saturations, mut row) = (0, vec![0; 4 * op.n as usize]);
    // A mask, because the compiler makes a slow gather of a choice between the old sum and `init`.
    let (keep, init) = if op.accumulate == 1 { (-1, 0) } else { (0, init) };
    let simd = Simd::best();
    for (i, sums) in (0..).zip(products(op, geometry, sram, faults).chunks_exact(op.n as usize)) {
        let at = u64::from(op.c) + i * u64::from(op.c_stride);
        let before = sram.bytes(at, row.len()).as_chunks().0;
        saturations += u64::from(simd.run(
            #[inline(always)]
            || {
                let mut count = 0_u32;
                for ((element, before), &sum) in
                    row.as_chunks_mut().0.iter_mut().zip(before).zip(sums)
                {
                    let start = i32::from_le_bytes(*before) & keep | init;
                    let result =
                        if wraps { start.wrapping_add(sum) } else { start.saturating_add(sum) };
                    count = count.wrapping_add((result != start.wrapping_add(sum)).into());
                    *element = result.to_le_bytes();
                }
                count
            },
        ));
        sram.write(at, &row);
    }
    saturations
}
