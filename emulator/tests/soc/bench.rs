//! A machine around the SoC, and the steps that bring the SoC up.

use std::ops::Range;

use firstlight_emulator::{Access, BusError, Host, Soc, map};
use firstlight_hsi::registers::clocks::{Clocks, Output};
use firstlight_hsi::registers::power::{Domain, Power, Rail};

/// Where the machine's own RAM is.
pub const RAM: u64 = 0x4000_0000;
pub const POWERED: u64 = 0b111;
pub const RELEASED: u64 = 0b001;

pub struct Machine {
    pub now: u64,
    pub deadline: Option<u64>,
    pub irq: bool,
    pub plain: Vec<Range<u64>>,
    pub ram: Vec<u8>,
}

impl Machine {
    fn ram(&mut self, address: u64, length: usize) -> Result<&mut [u8], BusError> {
        let offset = usize::try_from(address.checked_sub(RAM).ok_or(BusError)?).unwrap();
        self.ram.get_mut(offset..).and_then(|rest| rest.get_mut(..length)).ok_or(BusError)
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
        self.plain.retain(|plain| *plain != pages);
        self.plain.extend((!trapped).then_some(pages));
    }

    fn dma_read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), BusError> {
        self.ram(address, bytes.len()).map(|ram| bytes.copy_from_slice(ram))
    }

    fn dma_write(&mut self, address: u64, bytes: &[u8]) -> Result<(), BusError> {
        self.ram(address, bytes.len()).map(|ram| ram.copy_from_slice(bytes))
    }
}

pub struct Bench {
    pub soc: Soc,
    pub machine: Machine,
}

pub fn at(window: Range<u64>, offset: usize) -> u64 {
    window.start + offset as u64
}

pub fn rail(index: usize, register: usize) -> u64 {
    at(map::POWER, Power::RAIL + index * size_of::<Rail>() + register)
}

pub fn domain(id: usize) -> u64 {
    at(map::POWER, Power::DOMAIN + id * size_of::<Domain>() + Domain::CONTROL)
}

pub fn output(id: usize, register: usize) -> u64 {
    at(map::CLOCKS, Clocks::OUTPUT + id * size_of::<Output>() + register)
}

impl Bench {
    pub fn new(options: &str) -> Self {
        let machine =
            Machine { now: 0, deadline: None, irq: false, plain: vec![], ram: vec![0; 1 << 16] };
        Self { soc: Soc::new(options.parse().unwrap()).unwrap(), machine }
    }

    /// With the rails up, and both PLLs locked at 2 GHz and halved, but gated.
    pub fn supplied(options: &str) -> Self {
        let mut bench = Self::new(options);
        (0..4).for_each(|index| bench.step(rail(index, Rail::CONTROL), 1));
        for id in 0..2 {
            bench.step(output(id, Output::PLL), 80 << 8 | 1);
            bench.step(output(id, Output::CONTROL), 1 << 8);
        }
        bench
    }

    /// With one block running.
    pub fn running(options: &str, id: usize) -> Self {
        let mut bench = Self::supplied(options);
        bench.step(domain(id), POWERED);
        bench.step(output(id, Output::CONTROL), 1 << 8 | 1);
        bench.step(domain(id), RELEASED);
        bench
    }

    pub fn access(&mut self, address: u64, size: usize) -> Access {
        self.soc.read(&mut self.machine, address, size)
    }

    #[track_caller]
    pub fn read(&mut self, address: u64, size: usize) -> u64 {
        match self.access(address, size) {
            Access::Done(value) => value,
            other => panic!("{other:?} at {address:#x}"),
        }
    }

    #[track_caller]
    pub fn write(&mut self, address: u64, size: usize, value: u64) {
        let access = self.soc.write(&mut self.machine, address, size, value);
        assert!(matches!(access, Access::Done(_)), "{access:?} at {address:#x}");
    }

    /// Writes a register, and waits for longer than any ramp or lock takes.
    #[track_caller]
    pub fn step(&mut self, address: u64, value: u64) {
        self.write(address, 4, value);
        self.wait(100_000);
    }

    /// Lets time pass. The SoC hears of it only at the deadlines that it asked for.
    pub fn wait(&mut self, nanoseconds: u64) {
        let end = self.machine.now + nanoseconds;
        while let Some(deadline) = self.machine.deadline.take_if(|deadline| *deadline <= end) {
            self.machine.now = deadline;
            self.soc.advance(&mut self.machine);
        }
        self.machine.now = end;
    }
}
