//! The Raspberry Pi's mini UART. Its address is that of AUX_MU_IO_REG.

use alloc::boxed::Box;

use tock_registers::interfaces::{ReadWriteable, Readable, Writeable};
use tock_registers::registers::{ReadOnly, ReadWrite};
use tock_registers::{register_bitfields, register_structs};

use crate::{Block, Console, Family, low_byte};

register_bitfields![u32,
    LineStatus [DATA_READY 0, TX_HAS_ROOM 5, TX_IDLE 6],
    Control [RX_ENABLE 0, TX_ENABLE 1],
];

register_structs! {
    Registers {
        (0x00 => data: ReadWrite<u32>),
        (0x04 => _line),
        (0x14 => status: ReadOnly<u32, LineStatus::Register>),
        (0x18 => _modem),
        (0x20 => control: ReadWrite<u32, Control::Register>),
        (0x24 => @END),
    }
}

pub(crate) const FAMILIES: &[Family] = &[Family::of::<Registers>(&["bcm2835aux"], &["brcm,bcm2835-aux-uart"])];

impl Block for Registers {
    fn open(&'static self) -> Box<dyn Console> {
        self.control.modify(Control::TX_ENABLE::SET + Control::RX_ENABLE::SET);
        Box::new(self)
    }
}

impl Console for &Registers {
    fn has_room(&self) -> bool {
        self.status.is_set(LineStatus::TX_HAS_ROOM)
    }

    fn send(&self, byte: u8) {
        self.data.set(byte.into());
    }

    fn is_idle(&self) -> bool {
        self.status.is_set(LineStatus::TX_IDLE)
    }

    fn receive(&self) -> Option<u8> {
        self.status.is_set(LineStatus::DATA_READY).then(|| low_byte(self.data.get()))
    }
}
