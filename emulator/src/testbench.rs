//! The SoC without QEMU or firmware. A [`Testbench`] gives it RAM and a clock, brings its blocks up
//! and runs jobs on its NPU. The emulator's tests and `firstlight bench` use it.

use std::io;
use std::ops::Range;

use firstlight_hsi::instruction::Encoded;
use firstlight_hsi::registers::clocks::{Clocks, Output};
use firstlight_hsi::registers::npu::{self, Command, Npu, Status};
use firstlight_hsi::registers::power::{Domain, Power, Rail};

use crate::config::Config;
use crate::host::{Access, BusError, Host};
use crate::map;
use crate::soc::Soc;

/// The address of the machine's own RAM.
pub const RAM: u64 = 0x4000_0000;
/// The value of a power domain's control register that powers it, isolated and in reset.
pub const POWERED: u64 = 0b111;
/// The value that then ends its isolation and its reset.
pub const RELEASED: u64 = 0b001;
/// The value of a clock output's control register that halves its PLL's frequency, with the gate shut.
pub const CLOCK_GATED: u64 = 1 << 8;
/// The same with the gate open.
pub const CLOCK_RUNNING: u64 = CLOCK_GATED | 1;
const PLL_AT_2_GHZ: u64 = 80 << 8 | 1;
const RAILS: usize = 4;
/// Longer than any rail's ramp or PLL's lock takes.
const SETTLE_NS: u64 = 100_000;

/// The address of a register at `offset` in a block.
pub fn at(block: Range<u64>, offset: usize) -> u64 {
    block.start + offset as u64
}

/// The address of one of the NPU's registers.
pub fn npu_register(offset: usize) -> u64 {
    at(map::NPU, offset)
}

/// The address of one of a rail's registers.
pub fn rail_register(index: usize, offset: usize) -> u64 {
    at(map::POWER, Power::RAIL + index * size_of::<Rail>() + offset)
}

/// The address of the control register of a block's power domain.
pub fn domain_control(id: usize) -> u64 {
    at(map::POWER, Power::DOMAIN + id * size_of::<Domain>() + Domain::CONTROL)
}

/// The address of one of the registers of a block's clock output.
pub fn clock_register(id: usize, offset: usize) -> u64 {
    at(map::CLOCKS, Clocks::OUTPUT + id * size_of::<Output>() + offset)
}

/// What is around the SoC, in QEMU's place.
#[derive(Default)]
pub struct Machine {
    now: u64,
    /// When the SoC has asked to be advanced.
    pub deadline: Option<u64>,
    /// The level of the SoC's interrupt line.
    pub irq: bool,
    /// The pages that a CPU would reach without trapping to the SoC.
    pub untrapped: Vec<Range<u64>>,
    /// The bytes from [`RAM`] on.
    pub ram: Vec<u8>,
}

impl Machine {
    fn bytes(&mut self, address: u64, length: usize) -> Result<&mut [u8], BusError> {
        let offset = address.checked_sub(RAM).and_then(|offset| usize::try_from(offset).ok());
        offset.and_then(|offset| self.ram.get_mut(offset..)?.get_mut(..length)).ok_or(BusError)
    }
}

impl Host for Machine {
    fn now(&self) -> u64 {
        self.now
    }

    fn set_deadline(&mut self, time: Option<u64>) {
        self.deadline = time;
    }

    fn set_irq(&mut self, _: u32, level: bool) {
        self.irq = level;
    }

    fn set_trapped(&mut self, pages: Range<u64>, trapped: bool) {
        self.untrapped.retain(|other| *other != pages);
        self.untrapped.extend((!trapped).then_some(pages));
    }

    fn dma_read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), BusError> {
        self.bytes(address, bytes.len()).map(|ram| bytes.copy_from_slice(ram))
    }

    fn dma_write(&mut self, address: u64, bytes: &[u8]) -> Result<(), BusError> {
        self.bytes(address, bytes.len()).map(|ram| ram.copy_from_slice(bytes))
    }
}

/// A range of system memory that a job may use.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    /// Its device address.
    pub base: u64,
    /// Its length in bytes.
    pub size: usize,
    /// Whether the job may store to it.
    pub writable: bool,
}

/// A job that did not end well.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the job ended with the status {status:#x}: fault {code} at instruction {index}")]
pub struct JobFailed {
    status: u64,
    code: u64,
    index: u64,
}

/// A SoC in a machine of its own. Time passes only when a method says so.
pub struct Testbench {
    /// The SoC.
    pub soc: Soc,
    /// What is around it.
    pub machine: Machine,
}

impl Testbench {
    /// A SoC as it is at power-on, with 64 KiB of RAM.
    pub fn new(config: Config) -> io::Result<Self> {
        let machine = Machine { ram: vec![0; 1 << 16], ..Machine::default() };
        Ok(Self { soc: Soc::new(config)?, machine })
    }

