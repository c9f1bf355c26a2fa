//! One job: the engines work through their queues side by side. They wait for each other by events,
//! and take turns at the DDR bus and at each bank of SRAM.
//!
//! An instruction takes effect in the cycle that it finishes, so nothing is there early.

use std::collections::{HashMap, VecDeque};
use std::mem;

use firstlight_extension::HYBRID;
use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::instruction::Operation;
use firstlight_hsi::{Geometry, LAST_EVENT, REGIONS};

use super::program::{ENGINES, Step, Work, queues};
use super::{Latched, Region, SystemMemory, dma, matrix, rows, vector};
use crate::extensions::Results;
use crate::faults::{Defect, Injected, struck};
use crate::ram::Ram;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum State {
    #[default]
    Idle,
    Busy,
    /// Its clock is stopped, for a debugger.
    Halted,
    /// Its clock is stopped, for the CPU half of a hybrid.
    Handover,
    Done,
    Faulted(Latched),
}

/// What an engine with an unfinished instruction does in a cycle. In the order of its counters.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Activity {
    Busy,
    DmaStall,
    BankStall,
    SyncStall,
}

#[derive(Default)]
pub(super) struct Counters {
    pub macs: u64,
    pub loaded_bytes: u64,
    pub stored_bytes: u64,
    pub saturations: u64,
    /// By engine, then by [`Activity`].
    pub cycles: [[u64; 4]; ENGINES],
    /// By the extension's slot.
    pub extensions: HashMap<u32, ExtensionCounters>,
}

/// An extension's finished instructions, and their cycles.
#[derive(Clone, Copy, Default)]
pub(super) struct ExtensionCounters {
    pub runs: u64,
    pub cycles: u64,
}

/// The memories that a running job works on, and the settings that affect it.
pub(super) struct Environment<'a> {
    pub geometry: Geometry,
    pub sram: &'a mut Ram,
    pub memory: &'a mut dyn SystemMemory,
    pub faults: &'a Injected,
    /// How many transfers the NPU has ever made.
    pub transfers: &'a mut u64,
    /// The cycles to add to the next transfer's latency.
    pub jitter: &'a mut dyn FnMut() -> u64,
    pub breakpoint: Option<usize>,
    /// Is called before each stretch of cycles, for the trace.
    pub observe: &'a mut dyn FnMut(&Job),
}

#[derive(Clone, Copy, Default)]
struct Event {
    is_set: bool,
    /// Whether a load or a store signals it.
    is_from_dma: bool,
}

#[derive(Default)]
pub(super) struct Job {
    pub state: State,
    pub cycle: u64,
    pub counters: Counters,
    /// Whether to halt when the next instruction finishes.
    pub stepping: bool,
    pub steps: Vec<Step>,
    pub regions: [Region; REGIONS],
    /// The indices of each engine's unfinished instructions.
    queues: [VecDeque<usize>; ENGINES],
    /// For each instruction that has been issued, the cycle from which it may begin.
    ready: Vec<Option<u64>>,
    /// The cycle in which each engine's first instruction finishes, once it has begun.
    finishes: [Option<u64>; ENGINES],
    events: Vec<Event>,
    /// The instruction whose breakpoint has been hit, so that it does not halt again.
    hit: Option<usize>,
    /// What the extension's instruction that is working will write when it finishes.
    pending: Option<Results>,
}

impl Job {
    pub(crate) fn start(program: Result<Vec<Step>, Latched>, regions: [Region; REGIONS]) -> Self {
        let steps = match program {
            Ok(steps) => steps,
            Err(fault) => return Self { state: State::Faulted(fault), ..Self::default() },
        };
        let mut events = vec![Event::default(); LAST_EVENT as usize + 1];
        steps.iter().for_each(|it| events[it.events.signal as usize].is_from_dma = it.is_dma());
        Self {
            state: State::Busy,
            queues: queues(&steps),
            ready: vec![None; steps.len()],
            events,
            steps,
            regions,
            ..Self::default()
        }
    }

