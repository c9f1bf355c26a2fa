//! The cost model: how many cycles a program will take, worked out as its instructions are added.
//!
//! It follows the rules in `docs/hsi.md` in one pass, in program order, and so cuts three corners. The
//! DDR bus only bounds a job from below. An operand is in the bank where it starts. And an instruction
//! gives way to an earlier one on its bank even if it was ready first.

use alloc::vec::Vec;
use core::ops::Range;

use firstlight_hsi::instruction::{Engine, Events, Operation, Transfer};
use firstlight_hsi::{DDR_BYTES_IN_TEN_CYCLES, Geometry, VECTOR_LANES};

use crate::constants::ALIGNMENT;

const DMA_LATENCY: u64 = 100;
const MATRIX_PIPELINE: u64 = 16;
const VECTOR_PIPELINE: u64 = 4;

pub(crate) fn vector_cycles(operation: &Operation) -> u64 {
    VECTOR_PIPELINE + operation.vector_elements().div_ceil(VECTOR_LANES.into())
}

fn transfer_cycles(transfer: &Transfer) -> u64 {
    let Transfer { offset, bytes, x, y, z, ddr_x, ddr_y, ddr_z, .. } = *transfer;
    // Runs that follow each other are one row. The other strides say how many rows are aligned.
    let (mut row, mut strides) = (u64::from(bytes), ALIGNMENT);
    for (count, stride) in [(x, ddr_x), (y, ddr_y), (z, ddr_z)].into_iter().filter(|it| it.0 > 1) {
        if strides == ALIGNMENT && u64::from(stride) == row {
            row *= u64::from(count);
        } else {
            strides |= stride;
        }
    }
    let step = 1 << strides.trailing_zeros();
    let aligned = if offset.is_multiple_of(step) { step } else { 0 };
    // In thirds of an aligned byte's time.
    let thirds = u64::from(10 * ALIGNMENT - 7 * aligned)
        * [bytes, x, y, z].map(u64::from).iter().product::<u64>();
    (10 * thirds).div_ceil(3 * u64::from(ALIGNMENT) * DDR_BYTES_IN_TEN_CYCLES)
}

/// An engine's latest instruction.
#[derive(Clone, Default)]
struct Latest {
    issued: u64,
    working: Range<u64>,
    /// As a mask.
    banks: u32,
}

/// Cycles count from the start of the current job.
#[derive(Default)]
pub(crate) struct Estimate {
    earlier_jobs: u64,
    /// When each instruction finishes.
    finishes: Vec<u64>,
    engines: [Latest; Engine::ALL.len()],
    bus: u64,
}

impl Estimate {
    /// Adds an instruction with operands at these addresses. The event i + 1 is instruction i's.
    pub(crate) fn add(
        &mut self,
        operation: &Operation,
        events: Events,
        addresses: &mut dyn Iterator<Item = u32>,
        geometry: Geometry,
    ) {
        let (latency, cycles) = match operation {
            Operation::Load(it) | Operation::Store(it) => (DMA_LATENCY, transfer_cycles(it)),
            Operation::Matmul(it) => {
                let tiles =
                    [it.rows(), it.n, it.k].map(|side| u64::from(side.div_ceil(geometry.tile())));
                let tiles = tiles.iter().product::<u64>() * u64::from(it.taps_x * it.taps_y);
                (0, MATRIX_PIPELINE + tiles.div_ceil(geometry.tiles_per_cycle().into()))
            }
            _ => (0, vector_cycles(operation)),
        };
        let engine = operation.opcode().engine as usize;
        let banks =
            addresses.fold(0, |banks, address| banks | 1 << (address / geometry.bank_bytes()));
        let events = events.waits().map(|event| self.finishes[event as usize - 1]);
        let issued = events.fold(self.engines[engine].issued, u64::max);
        let mut begins = self.engines[engine].working.end.max(issued + latency);
        for Latest { working, .. } in self.engines.iter().filter(|it| it.banks & banks != 0) {
            if working.start < begins + cycles {
                begins = begins.max(working.end);
            }
        }
        self.engines[engine] = Latest { issued, working: begins..begins + cycles, banks };
        self.finishes.push(begins + cycles);
        if latency > 0 {
            self.bus = self.bus.max(latency) + cycles;
        }
    }

    pub(crate) fn end_job(&mut self) {
        *self = Self { earlier_jobs: self.cycles(), ..Self::default() };
    }

    pub(crate) fn cycles(&self) -> u64 {
        self.earlier_jobs + self.engines.iter().map(|it| it.working.end).fold(self.bus, u64::max)
    }
}
