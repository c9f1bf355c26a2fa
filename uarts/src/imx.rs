//! The UART of i.MX 6, 7 and 8M.

use alloc::boxed::Box;

use tock_registers::interfaces::{ReadWriteable, Readable, Writeable};
use tock_registers::registers::{ReadOnly, ReadWrite};
use tock_registers::{register_bitfields, register_structs};

use crate::{Block, Console, Family, low_byte};

register_bitfields![u32,
    Control1 [UARTEN 0],
    Control2 [NOT_IN_RESET 0, RXEN 1, TXEN 2],
    Status2 [RDR 0, TXDC 3],
    Test [TXFULL 4],
];

register_structs! {
    Registers {
        (0x00 => received: ReadOnly<u32>),
        (0x04 => _gap),
        (0x40 => transmit: ReadWrite<u32>),
        (0x44 => _second_gap),
        (0x80 => control1: ReadWrite<u32, Control1::Register>),
        (0x84 => control2: ReadWrite<u32, Control2::Register>),
        (0x88 => _more_control),
        (0x98 => status2: ReadOnly<u32, Status2::Register>),
        (0x9c => _baud_rate),
        (0xb4 => test: ReadOnly<u32, Test::Register>),
        (0xb8 => @END),
    }
}

pub(crate) const FAMILIES: &[Family] =
    &[Family::of::<Registers>(&["ec_imx6q", "ec_imx21"], &["fsl,imx6q-uart", "fsl,imx21-uart"])];

impl Block for Registers {
    fn open(&'static self) -> Box<dyn Console> {
        self.control1.modify(Control1::UARTEN::SET);
        self.control2.modify(Control2::NOT_IN_RESET::SET + Control2::TXEN::SET + Control2::RXEN::SET);
        Box::new(self)
    }
}

impl Console for &Registers {
    fn has_room(&self) -> bool {
        !self.test.is_set(Test::TXFULL)
    }

    fn send(&self, byte: u8) {
        self.transmit.set(byte.into());
    }

    fn is_idle(&self) -> bool {
        self.status2.is_set(Status2::TXDC)
    }

    fn receive(&self) -> Option<u8> {
        self.status2.is_set(Status2::RDR).then(|| low_byte(self.received.get()))
    }
}