    /// The index of the engine's oldest unfinished instruction.
    pub(crate) fn oldest(&self, engine: usize) -> Option<usize> {
        self.queues[engine].front().copied()
    }

    /// An event that holds that instruction back.
    pub(crate) fn awaited(&self, engine: usize) -> Option<u32> {
        self.missing_event(self.oldest(engine)?)
    }

    fn missing_event(&self, index: usize) -> Option<u32> {
        self.steps[index].events.waits().find(|&event| !self.events[event as usize].is_set)
    }

    /// Runs up to and including `cycle`. Returns the next cycle in which something happens.
    pub(crate) fn run_to(&mut self, cycle: u64, environment: &mut Environment<'_>) -> Option<u64> {
        loop {
            self.issue(environment);
            self.begin(environment);
            if self.state != State::Busy {
                return None;
            }
            let heads = || (0..ENGINES).filter_map(|engine| self.oldest(engine));
            let latencies =
                heads().filter_map(|index| self.ready[index]).filter(|&ready| ready > self.cycle);
            let Some(next) = latencies.chain(self.finishes.into_iter().flatten()).min() else {
                let deadlock = |index| State::Faulted(Latched::at(index, FaultCode::Deadlock));
                self.state = heads().min().map_or(State::Done, deadlock);
                return None;
            };
            (environment.observe)(self);
            for engine in 0..ENGINES {
                if let Some(activity) = self.activity(engine) {
                    self.counters.cycles[engine][activity as usize] += next.min(cycle) - self.cycle;
                }
            }
            self.cycle = next.min(cycle);
            if next > cycle {
                return Some(next);
            }
            for engine in 0..ENGINES {
                if self.finishes[engine] == Some(next) && self.state == State::Busy {
                    self.finish(engine, environment);
                }
            }
        }
    }

    /// Issues, in order, each instruction whose events are set. A transfer's latency starts here,
    /// even while earlier ones are still moving.
    fn issue(&mut self, environment: &mut Environment<'_>) {
        let mut early = false;
        for engine in 0..ENGINES {
            let queue = &self.queues[engine];
            for &index in queue.range(queue.partition_point(|&index| self.ready[index].is_some())..)
            {
                if self.missing_event(index).is_some() {
                    break;
                }
                let latency = if self.steps[index].is_dma() {
                    dma::LATENCY + (environment.jitter)()
                } else {
                    0
                };
                self.ready[index] = Some(self.cycle + latency);
                if environment.faults.has(Defect::EventEarly { engine: engine as u64 }) {
                    let event = &mut self.events[self.steps[index].events.signal as usize];
                    early |= !mem::replace(&mut event.is_set, true);
                }
            }
        }
        if early {
            self.issue(environment);
        }
    }

    /// What the engine is doing, or what keeps it from beginning. `None` if it has nothing left, or
    /// nothing is in its way.
    pub(crate) fn activity(&self, engine: usize) -> Option<Activity> {
        let index = self.oldest(engine)?;
        let step = &self.steps[index];
        let mut working = (0..ENGINES)
            .filter(|&other| self.finishes[other].is_some())
            .map(|other| &self.steps[self.queues[other][0]]);
        if self.finishes[engine].is_some() {
            Some(Activity::Busy)
        } else if let Some(event) = self.missing_event(index) {
            let from_dma = self.events[event as usize].is_from_dma;
            Some(if from_dma && !step.is_dma() { Activity::DmaStall } else { Activity::SyncStall })
        } else if self.ready[index] > Some(self.cycle)
            || (step.is_dma() && working.clone().any(Step::is_dma))
        {
            Some(Activity::DmaStall)
        } else {
            working.any(|other| other.banks & step.banks != 0).then_some(Activity::BankStall)
        }
    }

