//! Fetches a job's instructions, and checks all that can be checked before any of them runs.

use std::collections::HashSet;

use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::instruction::{INSTRUCTION_BYTES, Instruction, Operation};
use firstlight_hsi::{ICCM_BYTES, SRAM_BYTES};

use super::{Refusal, Region, dma, matrix};
use crate::ram::Ram;

/// The instructions, or the index of the first one that cannot run.
pub(super) type Fetched = Result<Vec<Instruction>, (usize, Refusal)>;

pub(super) fn fetch(iccm: &Ram, start: u32, length: u32, regions: &[Region]) -> Fetched {
    let size = INSTRUCTION_BYTES as u64;
    if length == 0 || (u64::from(start) + u64::from(length)) * size > ICCM_BYTES.into() {
        return Err((0, (FaultCode::Program, 0)));
    }
    let bytes = iccm.bytes(u64::from(start) * size, length as usize * INSTRUCTION_BYTES);
    let mut signalled = HashSet::new();
    let mut check = |encoded| {
        let instruction = Instruction::decode(encoded).map_err(|code| (code, 0))?;
        match &instruction.operation {
            Operation::Load(transfer) => dma::check(transfer, regions, false),
            Operation::Store(transfer) => dma::check(transfer, regions, true),
            Operation::Matmul(matmul) => matrix::check(matmul),
        }?;
        match instruction.events.signal {
            event if event != 0 && !signalled.insert(event) => Err((FaultCode::EventReused, 0)),
            _ => Ok(instruction),
        }
    };
    let slots = bytes.as_chunks().0.iter().enumerate();
    slots.map(|(index, encoded)| check(encoded).map_err(|refusal| (index, refusal))).collect()
}

/// The offset after the last byte of a strided operand. Each dimension is a count and a stride.
pub(super) fn end_of(start: u32, run: u32, dimensions: &[(u32, u32)]) -> u64 {
    let reach = |&(count, stride): &(u32, u32)| u64::from(count - 1) * u64::from(stride);
    u64::from(start) + u64::from(run) + dimensions.iter().map(reach).sum::<u64>()
}

pub(super) fn check_in_sram(
    start: u32,
    run: u32,
    dimensions: &[(u32, u32)],
) -> Result<(), Refusal> {
    match end_of(start, run, dimensions) {
        end if end > SRAM_BYTES.into() => Err((FaultCode::SramRange, end - 1)),
        _ => Ok(()),
    }
}
