//! The matrix engine: INT8 times INT8 into INT32, saturated once.

use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::instruction::Matmul;
use firstlight_hsi::{TILE, TILES_PER_CYCLE};

use super::Refusal;
use super::program::check_in_sram;
use crate::faults::Fault;
use crate::ram::Ram;

/// The cycles that it takes to fill and drain the array.
const PIPELINE: u64 = 16;
/// The most that one instruction may ask for.
const MAX_MACS: u64 = 1 << 31;

pub(super) fn macs(op: &Matmul) -> u64 {
    [op.m, op.n, op.k].map(u64::from).iter().product()
}

pub(super) fn cycles(op: &Matmul) -> u64 {
    let tiles: u64 = [op.m, op.n, op.k].map(|side| u64::from(side.div_ceil(TILE))).iter().product();
    PIPELINE + tiles.div_ceil(TILES_PER_CYCLE.into())
}

pub(super) fn check(op: &Matmul) -> Result<(), Refusal> {
    let (rows, row_bytes) = if op.transpose == 1 { (op.k, op.m) } else { (op.m, op.k) };
    check_in_sram(op.a, row_bytes, &[(rows, op.a_stride)])?;
    check_in_sram(op.b, op.n, &[(op.k, op.b_stride)])?;
    check_in_sram(op.c, 4 * op.n, &[(op.m, op.c_stride)])?;
    let rows_overlap = op.m > 1 && op.c_stride < 4 * op.n;
    match rows_overlap || !(op.c | op.c_stride).is_multiple_of(4) || macs(op) > MAX_MACS {
        true => Err((FaultCode::Operand, 0)),
        false => Ok(()),
    }
}

/// The exact sums of products, row by row. With k below 2^16 they always fit.
fn products(op: &Matmul, sram: &Ram, faults: &[Fault]) -> Vec<i32> {
    let lowest = if faults.contains(&Fault::SymmetricOperands {}) { -127 } else { i8::MIN };
    let operand = |byte: u8| i32::from(byte.cast_signed().max(lowest));
    let transposed = op.transpose == 1 && !faults.contains(&Fault::TransposeIgnored {});
    let (per_row, per_term) = if transposed { (1, op.a_stride) } else { (op.a_stride, 1) };
    let mut sums = vec![0; op.m as usize * op.n as usize];
    for (i, row) in (0..).zip(sums.chunks_exact_mut(op.n as usize)) {
        for term in 0..u64::from(op.k) {
            let at = u64::from(op.a) + i * u64::from(per_row) + term * u64::from(per_term);
            // Only a faulty engine gets past the end, and SRAM's decoder then wraps.
            let a = operand(sram.bytes(at % u64::from(firstlight_hsi::SRAM_BYTES), 1)[0]);
            let b_row = sram.bytes(u64::from(op.b) + term * u64::from(op.b_stride), row.len());
            for (sum, &b) in row.iter_mut().zip(b_row) {
                *sum = a.wrapping_mul(operand(b)).wrapping_add(*sum);
            }
        }
    }
    for fault in faults {
        if let Fault::MacStuck { row, col } = *fault {
            let (n, tile) = (u64::from(op.n), u64::from(TILE));
            let on_cell = |at: u64| (at / n % tile, at % n % tile) == (row, col);
            (0..).zip(&mut sums).filter(|(at, _)| on_cell(*at)).for_each(|(_, sum)| *sum = 0);
        }
    }
    sums
}

/// Runs a checked instruction, and returns how many sums saturated.
pub(super) fn execute(op: &Matmul, sram: &mut Ram, faults: &[Fault]) -> u64 {
    let wraps = faults.contains(&Fault::Wrapping {});
    let init = match faults.contains(&Fault::ImmediateSwapped {}) {
        true => op.init.swap_bytes(),
        false => op.init,
    };
    let mut saturations = 0;
    for (i, sums) in (0..).zip(products(op, sram, faults).chunks_exact(op.n as usize)) {
        let at = u64::from(op.c) + i * u64::from(op.c_stride);
        let mut row = sram.bytes(at, 4 * sums.len()).to_vec();
        for (element, &sum) in row.as_chunks_mut().0.iter_mut().zip(sums) {
            let start =
                if op.accumulate == 1 { i32::from_le_bytes(*element) } else { init.cast_signed() };
            let result = if wraps { start.wrapping_add(sum) } else { start.saturating_add(sum) };
            saturations += u64::from(result != start.wrapping_add(sum));
            *element = result.to_le_bytes();
        }
        sram.write(at, &row);
    }
    saturations
}