    /// Begins each instruction that nothing is in the way of, the earliest in the program first.
    fn begin(&mut self, environment: &Environment<'_>) {
        while self.state == State::Busy {
            let free = (0..ENGINES).filter(|&engine| self.activity(engine).is_none());
            let Some(index) = free.filter_map(|engine| self.oldest(engine)).min() else { return };
            let step = &self.steps[index];
            let (faults, engine) = (environment.faults, step.engine as u64);
            if environment.breakpoint == Some(index)
                && self.hit.replace(index) != Some(index)
                && !faults.has(Defect::BreakpointIgnored {})
            {
                self.state = State::Halted;
            } else if faults.has(Defect::EngineHang { engine })
                || (matches!(step.work, Work::BuiltIn(Operation::Matmul(_)))
                    && faults.has(Defect::EngineWedged {}))
            {
                self.finishes[step.engine] = Some(u64::MAX);
            } else if let Work::Custom(custom) = &step.work {
                match custom.extension.run(&custom.call, environment.sram) {
                    Ok(results) => {
                        self.finishes[step.engine] =
                            Some(self.cycle + self.pending.insert(results).cycles)
                    }
                    Err(code) => self.state = State::Faulted(Latched::at(index, code)),
                }
            } else {
                let direction = dma::direction(&step.work);
                let slowed = struck!(faults, Defect::DmaNoBurst { engine, factor } if Some(engine) == direction => factor);
                self.finishes[step.engine] =
                    Some(self.cycle + step.cycles * slowed.max().unwrap_or(1));
            }
        }
    }

    fn finish(
        &mut self,
        engine: usize,
        Environment { geometry, sram, memory, faults, transfers, .. }: &mut Environment<'_>,
    ) {
        let index = self.queues[engine][0];
        let (Step { work, events, .. }, counters) = (&self.steps[index], &mut self.counters);
        let mut result = Ok(());
        let mut path = |transfer| {
            **transfers += 1;
            dma::Path::new(
                faults,
                dma::direction(work),
                **transfers - 1,
                dma::total_bytes(transfer),
            )
        };
        match work {
            Work::Custom(custom) => {
                // A hybrid finishes twice: before its CPU half, and after it with nothing to write.
                if let Some(Results { cycles, writes }) = self.pending.take() {
                    writes.iter().for_each(|write| sram.write(write.address, &write.bytes));
                    let total = counters.extensions.entry(custom.call.slot.into()).or_default();
                    total.runs += 1;
                    total.cycles += cycles;
                    if custom.extension.has(HYBRID) {
                        self.state = State::Handover;
                        return;
                    }
                }
            }
            Work::BuiltIn(Operation::Load(transfer)) => {
                result = dma::load(transfer, &self.regions, sram, *memory, path(transfer))
                    .map(|()| counters.loaded_bytes += dma::total_bytes(transfer));
            }
            Work::BuiltIn(Operation::Store(transfer)) => {
                result = dma::store(transfer, &self.regions, sram, *memory, path(transfer))
                    .map(|()| counters.stored_bytes += dma::total_bytes(transfer));
            }
            Work::BuiltIn(Operation::Matmul(op)) => {
                counters.saturations += matrix::execute(op, *geometry, sram, faults);
                counters.macs += op.macs();
            }
            Work::BuiltIn(Operation::Requant(op)) => vector::requant(op, sram, faults),
            Work::BuiltIn(Operation::Add(op)) => vector::add(op, sram),
            Work::BuiltIn(Operation::Pool(op)) => vector::pool(op, sram),
            Work::BuiltIn(Operation::Lookup(op)) => vector::lookup(op, sram),
            Work::BuiltIn(Operation::Combine(op)) => rows::combine(op, sram, faults),
            Work::BuiltIn(Operation::Softmax(op)) => rows::softmax(op, sram, faults),
            Work::BuiltIn(Operation::Sum(op)) => rows::sum(op, sram, faults),
        }
        if let Err(fault) = result {
            self.state = State::Faulted(Latched::at(index, fault));
            return;
        }
        self.events[events.signal as usize].is_set = true;
        self.queues[engine].pop_front();
        self.finishes[engine] = None;
        if self.stepping && self.queues.iter().any(|queue| !queue.is_empty()) {
            self.state = State::Halted;
        }
    }
}
