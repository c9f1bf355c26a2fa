//! Fetches a job's instructions, and checks all that can be checked before any of them runs.

use std::collections::{HashSet, VecDeque};

use firstlight_hsi::ICCM_BYTES;
use firstlight_hsi::extension::Call;
use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::instruction::{
    Encoded, Engine, Events, INSTRUCTION_BYTES, Instruction, Opcode, Operation,
};

use super::extensions::{Custom, Offer};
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

/// What an instruction does.
pub(super) enum Work {
    BuiltIn(Operation),
    Custom(Custom),
}

impl Work {
    pub fn opcode(&self) -> &Opcode {
        match self {
            Self::BuiltIn(operation) => operation.opcode(),
            Self::Custom(custom) => &custom.extension.opcode,
        }
    }

    fn needs(&self, regions: &[Region]) -> Result<Needs, Refusal> {
        match self {
            Self::BuiltIn(Operation::Load(transfer)) => dma::needs(transfer, regions, false),
            Self::BuiltIn(Operation::Store(transfer)) => dma::needs(transfer, regions, true),
            Self::BuiltIn(Operation::Matmul(op)) => matrix::needs(op),
            Self::BuiltIn(Operation::Requant(op)) => Ok(vector::requant_needs(op)),
            Self::BuiltIn(Operation::Add(op)) => Ok(vector::add_needs(op)),
            Self::BuiltIn(Operation::Pool(op)) => Ok(vector::pool_needs(op)),
            Self::BuiltIn(Operation::Lookup(op)) => Ok(vector::lookup_needs(op)),
            Self::Custom(custom) => Ok(custom.needs()),
        }
    }
}

/// A checked instruction.
pub(super) struct Step {
    pub encoded: Encoded,
    pub work: Work,
    pub events: Events,
    pub engine: usize,
    pub uses: Vec<Use>,
    pub cycles: u64,
    /// The SRAM banks that it holds while it works, as a mask.
    pub banks: u32,
}

impl Step {
    fn new(encoded: &Encoded, regions: &[Region], offer: Offer<'_>) -> Result<Self, Refusal> {
        let decoded = match Call::decode(encoded) {
            Some(call) => {
                Custom::new(call, encoded, offer).map(|custom| (Work::Custom(custom), call.events))
            }
            None => Instruction::decode(encoded).map(|it| (Work::BuiltIn(it.operation), it.events)),
        };
        let (work, events) = decoded.map_err(|code| (code, 0))?;
        let Needs { uses, cycles } = work.needs(regions)?;
        let mut banks =
            if matches!(&work, Work::Custom(custom) if custom.runs_alone()) { !0 } else { 0 };
        for Use { footprint, .. } in uses.iter().filter(|used| used.in_sram) {
            footprint.check_in_sram()?;
            banks |= footprint.banks();
        }
        let engine = work.opcode().engine;
        if engine == Engine::Vector && cycles > vector::MAX_CYCLES {
            return Err((FaultCode::Operand, 0));
        }
        Ok(Self { encoded: *encoded, work, events, engine: engine as usize, uses, cycles, banks })
    }

    pub fn is_dma(&self) -> bool {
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
    offer: Offer<'_>,
) -> Result<Vec<Step>, Latched> {
    let size = INSTRUCTION_BYTES as u64;
    if length == 0 || (u64::from(start) + u64::from(length)) * size > ICCM_BYTES.into() {
        return Err(Latched::at(0, (FaultCode::Program, 0)));
    }
    let bytes = iccm.bytes(u64::from(start) * size, length as usize * INSTRUCTION_BYTES);
    let (mut steps, mut signalled) = (Vec::new(), HashSet::new());
    for (index, encoded) in bytes.as_chunks().0.iter().enumerate() {
        let step =
            Step::new(encoded, regions, offer).map_err(|refusal| Latched::at(index, refusal))?;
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
