//! I2C 1, its two pins, and the RK8602 regulator of the NPU's rail, as the ROCK 5B has them.

use super::cru::Cru;
use super::{Loader, Result, hang_unless, is_set, not_understood, unknown_access, write_masked};
use crate::cast::low_word;
use crate::faults::{Defect, Injected, struck};

const REGULATOR: u32 = 0x42;
/// The two nibbles of each of these choose the function of GPIO0 D4 and D5.
const PIN_REGISTERS: [u64; 2] = [0x4010, 0x801c];
const PINS_FOR_I2C: [u32; 2] = [0x88, 0x99];

const RECEIVED: u32 = 1 << 3;
const STARTED: u32 = 1 << 4;
const STOPPED: u32 = 1 << 5;
const NOT_ACKNOWLEDGED: u32 = 1 << 6;

#[derive(Default)]
pub(super) struct I2c {
    pins: [u32; 2],
    control: u32,
    divider: u32,
    address: u32,
    register: u32,
    received: u32,
    pending: u32,
    /// What is happening on the bus, and when that ends.
    coming: Option<(u32, u64)>,
    is_stuck: bool,
    has_regulator: bool,
    id: u32,
    is_rail_on: bool,
    /// In steps of 6.25 mV from 500.
    set_point: u32,
}

impl I2c {
    pub(super) fn new(loader: Loader, faults: &Injected) -> Self {
        let mut wrong = struck!(faults, Defect::RkRailLow { mv } | Defect::RkRailHigh { mv } => mv);
        Self {
            pins: if loader == Loader::AllOn { PINS_FOR_I2C } else { [0; 2] },
            is_stuck: faults.has(Defect::RkI2cStuck {}),
            has_regulator: !faults.has(Defect::RkRegulatorAbsent {}),
            id: if faults.has(Defect::RkRegulatorWrong {}) { 0x88 } else { 0x8a },
            is_rail_on: !faults.has(Defect::RkRailOff {}),
            set_point: (low_word(wrong.next().unwrap_or(800)) - 500) * 4 / 25,
            ..Self::default()
        }
    }

    pub(super) fn millivolts(&self) -> u32 {
        if self.is_rail_on { 500 + self.set_point * 25 / 4 } else { 0 }
    }

    pub(super) fn access_pins(&mut self, offset: u64, value: Option<u32>) -> Result<u32> {
        let Some(at) = PIN_REGISTERS.iter().position(|&it| it == offset) else {
            return unknown_access();
        };
        value.map(|value| write_masked(&mut self.pins[at], value, 0xff)).transpose()?;
        Ok(self.pins[at])
    }

    pub(super) fn access(
        &mut self,
        offset: u64,
        value: Option<u32>,
        now: u64,
        cru: &Cru,
    ) -> Result<u32> {
        hang_unless(cru.clocks_i2c())?;
        self.pending |= self.coming.take_if(|it| it.1 <= now).map_or(0, |it| it.0);
        match (offset, value) {
            (0x00, None) => return Ok(self.control),
            (0x00, Some(value)) => self.command(value, now)?,
            (0x04, Some(value)) => self.divider = value,
            (0x08, Some(value)) => self.address = value,
            (0x0c, Some(value)) => self.register = value,
            (0x10 | 0x100..0x120, Some(_)) => return not_understood("it writes to the regulator"),
            (0x14, Some(1)) => self.receive(now)?,
            (0x18, Some(..0x80)) => {}
            (0x1c, None) => return Ok(self.pending),
            (0x1c, Some(value)) => self.pending &= !value,
            (0x200, None) => return Ok(self.received),
            _ => return unknown_access(),
        }
        Ok(0)
    }

    /// Has `event` come after this many cycles of SCL.
    fn expect(&mut self, event: u32, cycles: u64, now: u64) -> Result<()> {
        // The controller's clock is 200 MHz.
        let period = 5 * 8 * u64::from((self.divider >> 16) + (self.divider & 0xffff) + 2);
        if period < 2500 {
            return not_understood("SCL is faster than 400 kHz");
        }
        self.coming = (!self.is_stuck).then_some((event, now + cycles * period));
        Ok(())
    }

    fn command(&mut self, control: u32, now: u64) -> Result<()> {
        self.control = control;
        match (control & 0b111, control >> 3 & 0b11) {
            _ if control >= 0x80 => unknown_access(),
            (0, 0) => {
                self.coming = None;
                Ok(())
            }
            (0b011, 0) => Ok(()),
            (0b011, 0b01) => self.expect(STARTED, 1, now),
            (0b011, 0b10) => self.expect(STOPPED, 1, now),
            _ => not_understood("only the mode that reads a register is modelled"),
        }
    }

    fn receive(&mut self, now: u64) -> Result<()> {
        // One byte of address and one of register, and a NAK for the byte that is read.
        let is_as_expected = self.address >> 8 == 0x1_0000
            && self.register >> 8 == 0x1_0000
            && self.control & 0x1f == 0b011
            && is_set(self.control, 5);
        if !is_as_expected {
            return not_understood("the controller is not set up to read one byte of a register");
        }
        let is_there = self.has_regulator && self.address >> 1 & 0x7f == REGULATOR;
        if !is_there || self.pins != PINS_FOR_I2C {
            return self.expect(NOT_ACKNOWLEDGED, 9, now);
        }
        self.received = match self.register & 0xff {
            0x00 => u32::from(self.is_rail_on) << 7 | 0x17,
            0x03 => self.id,
            0x06 => self.set_point,
            // The pair for sleep, in which the rail is off.
            0x01 | 0x07 => 0,
            _ => return not_understood("the regulator has no such register"),
        };
        self.expect(RECEIVED, 36, now)
    }
}
