//! Amlogic's Meson UART.

use alloc::boxed::Box;

use tock_registers::interfaces::{ReadWriteable, Readable, Writeable};
use tock_registers::registers::{ReadOnly, ReadWrite};
use tock_registers::{register_bitfields, register_structs};

use crate::{Block, Console, Family, low_byte};

register_bitfields![u32,
    Control [TX_ENABLE 12, RX_ENABLE 13],
    Status [RX_EMPTY 20, TX_FULL 21, TX_EMPTY 22, TX_BUSY 25],
];

register_structs! {
    Registers {
        (0x00 => transmit: ReadWrite<u32>),
        (0x04 => received: ReadOnly<u32>),
        (0x08 => control: ReadWrite<u32, Control::Register>),
        (0x0c => status: ReadOnly<u32, Status::Register>),
        (0x10 => @END),
    }
}

pub(crate) const FAMILIES: &[Family] = &[Family::of::<Registers>(
    // The last two of each list are from Amlogic's own kernels, which do write that space.
    list!["meson"; "aml-uart", "aml_uart"],
    list![
        "amlogic,meson-gx-uart", "amlogic,meson-ao-uart", "amlogic,meson-s4-uart";
        "amlogic,meson-g12a-uart", "amlogic,meson-a1-uart", "amlogic,meson-uart", "amlogic, meson-uart",
    ],
)];

impl Block for Registers {
    fn open(&'static self) -> Box<dyn Console> {
        self.control.modify(Control::TX_ENABLE::SET + Control::RX_ENABLE::SET);
        Box::new(self)
    }
}

impl Console for &Registers {
    fn has_room(&self) -> bool {
        !self.status.is_set(Status::TX_FULL)
    }

    fn send(&self, byte: u8) {
        self.transmit.set(byte.into());
    }

    fn is_idle(&self) -> bool {
        self.status.matches_all(Status::TX_EMPTY::SET + Status::TX_BUSY::CLEAR)
    }

    fn receive(&self) -> Option<u8> {
        (!self.status.is_set(Status::RX_EMPTY)).then(|| low_byte(self.received.get()))
    }
}
