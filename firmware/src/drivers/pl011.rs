//! Arm's PL011 UART. The baud rate stays as the loader set it, which the `arm-pl011-uart` crate
//! cannot do while it enables the transmitter.

use alloc::boxed::Box;

use tock_registers::interfaces::{ReadWriteable, Readable, Writeable};
use tock_registers::registers::{ReadOnly, ReadWrite};
use tock_registers::{register_bitfields, register_structs};

use crate::hal::{Console, Powered, Result, Role};
use crate::register_driver;

register_bitfields![u32,
    Flags [BUSY 3, TXFF 5],
    Control [UARTEN 0, TXE 8],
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

struct Pl011(&'static Registers);

// SAFETY: each method is one access to a register, which any core may make.
unsafe impl Send for Pl011 {}
// SAFETY: as for `Send`.
unsafe impl Sync for Pl011 {}

register_driver!(&["arm,pl011"], Role::Console(new));

fn new(device: &Powered<'_>) -> Result<Box<dyn Console>> {
    // SAFETY: the node is compatible with this layout.
    let registers: &Registers = unsafe { device.registers(0)? };
    registers.control.modify(Control::UARTEN::SET + Control::TXE::SET);
    Ok(Box::new(Pl011(registers)))
}

impl Console for Pl011 {
    fn has_room(&self) -> bool {
        !self.0.flags.is_set(Flags::TXFF)
    }

    fn send(&self, byte: u8) {
        self.0.data.set(byte.into());
    }

    fn is_idle(&self) -> bool {
        !self.0.flags.is_set(Flags::BUSY)
    }
}
