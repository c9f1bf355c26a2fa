//! The two UARTs of Marvell's Armada 3700. They are always enabled.

use alloc::boxed::Box;

use tock_registers::fields::Field;
use tock_registers::interfaces::{Readable, Writeable};
use tock_registers::registers::{ReadOnly, ReadWrite};
use tock_registers::{register_bitfields, register_structs};

use crate::{Block, Console, Family, low_byte};

register_bitfields![u32, Status [RX_READY 4, TX_EMPTY 6, TX_FIFO_FULL 11, TX_FIFO_EMPTY 13, EXTENDED_RX_READY 14]];

register_structs! {
    Standard {
        (0x00 => received: ReadOnly<u32>),
        (0x04 => transmit: ReadWrite<u32>),
        (0x08 => _control),
        (0x0c => status: ReadOnly<u32, Status::Register>),
        (0x10 => @END),
    },
    Extended {
        (0x00 => _control),
        (0x0c => status: ReadOnly<u32, Status::Register>),
        (0x10 => _baud_rate),
        (0x18 => received: ReadOnly<u32>),
        (0x1c => transmit: ReadWrite<u32>),
        (0x20 => @END),
    }
}

pub(crate) const FAMILIES: &[Family] = &[
    Family::of::<Standard>(&["ar3700_uart"], &["marvell,armada-3700-uart"]),
    Family::of::<Extended>(&["ar3700_uart_ext", "ar3700_uart"], &["marvell,armada-3700-uart-ext"]),
];

/// Either of them.
struct Armada {
    received: &'static ReadOnly<u32>,
    transmit: &'static ReadWrite<u32>,
    status: &'static ReadOnly<u32, Status::Register>,
    rx_ready: Field<u32, Status::Register>,
}

impl Block for Standard {
    fn open(&'static self) -> Box<dyn Console> {
        let Self { received, transmit, status, .. } = self;
        Box::new(Armada { received, transmit, status, rx_ready: Status::RX_READY })
    }
}

impl Block for Extended {
    fn open(&'static self) -> Box<dyn Console> {
        let Self { received, transmit, status, .. } = self;
        Box::new(Armada { received, transmit, status, rx_ready: Status::EXTENDED_RX_READY })
    }
}

impl Console for Armada {
    fn has_room(&self) -> bool {
        !self.status.is_set(Status::TX_FIFO_FULL)
    }

    fn send(&self, byte: u8) {
        self.transmit.set(byte.into());
    }

    fn is_idle(&self) -> bool {
        self.status.matches_all(Status::TX_FIFO_EMPTY::SET + Status::TX_EMPTY::SET)
    }

    fn receive(&self) -> Option<u8> {
        self.status.is_set(self.rx_ready).then(|| low_byte(self.received.get()))
    }
}
