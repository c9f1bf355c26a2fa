//! Reads and writes of the NPU's registers.

use firstlight_hsi as hsi;
use firstlight_hsi::registers::Place;
use firstlight_hsi::registers::npu::{
    Engine as EngineRegisters, Geometry, Npu as Registers, Region as RegionRegisters, RegionFlags,
    Status, Version,
};

use super::job::State;
use super::{Npu, Volatile};
use crate::cast::{index, low_word};
use crate::faults::{Defect, struck};

impl Npu {
    pub(crate) fn read(&self, place: Place) -> u64 {
        let Volatile { job, regions, .. } = &self.state;
        match place {
            Place::Single(register) => self.read_own(register),
            Place::Element { array: Registers::REGION, index, register } => match register {
                RegionRegisters::BASE => regions[index].base,
                RegionRegisters::SIZE => regions[index].size.into(),
                _ => regions[index].writable.into(),
            },
            Place::Element { index: engine, register, .. } => match register {
                EngineRegisters::INDEX => job.oldest(engine).map_or(u32::MAX.into(), |i| i as u64),
                EngineRegisters::WAITING => job.awaited(engine).unwrap_or(0).into(),
                counter => {
                    job.counters.cycles[engine][(counter - EngineRegisters::BUSY_CYCLES) / 8]
                }
            },
        }
    }

    /// An access to the registers that list the extensions. It is a write if there is a `value`.
    pub(crate) fn access_extensions(&mut self, place: Place, value: Option<u32>) -> u64 {
        let Volatile { selection, job, .. } = &mut self.state;
        value.inspect(|&value| selection.write(place, value));
        selection.read(place, &self.extensions, &job.counters)
    }

    fn read_own(&self, register: usize) -> u64 {
        let (state, job) = (&self.state, &self.state.job);
        let fault = if let State::Faulted(fault) = job.state { Some(fault) } else { None };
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
                (Version::MAJOR.val(major) + Version::MINOR.val(self.geometry.minor_version()))
                    .value
                    .into()
            }
            Registers::GEOMETRY => {
                let geometry = Geometry::TILE.val(self.geometry.tile())
                    + Geometry::TILES_PER_CYCLE.val(self.geometry.tiles_per_cycle())
                    + Geometry::SRAM_BANKS.val(self.geometry.sram_banks());
                geometry.value.into()
            }
            Registers::ICCM_BYTES => self.geometry.iccm_bytes().into(),
            Registers::SRAM_BYTES => self.geometry.sram_bytes().into(),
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
            Registers::FAULT_CODE => fault.map_or(0, |fault| fault.code as u64),
            Registers::FAULT_INDEX => fault.map_or(0, |fault| fault.index as u64),
            Registers::FAULT_ADDRESS => fault.map_or(0, |fault| fault.address),
            Registers::FAULT_OTHER => fault.map_or(0, |fault| fault.other as u64),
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

    pub(crate) fn write(&mut self, place: Place, value: u64, now: u64) {
        let (state, word) = (&mut self.state, low_word(value));
        match place {
            Place::Single(Registers::SCRATCH) => state.scratch = word,
            Place::Single(Registers::COMMAND) => self.command(word, now),
            Place::Single(Registers::IRQ_ENABLE) => state.irq_enable = word & 0b1111,
            Place::Single(Registers::BREAKPOINT) => state.breakpoint = word & 0x8000_ffff,
            Place::Single(Registers::IRQ_STATUS) => state.irq_status &= !word,
            Place::Single(Registers::PROGRAM_START) => state.program_start = word,
            Place::Single(Registers::PROGRAM_LENGTH) => state.program_length = word,
            Place::Element { array: Registers::REGION, index, register } => match register {
                RegionRegisters::BASE => state.regions[index].base = value,
                RegionRegisters::SIZE => state.regions[index].size = word,
                _ => state.regions[index].writable = RegionFlags::WRITABLE.is_set(word),
            },
            _ => {}
        }
    }
}
