//! The NPU as software sees it: its registers, its memories, and the job that they start.

mod dma;
mod dot;
mod extensions;
mod footprint;
mod hazard;
mod job;
mod matrix;
mod program;
mod requant;
mod timeline;
mod vector;

use std::rc::Rc;

use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::instruction::Engine;
use firstlight_hsi::registers::Place;
use firstlight_hsi::registers::npu::{
    Breakpoint, Command, Engine as EngineRegisters, Geometry, Interrupts, Npu as Registers,
    Region as RegionRegisters, RegionFlags, Status, Version,
};
use firstlight_hsi::{self as hsi, REGIONS};

use self::extensions::{Offer, Selection};
use self::job::{Activity, Job, State, Surroundings};
use self::timeline::Timeline;
use crate::extensions::{Extension, Quotas};
use crate::faults::{Defect, Injected, struck};
use crate::ram::{Ram, StuckBit, index};
use crate::soc::low_word;
use crate::{BusError, Config, map};

const NS_PER_SECOND: u128 = 1_000_000_000;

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

/// Why an instruction cannot run, and the address at fault or 0.
type Refusal = (FaultCode, u64);

/// What the fault registers hold.
#[derive(Clone, Copy, PartialEq)]
struct Latched {
    code: FaultCode,
    index: usize,
    other: usize,
    address: u64,
}

