//! Renesas's SCIF and its high-speed twin, the HSCIF. A status flag is cleared by reading it as 1
//! and then writing 0, and a written 1 changes nothing.

use alloc::boxed::Box;

use tock_registers::fields::FieldValue;
use tock_registers::interfaces::{ReadWriteable, Readable, Writeable};
use tock_registers::registers::{ReadOnly, ReadWrite};
use tock_registers::{register_bitfields, register_structs};

use crate::{Block, Console, Family};

register_bitfields![u16,
    Control [RX_ENABLE 4, TX_ENABLE 5],
    Status [DATA_READY 0, RX_FULL 1, BREAK 4, TX_HAS_ROOM 5, TX_END 6, ERROR 7],
    Count [RECEIVED OFFSET(0) NUMBITS(8) []],
    LineStatus [OVERRUN 0],
];

register_structs! {
    /// On R-Car and RZ/G2.
    Registers {
        (0x00 => _mode),
        (0x08 => control: ReadWrite<u16, Control::Register>),
        (0x0a => _gap),
        (0x0c => transmit: ReadWrite<u8>),
        (0x0d => _second_gap),
        (0x10 => status: ReadWrite<u16, Status::Register>),
        (0x12 => _third_gap),
        (0x14 => received: ReadOnly<u8>),
        (0x15 => _fifo_control),
        (0x1c => count: ReadOnly<u16, Count::Register>),
        (0x1e => _pins),
        (0x24 => line_status: ReadWrite<u16, LineStatus::Register>),
        (0x26 => @END),
    },
    /// On RZ/G2L and RZ/V2H they are closer together.
    RzRegisters {
        (0x00 => _mode),
        (0x04 => control: ReadWrite<u16, Control::Register>),
        (0x06 => transmit: ReadWrite<u8>),
        (0x07 => _gap),
        (0x08 => status: ReadWrite<u16, Status::Register>),
        (0x0a => received: ReadOnly<u8>),
        (0x0b => _fifo_control),
        (0x0e => count: ReadOnly<u16, Count::Register>),
        (0x10 => _pins),
        (0x12 => line_status: ReadWrite<u16, LineStatus::Register>),
        (0x14 => @END),
    }
}

pub(crate) const FAMILIES: &[Family] = &[
    Family::of::<Registers>(
        &["scif"],
        &["renesas,scif", "renesas,rcar-gen3-scif", "renesas,rcar-gen4-scif"],
    ),
    Family::of::<Registers>(&["hscif"], &["renesas,hscif"]),
    Family::of::<RzRegisters>(
        &["scif_rz", "scif"],
        &["renesas,scif-r9a07g044", "renesas,scif-r9a09g057"],
    ),
];

/// Either layout.
struct Scif {
    transmit: &'static ReadWrite<u8>,
    status: &'static ReadWrite<u16, Status::Register>,
    received: &'static ReadOnly<u8>,
    count: &'static ReadOnly<u16, Count::Register>,
    line_status: &'static ReadWrite<u16, LineStatus::Register>,
}

impl Block for Registers {
    fn open(&'static self) -> Box<dyn Console> {
        let Self { control, transmit, status, received, count, line_status, .. } = self;
        Scif { transmit, status, received, count, line_status }.enable(control)
    }
}

impl Block for RzRegisters {
    fn open(&'static self) -> Box<dyn Console> {
        let Self { control, transmit, status, received, count, line_status, .. } = self;
        Scif { transmit, status, received, count, line_status }.enable(control)
    }
}

impl Scif {
    fn enable(self, control: &ReadWrite<u16, Control::Register>) -> Box<dyn Console> {
        control.modify(Control::TX_ENABLE::SET + Control::RX_ENABLE::SET);
        Box::new(self)
    }

    /// Clears these flags and no others, not even one that is raised in between.
    fn acknowledge(&self, flags: FieldValue<u16, Status::Register>) {
        self.status.get();
        self.status.set(0xff & !flags.value);
    }
}

impl Console for Scif {
    fn has_room(&self) -> bool {
        self.status.is_set(Status::TX_HAS_ROOM)
    }

    fn send(&self, byte: u8) {
        self.transmit.set(byte);
        self.acknowledge(Status::TX_HAS_ROOM::SET + Status::TX_END::SET);
    }

    fn is_idle(&self) -> bool {
        self.status.matches_all(Status::TX_HAS_ROOM::SET + Status::TX_END::SET)
    }

    fn receive(&self) -> Option<u8> {
        // Nothing more comes in until an overrun is acknowledged.
        if self.line_status.is_set(LineStatus::OVERRUN) {
            self.line_status.set(0);
        }
        let byte = (self.count.read(Count::RECEIVED) != 0).then(|| self.received.get())?;
        self.acknowledge(
            Status::DATA_READY::SET
                + Status::RX_FULL::SET
                + Status::BREAK::SET
                + Status::ERROR::SET,
        );
        Some(byte)
    }
}
