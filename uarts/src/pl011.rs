//! Arm's PL011. The `arm-pl011-uart` crate cannot enable it without setting the baud rate.

use alloc::boxed::Box;

use tock_registers::interfaces::{ReadWriteable, Readable, Writeable};
use tock_registers::registers::{ReadOnly, ReadWrite};
use tock_registers::{register_bitfields, register_structs};

use crate::{Block, Console, Family, NoRate, Rate, low_byte};

register_bitfields![u32,
    Flags [BUSY 3, RXFE 4, TXFF 5],
    Line [FIFOS OFFSET(4) NUMBITS(1) [], WORD OFFSET(5) NUMBITS(2) [EightBits = 3]],
    Control [UARTEN 0, TXE 8, RXE 9],
];

register_structs! {
    Registers {
        (0x00 => data: ReadWrite<u32>),
        (0x04 => _status),
        (0x18 => flags: ReadOnly<u32, Flags::Register>),
        (0x1c => _infrared),
        (0x24 => whole_divisor: ReadWrite<u32>),
        (0x28 => fractional_divisor: ReadWrite<u32>),
        (0x2c => line: ReadWrite<u32, Line::Register>),
        (0x30 => control: ReadWrite<u32, Control::Register>),
        (0x34 => @END),
    }
}

/// The subset for servers, which is always enabled and has no control register.
#[repr(transparent)]
struct Sbsa(Registers);

pub(crate) const FAMILIES: &[Family] =
    &[Family::of::<Registers>(&["pl011"], &["arm,pl011", "arm,pl011-axi"]), Family::of::<Sbsa>(&["sbsa"], &["arm,sbsa-uart"])];

/// Either kind.
struct Pl011 {
    registers: &'static Registers,
    is_subset: bool,
}

impl Registers {
    fn enable(&self) {
        self.control.modify(Control::UARTEN::SET + Control::TXE::SET + Control::RXE::SET);
    }
}

impl Block for Registers {
    fn open(&'static self) -> Box<dyn Console> {
        self.enable();
        Box::new(Pl011 { registers: self, is_subset: false })
    }
}

impl Block for Sbsa {
    fn open(&'static self) -> Box<dyn Console> {
        Box::new(Pl011 { registers: &self.0, is_subset: true })
    }
}

impl Console for Pl011 {
    fn has_room(&self) -> bool {
        !self.registers.flags.is_set(Flags::TXFF)
    }

    fn send(&self, byte: u8) {
        self.registers.data.set(byte.into());
    }

    fn is_idle(&self) -> bool {
        !self.registers.flags.is_set(Flags::BUSY)
    }

    fn receive(&self) -> Option<u8> {
        (!self.registers.flags.is_set(Flags::RXFE)).then(|| low_byte(self.registers.data.get()))
    }

    fn set_rate(&self, rate: Rate) -> Result<(), NoRate> {
        const PARTS: u32 = 64;
        let Self { registers, is_subset: false } = self else { return Err(NoRate::Driver) };
        let divisor = rate.fractional_divisor(16, PARTS, PARTS..=0xffff * PARTS)?;
        // It may be changed only while it is off, and the write to the line latches the divisor.
        registers.control.set(0);
        registers.whole_divisor.set(divisor / PARTS);
        registers.fractional_divisor.set(divisor % PARTS);
        registers.line.write(Line::WORD::EightBits + Line::FIFOS::SET);
        registers.enable();
        Ok(())
    }
}