    /// Brings the rails up and locks both PLLs. Every block's clock stays gated.
    pub fn start_supplies(&mut self) {
        (0..RAILS).for_each(|index| self.write_and_settle(rail_register(index, Rail::CONTROL), 1));
        for id in [map::DDR_ID, map::NPU_ID] {
            self.write_and_settle(clock_register(id, Output::PLL), PLL_AT_2_GHZ);
            self.write_and_settle(clock_register(id, Output::CONTROL), CLOCK_GATED);
        }
    }

    /// Powers, clocks and releases a block, such as [`map::NPU_ID`]. The supplies have to be up.
    pub fn start_block(&mut self, id: usize) {
        self.write_and_settle(domain_control(id), POWERED);
        self.write_and_settle(clock_register(id, Output::CONTROL), CLOCK_RUNNING);
        self.write_and_settle(domain_control(id), RELEASED);
    }

    /// Reads as a CPU would, and returns the SoC's answer.
    pub fn try_read(&mut self, address: u64, size: usize) -> Access {
        self.soc.read(&mut self.machine, address, size)
    }

    /// Reads as a CPU would. Panics if the SoC does not answer.
    #[track_caller]
    pub fn read(&mut self, address: u64, size: usize) -> u64 {
        match self.try_read(address, size) {
            Access::Done(value) => value,
            other => panic!("{other:?} at {address:#x}"),
        }
    }

    /// Writes as a CPU would. Panics if the SoC does not answer.
    #[track_caller]
    pub fn write(&mut self, address: u64, size: usize, value: u64) {
        let access = self.soc.write(&mut self.machine, address, size, value);
        assert!(matches!(access, Access::Done(_)), "{access:?} at {address:#x}");
    }

    /// Writes a 32-bit register, and waits for longer than any ramp or lock takes.
    #[track_caller]
    pub fn write_and_settle(&mut self, address: u64, value: u64) {
        self.write(address, 4, value);
        self.wait(SETTLE_NS);
    }

    /// Lets time pass. The SoC is advanced only at the deadlines that it asked for.
    pub fn wait(&mut self, nanoseconds: u64) {
        let end = self.machine.now + nanoseconds;
        while let Some(deadline) = self.machine.deadline.take_if(|deadline| *deadline <= end) {
            self.machine.now = deadline;
            self.soc.advance(&mut self.machine);
        }
        self.machine.now = end;
    }

    /// Adds a page-aligned region with these contents to the end of RAM.
    pub fn add_region(&mut self, contents: &[i8], writable: bool) -> Region {
        let ram = &mut self.machine.ram;
        ram.resize(ram.len().next_multiple_of(4096), 0);
        let base = RAM + ram.len() as u64;
        ram.extend(contents.iter().map(|byte| byte.cast_unsigned()));
        Region { base, size: contents.len(), writable }
    }

    /// The bytes of a region. Panics if it is not in RAM.
    pub fn bytes_of(&mut self, region: Region) -> &mut [u8] {
        self.machine.bytes(region.base, region.size).expect("the region is in RAM")
    }

    /// Loads a job into the running NPU and starts it, with its interrupts enabled.
    pub fn start_job(&mut self, job: &[Encoded], regions: &[Region]) {
        for (address, word) in (map::ICCM.start..).step_by(8).zip(job.as_flattened().as_chunks().0)
        {
            self.write(address, 8, u64::from_le_bytes(*word));
        }
        for (index, region) in regions.iter().enumerate() {
            let first = Npu::REGION + index * size_of::<npu::Region>();
            self.write(npu_register(first + npu::Region::BASE), 8, region.base);
            self.write(npu_register(first + npu::Region::SIZE), 4, region.size as u64);
            self.write(npu_register(first + npu::Region::FLAGS), 4, region.writable.into());
        }
        const DONE_AND_FAULT: u64 = 0b11;
        self.write(npu_register(Npu::IRQ_ENABLE), 4, DONE_AND_FAULT);
        self.write(npu_register(Npu::PROGRAM_LENGTH), 4, job.len() as u64);
        self.write(npu_register(Npu::COMMAND), 4, Command::START::SET.value.into());
    }

    /// Runs a job to its end. The NPU's registers then have its counters.
    pub fn run_job(&mut self, job: &[Encoded], regions: &[Region]) -> Result<(), JobFailed> {
        self.start_job(job, regions);
        while let Some(deadline) = self.machine.deadline {
            self.wait(deadline.saturating_sub(self.machine.now));
        }
        let [status, code, index] = [Npu::STATUS, Npu::FAULT_CODE, Npu::FAULT_INDEX]
            .map(|offset| self.read(npu_register(offset), 4));
        match status & u64::from(Status::DONE::SET.value) {
            0 => Err(JobFailed { status, code, index }),
            _ => Ok(()),
        }
    }
}
