//! One job: the engines work through their queues, and wait for each other only by events.
//!
//! An instruction takes effect in the cycle that it finishes, so nothing is there early.

use std::collections::{HashSet, VecDeque};

use firstlight_hsi::REGIONS;
use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::instruction::{Engine, Instruction, Operation};

use super::program::Fetched;
use super::{Refusal, Region, SystemMemory, dma, matrix};
use crate::faults::Fault;
use crate::ram::Ram;

const ENGINES: usize = Engine::ALL.len();

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum State {
    #[default]
    Idle,
    Busy,
    Done,
    /// Stopped at the instruction with this index.
    Faulted(usize, Refusal),
}

#[derive(Default)]
pub(super) struct Counters {
    pub macs: u64,
    pub loaded_bytes: u64,
    pub stored_bytes: u64,
    pub saturations: u64,
    pub busy_cycles: [u64; ENGINES],
}

#[derive(Default)]
pub(super) struct Job {
    pub state: State,
    pub cycle: u64,
    pub counters: Counters,
    program: Vec<Instruction>,
    regions: [Region; REGIONS],
    /// The indices of each engine's unfinished instructions.
    queues: [VecDeque<usize>; ENGINES],
    /// The cycle in which each engine's first instruction finishes, once it has begun.
    finishes: [Option<u64>; ENGINES],
    events: HashSet<u32>,
    bus_free: u64,
}

impl Job {
    pub fn start(program: Fetched, regions: [Region; REGIONS]) -> Self {
        let program = match program {
            Ok(program) => program,
            Err((index, refusal)) => {
                return Self { state: State::Faulted(index, refusal), ..Self::default() };
            }
        };
        let queues = Engine::ALL.map(|engine| {
            (0..program.len()).filter(|&i| program[i].operation.opcode().engine == engine).collect()
        });
        Self { state: State::Busy, program, regions, queues, ..Self::default() }
    }

    /// The index of the engine's oldest unfinished instruction.
    pub fn oldest(&self, engine: usize) -> Option<usize> {
        self.queues[engine].front().copied()
    }

    /// An event that holds that instruction back.
    pub fn awaited(&self, engine: usize) -> Option<u32> {
        let mut waits = self.program[self.oldest(engine)?].events.waits();
        waits.find(|event| !self.events.contains(event))
    }

    /// Runs up to and including `cycle`. Returns the next cycle in which something finishes.
    pub fn run_to(
        &mut self,
        cycle: u64,
        sram: &mut Ram,
        memory: &mut dyn SystemMemory,
        faults: &[Fault],
    ) -> Option<u64> {
        while self.state == State::Busy {
            (0..ENGINES).for_each(|engine| self.begin(engine, faults));
            let Some(next) = self.finishes.into_iter().flatten().min() else {
                let stuck = (0..ENGINES).filter_map(|engine| self.oldest(engine)).min();
                self.state =
                    stuck.map_or(State::Done, |i| State::Faulted(i, (FaultCode::Deadlock, 0)));
                break;
            };
            let step = next.min(cycle) - self.cycle;
            self.cycle += step;
            for (busy, finish) in self.counters.busy_cycles.iter_mut().zip(self.finishes) {
                *busy += finish.map_or(0, |_| step);
            }
            if next > cycle {
                return Some(next);
            }
            for engine in 0..ENGINES {
                if self.finishes[engine] == Some(next) && self.state == State::Busy {
                    self.finish(engine, sram, memory, faults);
                }
            }
        }
        None
    }

    /// Begins the engine's next instruction, if the engine is free and its events are set.
    fn begin(&mut self, engine: usize, faults: &[Fault]) {
        let (Some(index), None, None) =
            (self.oldest(engine), self.finishes[engine], self.awaited(engine))
        else {
            return;
        };
        self.finishes[engine] = Some(match &self.program[index].operation {
            Operation::Load(transfer) | Operation::Store(transfer) => {
                self.bus_free =
                    self.bus_free.max(self.cycle + dma::LATENCY) + dma::bus_cycles(transfer);
                self.bus_free
            }
            Operation::Matmul(_) if faults.contains(&Fault::EngineHang {}) => u64::MAX,
            Operation::Matmul(matmul) => self.cycle + matrix::cycles(matmul),
        });
    }

    fn finish(
        &mut self,
        engine: usize,
        sram: &mut Ram,
        memory: &mut dyn SystemMemory,
        faults: &[Fault],
    ) {
        let index = self.queues[engine][0];
        let (Instruction { operation, events }, counters) =
            (&self.program[index], &mut self.counters);
        let result = match operation {
            Operation::Load(transfer) => dma::load(transfer, &self.regions, sram, memory)
                .map(|()| counters.loaded_bytes += dma::total_bytes(transfer)),
            Operation::Store(transfer) => dma::store(transfer, &self.regions, sram, memory, faults)
                .map(|()| counters.stored_bytes += dma::total_bytes(transfer)),
            Operation::Matmul(matmul) => {
                counters.saturations += matrix::execute(matmul, sram, faults);
                counters.macs += matrix::macs(matmul);
                Ok(())
            }
        };
        match result {
            Ok(()) => {
                self.events.insert(events.signal);
                self.queues[engine].pop_front();
                self.finishes[engine] = None;
            }
            Err(refusal) => self.state = State::Faulted(index, refusal),
        }
    }
}
