//! Fetches a job's instructions, and checks all that can be checked before any of them runs.

use std::collections::{HashSet, VecDeque};

use firstlight_hsi::ICCM_BYTES;
use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::instruction::{
    Encoded, Engine, Events, INSTRUCTION_BYTES, Instruction, Operation,
};

use super::footprint::Use;
use super::{Latched, Refusal, Region, dma, hazard, matrix, vector};
use crate::ram::Ram;

pub(super) const ENGINES: usize = Engine::ALL.len();

/// What an instruction takes.
pub(super) struct Needs {
    pub uses: Vec<Use>,
    /// How long it works, once it has begun.
    pub cycles: u64,
}

/// A checked instruction.
pub(super) struct Step {
    pub operation: Operation,
    pub events: Events,
    pub engine: usize,
    pub uses: Vec<Use>,
    pub cycles: u64,
    /// The SRAM banks that it holds while it works, as a mask.
    pub banks: u32,
}

impl Step {
    fn new(encoded: &Encoded, regions: &[Region]) -> Result<Self, Refusal> {
        let Instruction { operation, events } =
            Instruction::decode(encoded).map_err(|code| (code, 0))?;
        let Needs { uses, cycles } = match &operation {
            Operation::Load(transfer) => dma::needs(transfer, regions, false),
            Operation::Store(transfer) => dma::needs(transfer, regions, true),
            Operation::Matmul(op) => matrix::needs(op),
            Operation::Requant(op) => Ok(vector::requant_needs(op)),
            Operation::Add(op) => Ok(vector::add_needs(op)),
            Operation::Pool(op) => Ok(vector::pool_needs(op)),
            Operation::Lookup(op) => Ok(vector::lookup_needs(op)),
        }?;
        let mut banks = 0;
        for Use { footprint, .. } in uses.iter().filter(|used| used.in_sram) {
            footprint.check_in_sram()?;
            banks |= footprint.banks();
        }
        let engine = operation.opcode().engine;
        if engine == Engine::Vector && cycles > vector::MAX_CYCLES {
            return Err((FaultCode::Operand, 0));
        }
        Ok(Self { operation, events, engine: engine as usize, uses, cycles, banks })
    }

    pub fn is_dma(&self) -> bool {
        matches!(self.operation, Operation::Load(_) | Operation::Store(_))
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
) -> Result<Vec<Step>, Latched> {
    let size = INSTRUCTION_BYTES as u64;
    if length == 0 || (u64::from(start) + u64::from(length)) * size > ICCM_BYTES.into() {
        return Err(Latched::at(0, (FaultCode::Program, 0)));
    }
    let bytes = iccm.bytes(u64::from(start) * size, length as usize * INSTRUCTION_BYTES);
    let (mut steps, mut signalled) = (Vec::new(), HashSet::new());
    for (index, encoded) in bytes.as_chunks().0.iter().enumerate() {
        let step = Step::new(encoded, regions).map_err(|refusal| Latched::at(index, refusal))?;
        if step.events.signal != 0 && !signalled.insert(step.events.signal) {
            return Err(Latched::at(index, (FaultCode::EventReused, 0)));
        }
        steps.push(step);
    }
    match hazard::find(&steps) {
        Some((index, other, address)) => {
            Err(Latched { code: FaultCode::Hazard, index, other, address })
        }
        None => Ok(steps),
    }
}
