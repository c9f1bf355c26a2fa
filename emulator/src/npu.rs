//! The NPU: its memories, its commands, and the job that it runs.

mod clock;
mod dma;
mod dot;
mod extensions;
mod hazard;
mod job;
mod matrix;
mod program;
mod registers;
mod requant;
mod rows;
mod timeline;
mod vector;

use std::rc::Rc;

use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::instruction::Engine;
use firstlight_hsi::registers::npu::{Breakpoint, Command, Interrupts};
use firstlight_hsi::rules::Violation;
use firstlight_hsi::{Geometry, REGIONS};

use self::clock::JobClock;
use self::extensions::{Available, Selection};
use self::job::{Activity, Environment, Job, State};
use self::timeline::Timeline;
use crate::extensions::{Extension, Quotas};
use crate::faults::{Defect, Injected, struck};
use crate::ram::{Ram, StuckBit};
use crate::{BusError, Config, map};

/// What DMA reaches, by device address.
pub(crate) trait SystemMemory {
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), BusError>;
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), BusError>;
}

#[derive(Clone, Copy, Default)]
struct Region {
    base: u64,
    size: u32,
    writable: bool,
}

/// Why an instruction cannot run.
struct Fault {
    code: FaultCode,
    /// The address at fault, or 0.
    address: u64,
}

impl From<FaultCode> for Fault {
    fn from(code: FaultCode) -> Self {
        Self { code, address: 0 }
    }
}

impl From<Violation> for Fault {
    fn from(violation: Violation) -> Self {
        let address = if let Violation::PastSram { last, .. } = violation { last } else { 0 };
        Self { code: violation.code(), address }
    }
}

/// What the fault registers hold.
#[derive(Clone, Copy, PartialEq)]
struct Latched {
    code: FaultCode,
    index: usize,
    other: usize,
    address: u64,
}

impl Latched {
    fn at(index: usize, fault: impl Into<Fault>) -> Self {
        let Fault { code, address } = fault.into();
        Self { code, index, other: 0, address }
    }
}

/// Everything that a reset clears.
#[derive(Default)]
struct Volatile {
    scratch: u32,
    irq_enable: u32,
    irq_status: u32,
    program_start: u32,
    program_length: u32,
    regions: [Region; REGIONS],
    breakpoint: u32,
    selection: Selection,
    job: Job,
    clock: JobClock,
}

pub(crate) struct Npu {
    geometry: Geometry,
    pub iccm: Ram,
    pub sram: Ram,
    pub timeline: Option<Timeline>,
    extensions: Vec<Rc<Extension>>,
    faults: Injected,
    /// How many transfers it has ever made.
    pub transfers: u64,
    hz: u64,
    max_jitter: u64,
    random: fastrand::Rng,
    state: Volatile,
}

impl Npu {
    pub(crate) fn new(config: &Config) -> std::io::Result<Self> {
        let (mut in_iccm, mut in_sram) = (vec![], vec![]);
        let faults = config.injected();
        for (defect, chance) in faults.0.iter().cloned() {
            match defect {
                Defect::IccmStuck { offset, bit, value } => {
                    in_iccm.push(StuckBit { offset, bit, value, chance })
                }
                Defect::SramStuck { offset, bit, value } => {
                    in_sram.push(StuckBit { offset, bit, value, chance })
                }
                _ => {}
            }
        }
        let extensions = crate::extensions::load(&config.extensions, Quotas::MOST)
            .map_err(std::io::Error::other)?;
        Ok(Self {
            extensions: extensions.into_iter().map(Rc::new).collect(),
            geometry: config.npu,
            iccm: Ram::new(map::iccm(config.npu), in_iccm)?,
            sram: Ram::new(map::sram(config.npu), in_sram)?,
            timeline: config.trace.is_some().then(|| Timeline::new(config.npu)),
            faults,
            transfers: 0,
            hz: 0,
            max_jitter: config.jitter.into(),
            random: config.random("jitter"),
            state: Volatile::default(),
        })
    }

    pub(crate) fn irq(&self) -> bool {
        self.state.irq_status & self.state.irq_enable != 0
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.state.job.state == State::Busy
    }

