//! The emulated SoC without QEMU: some memory, a clock, and the steps that run a job on the NPU.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use firstlight_compiler::OUTPUT;
use firstlight_emulator::{Access, BusError, Config, Host, Soc, map};
use firstlight_hsi::instruction::Encoded;
use firstlight_hsi::registers::clocks::{Clocks, Output};
use firstlight_hsi::registers::npu::{Command, Npu, Region, Status};
use firstlight_hsi::registers::power::{Domain, Power, Rail};

/// Each region starts at its number, shifted by this. They all lie below the SoC's DDR.
const REGION_BITS: u32 = 28;
/// Longer than any ramp or lock takes.
const SETTLE_NS: u64 = 100_000;

struct Machine {
    now: u64,
    deadline: Option<u64>,
    regions: Vec<Vec<u8>>,
}

impl Machine {
    fn memory(&mut self, address: u64, length: usize) -> Result<&mut [u8], BusError> {
        let address = usize::try_from(address).map_err(|_| BusError)?;
        let region = self.regions.get_mut(address >> REGION_BITS).ok_or(BusError)?;
        let offset = address % (1 << REGION_BITS);
        region.get_mut(offset..offset + length).ok_or(BusError)
    }
}

impl Host for Machine {
    fn now(&self) -> u64 {
        self.now
    }

    fn set_deadline(&mut self, time: Option<u64>) {
        self.deadline = time;
    }

    fn set_irq(&mut self, _: u32, _: bool) {}

    fn set_trapped(&mut self, _: Range<u64>, _: bool) {}

    fn dma_read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), BusError> {
        self.memory(address, bytes.len()).map(|memory| bytes.copy_from_slice(memory))
    }

    fn dma_write(&mut self, address: u64, bytes: &[u8]) -> Result<(), BusError> {
        self.memory(address, bytes.len()).map(|memory| memory.copy_from_slice(bytes))
    }
}

pub struct Rig {
    soc: Soc,
    machine: Machine,
}

impl Rig {
    /// With the NPU running, and its regions holding these bytes.
    pub fn new(regions: &[Vec<i8>]) -> Result<Self> {
        let unsigned = |region: &Vec<i8>| region.iter().map(|byte| byte.cast_unsigned()).collect();
        let machine =
            Machine { now: 0, deadline: None, regions: regions.iter().map(unsigned).collect() };
        let mut rig = Self { soc: Soc::new(Config::default())?, machine };
        rig.bring_up()?;
        for (index, bytes) in regions.iter().enumerate() {
            let at = |register| Npu::REGION + index * size_of::<Region>() + register;
            rig.write(map::NPU, at(Region::BASE), 8, (index as u64) << REGION_BITS)?;
            rig.write(map::NPU, at(Region::SIZE), 4, bytes.len() as u64)?;
            rig.write(map::NPU, at(Region::FLAGS), 4, (index == OUTPUT as usize).into())?;
        }
        Ok(rig)
    }

    fn bring_up(&mut self) -> Result<()> {
        const PLL_AT_2_GHZ: u64 = 80 << 8 | 1;
        const HALVED: u64 = 1 << 8;
        const UNGATED: u64 = 1;
        const POWERED: u64 = 0b111;
        const RELEASED: u64 = 0b001;
        let rail = |index| (map::POWER, Power::RAIL + index * size_of::<Rail>() + Rail::CONTROL, 1);
        let output = Clocks::OUTPUT + map::NPU_ID * size_of::<Output>();
        let domain = Power::DOMAIN + map::NPU_ID * size_of::<Domain>() + Domain::CONTROL;
        for (window, offset, value) in (0..4).map(rail).chain([
            (map::CLOCKS, output + Output::PLL, PLL_AT_2_GHZ),
            (map::CLOCKS, output + Output::CONTROL, HALVED),
            (map::POWER, domain, POWERED),
            (map::CLOCKS, output + Output::CONTROL, HALVED | UNGATED),
            (map::POWER, domain, RELEASED),
        ]) {
            self.write(window, offset, 4, value)?;
            self.machine.now += SETTLE_NS;
        }
        Ok(())
    }

    pub fn region(&mut self, number: u32) -> &mut [u8] {
        &mut self.machine.regions[number as usize]
    }

    /// Loads a job, runs it to its end, and returns the device's count of its MACs.
    pub fn run(&mut self, job: &[Encoded]) -> Result<u64> {
        for (index, word) in job.as_flattened().as_chunks().0.iter().enumerate() {
            self.write(map::ICCM, 8 * index, 8, u64::from_le_bytes(*word))?;
        }
        self.write(map::NPU, Npu::PROGRAM_LENGTH, 4, job.len() as u64)?;
        self.write(map::NPU, Npu::COMMAND, 4, Command::START::SET.value.into())?;
        while let Some(deadline) = self.machine.deadline.take() {
            self.machine.now = deadline;
            self.soc.advance(&mut self.machine);
        }
        let status = u32::try_from(self.read(Npu::STATUS, 4)?)?;
        ensure!(Status::DONE.is_set(status), "the job ended with the status {status:#x}");
        self.read(Npu::MACS, 8)
    }

    fn read(&mut self, register: usize, size: usize) -> Result<u64> {
        let address = map::NPU.start + register as u64;
        answer(self.soc.read(&mut self.machine, address, size), address)
    }

    fn write(&mut self, window: Range<u64>, offset: usize, size: usize, value: u64) -> Result<()> {
        let address = window.start + offset as u64;
        answer(self.soc.write(&mut self.machine, address, size, value), address).map(drop)
    }
}

fn answer(access: Access, address: u64) -> Result<u64> {
    let Access::Done(value) = access else { bail!("the SoC did not answer at {address:#x}") };
    Ok(value)
}