impl Latched {
    fn at(index: usize, (code, address): Refusal) -> Self {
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
    /// When the job last began to run, and its cycle then.
    resumed: (u64, u64),
    /// The clock at START. A job keeps its pace to the end.
    job_hz: u64,
}

pub(crate) struct Npu {
    pub iccm: Ram,
    pub sram: Ram,
    pub timeline: Option<Timeline>,
    extensions: Vec<Rc<Extension>>,
    faults: Injected,
    /// How many transfers it has ever made.
    transfers: u64,
    hz: u64,
    max_jitter: u64,
    random: fastrand::Rng,
    state: Volatile,
}

impl Npu {
    pub fn new(config: &Config) -> std::io::Result<Self> {
        let (mut in_iccm, mut in_sram) = (vec![], vec![]);
        let faults = Injected::new(config);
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
            iccm: Ram::new(map::ICCM, in_iccm)?,
            sram: Ram::new(map::SRAM, in_sram)?,
            timeline: config.trace.is_some().then(Timeline::default),
            faults,
            transfers: 0,
            hz: 0,
            max_jitter: config.jitter.into(),
            random: config.random("jitter"),
            state: Volatile::default(),
        })
    }

    pub fn irq(&self) -> bool {
        self.state.irq_status & self.state.irq_enable != 0
    }

    pub fn is_multiplying(&self) -> bool {
        let job = &self.state.job;
        job.state == State::Busy && job.activity(Engine::Matrix as usize) == Some(Activity::Busy)
    }

    /// Runs up to `now` on a clock of `hz`, or is reset if there is none. Returns when it next has
    /// something to do.
    pub fn advance(
        &mut self,
        hz: Option<u64>,
        memory: &mut dyn SystemMemory,
        now: u64,
    ) -> Option<u64> {
        let was = std::mem::replace(&mut self.hz, hz.unwrap_or(0));
        if was != 0 && self.hz == 0 {
            self.state.job.state = State::Idle;
            self.state.show(&mut self.timeline);
            self.state = Volatile::default();
            self.faults.0.retain(|(defect, _)| *defect != Defect::EngineWedged {});
        }
        let state = &mut self.state;
        if state.job.state != State::Busy {
            return None;
        }
        let (hz, (since, first)) = (u128::from(state.job_hz), state.resumed);
        let cycle = first + u64::try_from(u128::from(now - since) * hz / NS_PER_SECOND).ok()?;
        let pace = (state.resumed, state.job_hz);
        let mut around = Surroundings {
            observe: &mut |job| self.timeline.iter_mut().for_each(|line| line.observe(job, pace)),
            sram: &mut self.sram,
            memory,
            faults: &self.faults,
            transfers: &mut self.transfers,
            jitter: &mut || self.random.u64(0..=self.max_jitter),
            breakpoint: Breakpoint::ENABLE
                .is_set(state.breakpoint)
                .then(|| Breakpoint::INDEX.read(state.breakpoint) as usize),
        };
        let next = state.job.run_to(cycle, &mut around);
        state.show(&mut self.timeline);
        state.note_end();
        since.checked_add(
            u64::try_from((u128::from(next? - first) * NS_PER_SECOND).div_ceil(hz)).ok()?,
        )
    }

    pub fn read(&self, place: Place) -> u64 {
        let Volatile { job, regions, .. } = &self.state;
        match place {
            Place::Own(register) => self.read_own(register),
            Place::Element(Registers::REGION, index, register) => match register {
                RegionRegisters::BASE => regions[index].base,
                RegionRegisters::SIZE => regions[index].size.into(),
                _ => regions[index].writable.into(),
            },
            Place::Element(_, engine, register) => match register {
                EngineRegisters::INDEX => job.oldest(engine).map_or(u32::MAX.into(), |i| i as u64),
                EngineRegisters::WAITING => job.awaited(engine).unwrap_or(0).into(),
                counter => {
                    job.counters.cycles[engine][(counter - EngineRegisters::BUSY_CYCLES) / 8]
                }
            },
        }
    }

    /// An access to the registers that list the extensions. It is a write if there is a `value`.
    pub fn access_extensions(&mut self, place: Place, value: Option<u32>) -> u64 {
        let Volatile { selection, job, .. } = &mut self.state;
        value.inspect(|&value| selection.write(place, value));
        selection.read(place, &self.extensions, &job.counters)
    }

    fn read_own(&self, register: usize) -> u64 {
        let (state, job) = (&self.state, &self.state.job);
        let fault = match job.state {
            State::Faulted(fault) => {
                [fault.code as u64, fault.index as u64, fault.address, fault.other as u64]
            }
            _ => [0; 4],
        };
        let counter = |counter| {
            [Registers::CYCLES, Registers::MACS, Registers::LOADED_BYTES, Registers::STORED_BYTES]
                [index(counter)]
        };
        if struck!(self.faults, Defect::CounterDead { counter: dead } if counter(dead) == register => ()).count() != 0 {
            return 0;
        }
        match register {
            Registers::ID => hsi::NPU_ID.into(),
            Registers::VERSION => {
                let major = struck!(self.faults, Defect::WrongVersion { major } => low_word(major))
                    .next()
                    .unwrap_or(hsi::VERSION_MAJOR);
                (Version::MAJOR.val(major) + Version::MINOR.val(hsi::VERSION_MINOR)).value.into()
            }
            Registers::GEOMETRY => {
                let geometry = Geometry::TILE.val(hsi::TILE)
                    + Geometry::TILES_PER_CYCLE.val(hsi::TILES_PER_CYCLE)
                    + Geometry::SRAM_BANKS.val(hsi::SRAM_BANKS);
                geometry.value.into()
            }
            Registers::ICCM_BYTES => hsi::ICCM_BYTES.into(),
            Registers::SRAM_BYTES => hsi::SRAM_BYTES.into(),
            Registers::SCRATCH => state.scratch.into(),
            Registers::STATUS => {
                let progress = match job.state {
                    State::Idle => Status::BUSY::CLEAR,
                    State::Busy => Status::BUSY::SET,
                    State::Halted => Status::BUSY::SET + Status::HALTED::SET,
                    State::Handover => Status::BUSY::SET + Status::HANDOVER::SET,
                    State::Done => Status::DONE::SET,
                    State::Faulted(..) => Status::FAULT::SET,
                };
                (progress + Status::SATURATED.val((job.counters.saturations != 0).into()))
                    .value
                    .into()
            }
            Registers::IRQ_ENABLE => state.irq_enable.into(),
            Registers::IRQ_STATUS => state.irq_status.into(),
            Registers::PROGRAM_START => state.program_start.into(),
            Registers::PROGRAM_LENGTH => state.program_length.into(),
            Registers::FAULT_CODE => fault[0],
            Registers::FAULT_INDEX => fault[1],
            Registers::FAULT_ADDRESS => fault[2],
            Registers::FAULT_OTHER => fault[3],
            Registers::BREAKPOINT => state.breakpoint.into(),
            Registers::CYCLES => job.cycle,
            Registers::MACS => job.counters.macs,
            Registers::LOADED_BYTES => job.counters.loaded_bytes,
            Registers::STORED_BYTES => job.counters.stored_bytes,
            Registers::SATURATIONS => job.counters.saturations,
            Registers::CLOCK_HZ => self.hz,
            _ => 0,
        }
    }

    pub fn write(&mut self, place: Place, value: u64, now: u64) {
        let (state, word) = (&mut self.state, low_word(value));
        match place {
            Place::Own(Registers::SCRATCH) => state.scratch = word,
            Place::Own(Registers::COMMAND) => self.command(word, now),
            Place::Own(Registers::IRQ_ENABLE) => state.irq_enable = word & 0b1111,
            Place::Own(Registers::BREAKPOINT) => state.breakpoint = word & 0x8000_ffff,
            Place::Own(Registers::IRQ_STATUS) => state.irq_status &= !word,
            Place::Own(Registers::PROGRAM_START) => state.program_start = word,
            Place::Own(Registers::PROGRAM_LENGTH) => state.program_length = word,
            Place::Element(Registers::REGION, index, register) => match register {
                RegionRegisters::BASE => state.regions[index].base = value,
                RegionRegisters::SIZE => state.regions[index].size = word,
                _ => state.regions[index].writable = RegionFlags::WRITABLE.is_set(word),
            },
            _ => {}
        }
    }

    fn command(&mut self, command: u32, now: u64) {
        let state = &mut self.state;
        let is_running =
            |job: &Job| matches!(job.state, State::Busy | State::Halted | State::Handover);
        if Command::STOP.is_set(command) && is_running(&state.job) {
            state.job.state = State::Idle;
            state.show(&mut self.timeline);
        }
        let step = Command::STEP.is_set(command);
        if (step || Command::CONTINUE.is_set(command))
            && matches!(state.job.state, State::Halted | State::Handover)
        {
            (state.job.state, state.job.stepping, state.resumed) =
                (State::Busy, step, (now, state.job.cycle));
        }
        if Command::START.is_set(command) && !is_running(&state.job) {
            let mut regions = state.regions;
            if self.faults.has(Defect::ReadOnlyIgnored {}) {
                regions.iter_mut().for_each(|region| region.writable = true);
            }
            if self.faults.has(Defect::BoundsUnchecked {}) {
                regions.iter_mut().for_each(|region| region.size = u32::MAX);
            }
            let offer = Offer {
                extensions: &self.extensions,
                privileged: Command::PRIVILEGED.is_set(command),
            };
            let program = program::fetch(
                &self.iccm,
                state.program_start,
                state.program_length,
                &regions,
                offer,
            );
            state.job = Job::start(program, regions);
            let divider =
                struck!(self.faults, Defect::ClockDivided { by } => by).max().unwrap_or(1);
            (state.resumed, state.job_hz) = ((now, 0), self.hz / divider);
            if let Some(timeline) = &mut self.timeline {
                timeline.start(&state.job, now);
            }
            if state.job.state != State::Busy {
                state.show(&mut self.timeline);
            }
            state.note_end();
        }
    }
}

impl Volatile {
    fn show(&self, timeline: &mut Option<Timeline>) {
        if let Some(timeline) = timeline {
            timeline.observe(&self.job, (self.resumed, self.job_hz));
        }
    }

    /// Raises the interrupt cause for a job that has just ended or halted.
    fn note_end(&mut self) {
        self.irq_status |= match self.job.state {
            State::Done => Interrupts::DONE::SET.value,
            State::Faulted(..) => Interrupts::FAULT::SET.value,
            State::Halted => Interrupts::HALTED::SET.value,
            State::Handover => Interrupts::HANDOVER::SET.value,
            State::Idle | State::Busy => 0,
        };
    }
}
