//! The driver for `model.c`.

use crate::board;

/// An instance, as its options describe it.
pub struct Model {
    window: u64,
    pub memory: u64,
    spi: u64,
}

pub const FIRST: Model = Model { window: 0x0b00_0000, memory: 0x1_0000_0000, spi: 176 };
pub const SECOND: Model = Model { window: 0x0b01_0000, memory: 0x2_0000_0000, spi: 255 };

pub const PAGE: u64 = 4096;
/// What a probe or a trapped page reads as.
pub const PATTERN: u64 = 0x8877_6655_4433_2211;
pub const NEVER: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub enum Reg {
    Resets,
    SeenAddress,
    SeenSize,
    SeenValue,
    MakePlain,
    MakeTrapped,
    FirstWord,
    Irq,
    Now,
    Alarm,
    Alarms,
    Lateness,
    DmaFrom,
    DmaTo,
    DmaOk,
}

#[derive(Clone, Copy)]
pub enum Answer {
    Ok,
    BusError,
    SError,
    Hang,
}

impl Model {
    pub const fn address(&self, register: Reg) -> u64 {
        self.window + 8 * register as u64
    }

    /// The address whose accesses get that answer.
    pub const fn probe(&self, answer: Answer) -> u64 {
        self.window + 0x100 + 8 * answer as u64
    }

    pub const fn interrupt(&self) -> u64 {
        32 + self.spi
    }

    pub fn get(&self, register: Reg) -> u64 {
        board::read(self.address(register))
    }

    pub fn set(&self, register: Reg, value: u64) {
        board::write(self.address(register), value);
    }

    /// The address, size and value of what last reached the model.
    pub fn seen(&self) -> [u64; 3] {
        [Reg::SeenAddress, Reg::SeenSize, Reg::SeenValue].map(|register| self.get(register))
    }

    /// Has the model copy 16 bytes, and says whether it could.
    pub fn dma(&self, from: u64, to: u64) -> bool {
        self.set(Reg::DmaFrom, from);
        self.set(Reg::DmaTo, to);
        self.get(Reg::DmaOk) != 0
    }
}
