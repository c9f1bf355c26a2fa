//! Fetches a job's instructions, and checks all that can be checked before any of them runs.

use std::collections::{HashSet, VecDeque};

use firstlight_hsi::Geometry;
use firstlight_hsi::extension::Call;
use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::footprint::{Footprint, SramOperand};
use firstlight_hsi::instruction::{
    Encoded, Engine, Events, INSTRUCTION_BYTES, Instruction, Opcode, Operation,
};

use super::extensions::{Available, Custom};
use super::{Fault, Latched, Region, dma, hazard, matrix, vector};
use crate::ram::Ram;

pub(super) const ENGINES: usize = Engine::ALL.len();

/// Bytes that an instruction reads or writes.
pub(super) struct MemoryAccess {
    pub footprint: Footprint,
    /// Whether they are in SRAM, and not in system memory.
    pub in_sram: bool,
    pub writes: bool,
}

/// What an instruction does.
pub(super) enum Work {
    BuiltIn(Operation),
    Custom(Custom),
}

impl Work {
    pub(crate) fn opcode(&self) -> &Opcode {
        match self {
            Self::BuiltIn(operation) => operation.opcode(),
            Self::Custom(custom) => &custom.extension.opcode,
        }
    }
}

/// Checks a built-in instruction against the rules and the job's regions.
fn accesses(
    operation: &Operation,
    regions: &[Region],
    geometry: Geometry,
) -> Result<Vec<MemoryAccess>, Fault> {
    operation.check_shape(geometry)?;
    let in_region = match operation {
        Operation::Load(transfer) => Some(dma::region_access(transfer, regions, false)?),
        Operation::Store(transfer) => Some(dma::region_access(transfer, regions, true)?),
        _ => None,
    };
    operation.check_sram(geometry)?;
    let in_sram =
        |SramOperand { footprint, writes, .. }| MemoryAccess { footprint, in_sram: true, writes };
    Ok(operation.sram_operands().into_iter().map(in_sram).chain(in_region).collect())
}

/// A checked instruction.
pub(super) struct Step {
    pub encoded: Encoded,
    pub work: Work,
    pub events: Events,
    pub engine: usize,
    pub accesses: Vec<MemoryAccess>,
    /// How long it works, once it has begun. An extension states that only then, as it may depend on data.
    pub cycles: u64,
    /// The SRAM banks that it holds while it works, as a mask.
    pub banks: u32,
}

impl Step {
    fn new(encoded: &Encoded, regions: &[Region], available: Available<'_>) -> Result<Self, Fault> {
        let geometry = available.geometry;
        let (work, events, accesses) = if let Some(call) = Call::decode(encoded) {
            let custom = Custom::new(call, encoded, available)?;
            let accesses = custom.accesses();
            (Work::Custom(custom), call.events, accesses)
        } else {
            let Instruction { operation, events } = Instruction::decode(encoded)?;
            if operation.since() > geometry.minor_version() {
                return Err(FaultCode::Opcode.into());
            }
            (Work::BuiltIn(operation), events, accesses(&operation, regions, geometry)?)
        };
        let cycles = match &work {
            Work::BuiltIn(Operation::Load(op) | Operation::Store(op)) => {
                dma::bus_cycles(op, regions)
            }
            Work::BuiltIn(Operation::Matmul(op)) => matrix::cycles(op, geometry),
            Work::BuiltIn(operation) => vector::cycles(operation),
            Work::Custom(_) => 0,
        };
        let in_sram = accesses.iter().filter(|access| access.in_sram);
        let banks = match &work {
            Work::Custom(custom) if custom.runs_alone() => !0,
            _ => in_sram.fold(0, |banks, access| banks | access.footprint.banks(geometry)),
        };
        let engine = work.opcode().engine as usize;
        Ok(Self { encoded: *encoded, work, events, engine, accesses, cycles, banks })
    }

    pub(crate) fn is_dma(&self) -> bool {
        dma::direction(&self.work).is_some()
    }
}

/// The indices of each engine's instructions.
pub(super) fn queues(steps: &[Step]) -> [VecDeque<usize>; ENGINES] {
    std::array::from_fn(|engine| {
        (0..steps.len()).filter(|&index| steps[index].engine == engine).collect()
    })
}

pub(super) fn fetch(
    iccm: &Ram,
    start: u32,
    length: u32,
    regions: &[Region],
    available: Available<'_>,
) -> Result<Vec<Step>, Latched> {
    let size = INSTRUCTION_BYTES as u64;
    if length == 0
        || (u64::from(start) + u64::from(length)) * size > available.geometry.iccm_bytes().into()
    {
        return Err(Latched::at(0, FaultCode::Program));
    }
    let bytes = iccm.bytes(u64::from(start) * size, length as usize * INSTRUCTION_BYTES);
    let (mut steps, mut signalled) = (Vec::new(), HashSet::new());
    for (index, encoded) in bytes.as_chunks().0.iter().enumerate() {
        let step =
            Step::new(encoded, regions, available).map_err(|fault| Latched::at(index, fault))?;
        if step.events.signal != 0 && !signalled.insert(step.events.signal) {
            return Err(Latched::at(index, FaultCode::EventReused));
        }
        steps.push(step);
    }
    hazard::find(&steps).map_or(Ok(steps), Err)
}