    pub(crate) fn is_multiplying(&self) -> bool {
        let job = &self.state.job;
        job.state == State::Busy && job.activity(Engine::Matrix as usize) == Some(Activity::Busy)
    }

    /// Runs up to `now` on a clock of `hz`, or is reset if there is none. Returns when it next has
    /// something to do.
    pub(crate) fn advance(
        &mut self,
        hz: Option<u64>,
        memory: &mut dyn SystemMemory,
        now: u64,
    ) -> Option<u64> {
        let was = std::mem::replace(&mut self.hz, hz.unwrap_or(0));
        if was != 0 && self.hz == 0 {
            self.state.job.state = State::Idle;
            self.state.trace(&mut self.timeline);
            self.state = Volatile::default();
            self.faults.0.retain(|(defect, _)| *defect != Defect::EngineWedged {});
        }
        let state = &mut self.state;
        if state.job.state != State::Busy {
            return None;
        }
        let (clock, cycle) = (state.clock, state.clock.cycle_at(now)?);
        let mut environment = Environment {
            observe: &mut |job| self.timeline.iter_mut().for_each(|line| line.observe(job, clock)),
            geometry: self.geometry,
            sram: &mut self.sram,
            memory,
            faults: &self.faults,
            transfers: &mut self.transfers,
            jitter: &mut || self.random.u64(0..=self.max_jitter),
            breakpoint: Breakpoint::ENABLE
                .is_set(state.breakpoint)
                .then(|| Breakpoint::INDEX.read(state.breakpoint) as usize),
        };
        let next = state.job.run_to(cycle, &mut environment);
        state.trace(&mut self.timeline);
        state.raise_interrupt();
        clock.time_of(next?)
    }

    fn command(&mut self, command: u32, now: u64) {
        let state = &mut self.state;
        let is_running =
            |job: &Job| matches!(job.state, State::Busy | State::Halted | State::Handover);
        if Command::STOP.is_set(command) && is_running(&state.job) {
            state.job.state = State::Idle;
            state.trace(&mut self.timeline);
        }
        let step = Command::STEP.is_set(command);
        if (step || Command::CONTINUE.is_set(command))
            && matches!(state.job.state, State::Halted | State::Handover)
        {
            (state.job.state, state.job.stepping) = (State::Busy, step);
            state.clock =
                JobClock { resumed_at: now, resumed_cycle: state.job.cycle, ..state.clock };
        }
        if Command::START.is_set(command) && !is_running(&state.job) {
            let mut regions = state.regions;
            if self.faults.has(Defect::ReadOnlyIgnored {}) {
                regions.iter_mut().for_each(|region| region.writable = true);
            }
            if self.faults.has(Defect::BoundsUnchecked {}) {
                regions.iter_mut().for_each(|region| region.size = u32::MAX);
            }
            let available = Available {
                geometry: self.geometry,
                extensions: &self.extensions,
                privileged: Command::PRIVILEGED.is_set(command),
            };
            let program = program::fetch(
                &self.iccm,
                state.program_start,
                state.program_length,
                &regions,
                available,
            );
            state.job = Job::start(program, regions);
            let divider =
                struck!(self.faults, Defect::ClockDivided { by } => by).max().unwrap_or(1);
            state.clock = JobClock { hz: self.hz / divider, resumed_at: now, resumed_cycle: 0 };
            if let Some(timeline) = &mut self.timeline {
                timeline.start(&state.job, now);
            }
            if state.job.state != State::Busy {
                state.trace(&mut self.timeline);
            }
            state.raise_interrupt();
        }
    }
}

impl Volatile {
    fn trace(&self, timeline: &mut Option<Timeline>) {
        if let Some(timeline) = timeline {
            timeline.observe(&self.job, self.clock);
        }
    }

    /// Raises the interrupt cause for a job that has just ended or halted.
    fn raise_interrupt(&mut self) {
        self.irq_status |= match self.job.state {
            State::Done => Interrupts::DONE::SET.value,
            State::Faulted(..) => Interrupts::FAULT::SET.value,
            State::Halted => Interrupts::HALTED::SET.value,
            State::Handover => Interrupts::HANDOVER::SET.value,
            State::Idle | State::Busy => 0,
        };
    }
}
