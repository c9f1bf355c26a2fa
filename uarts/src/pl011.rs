//! Arm's PL011. The `arm-pl011-uart` crate cannot enable it without setting the baud rate.

use alloc::boxed::Box;

use tock_registers::interfaces::{ReadWriteable, Readable, Writeable};
use tock_registers::registers::{ReadOnly, ReadWrite};
use tock_registers::{register_bitfields, register_structs};

use crate::{Block, Console, Family, low_byte};

register_bitfields![u32,
    Flags [BUSY 3, RXFE 4, TXFF 5],
    Control [UARTEN 0, TXE 8, RXE 9],
];

register_structs! {
    Registers {
        (0x00 => data: ReadWrite<u32>),
        (0x04 => _status),
        (0x18 => flags: ReadOnly<u32, Flags::Register>),
        (0x1c => _line),
        (0x30 => control: ReadWrite<u32, Control::Register>),
        (0x34 => @END),
    }
}

/// The subset for servers, which is always enabled and has no control register.
#[repr(transparent)]
struct Sbsa(Registers);

pub const FAMILIES: &[Family] =
    &[Family::of::<Registers>(&["pl011"], &["arm,pl011", "arm,pl011-axi"]), Family::of::<Sbsa>(&["sbsa"], &["arm,sbsa-uart"])];

impl Block for Registers {
    fn open(&'static self) -> Box<dyn Console> {
        self.control.modify(Control::UARTEN::SET + Control::TXE::SET + Control::RXE::SET);
        Box::new(self)
    }
}

impl Block for Sbsa {
    fn open(&'static self) -> Box<dyn Console> {
        Box::new(&self.0)
    }
}

impl Console for &Registers {
    fn has_room(&self) -> bool {
        !self.flags.is_set(Flags::TXFF)
    }

    fn send(&self, byte: u8) {
        self.data.set(byte.into());
    }

    fn is_idle(&self) -> bool {
        !self.flags.is_set(Flags::BUSY)
    }

    fn receive(&self) -> Option<u8> {
        (!self.flags.is_set(Flags::RXFE)).then(|| low_byte(self.data.get()))
    }
}
