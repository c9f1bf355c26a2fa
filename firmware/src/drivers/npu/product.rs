//! The program for a matrix product that fits SRAM whole.

use firstlight_hsi::SRAM_BYTES;
use firstlight_hsi::instruction::{Encoded, Events, Instruction, Matmul, Operation, Transfer};

use crate::hal::{Result, Shape};

#[derive(Debug, thiserror::Error)]
#[error("the product {0} does not fit the NPU's SRAM")]
struct TooLarge(Shape);

/// Multiplies region 0 by region 1, into region 2.
pub fn program(shape: Shape) -> Result<[Encoded; 4]> {
    if 4 * shape.m * shape.n + (shape.m + shape.n) * shape.k > SRAM_BYTES as usize {
        return Err(TooLarge(shape).into());
    }
    let (m, n, k): (u32, u32, u32) =
        (shape.m.try_into()?, shape.n.try_into()?, shape.k.try_into()?);
    // C comes first, where it is aligned.
    let (c, a, b) = (0, 4 * m * n, 4 * m * n + m * k);
    let whole = |region, sram, bytes| Transfer { region, sram, bytes, ..Transfer::default() };
    let product =
        Matmul { a, b, c, m, n, k, a_stride: k, b_stride: n, c_stride: 4 * n, ..Matmul::default() };
    let step = |operation, wait, signal| {
        Instruction { operation, events: Events { wait, signal, ..Events::default() } }.encode()
    };
    Ok([
        step(Operation::Load(whole(0, a, m * k)), 0, 0)?,
        step(Operation::Load(whole(1, b, k * n)), 0, 1)?,
        step(Operation::Matmul(product), 1, 2)?,
        step(Operation::Store(whole(2, c, 4 * m * n)), 2, 0)?,
    ])
}
