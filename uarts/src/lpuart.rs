//! The LPUART of i.MX 8, 8ULP and 9, and of LS1028A.

use alloc::boxed::Box;

use tock_registers::interfaces::{ReadWriteable, Readable, Writeable};
use tock_registers::registers::{ReadOnly, ReadWrite};
use tock_registers::{register_bitfields, register_structs};

use crate::{Block, Console, Family, low_byte};

register_bitfields![u32,
    Status [OVERRUN 19, RDRF 21, TC 22, TDRE 23],
    Control [RE 18, TE 19],
];

register_structs! {
    Registers {
        (0x00 => _baud_rate),
        (0x04 => status: ReadWrite<u32, Status::Register>),
        (0x08 => control: ReadWrite<u32, Control::Register>),
        (0x0c => data: ReadWrite<u32>),
        (0x10 => @END),
    },
    /// On i.MX, four other registers come first.
    ImxRegisters {
        (0x00 => _identity: [ReadOnly<u32>; 4]),
        (0x10 => uart: Registers),
        (0x20 => @END),
    }
}

pub const FAMILIES: &[Family] = &[
    Family::of::<ImxRegisters>(&["lpuart32"], &["fsl,imx7ulp-lpuart", "fsl,imx8qxp-lpuart", "fsl,imx8ulp-lpuart"]),
    Family::of::<Registers>(&["lpuart32_ls"], &["fsl,ls1028a-lpuart"]),
];

impl Block for Registers {
    fn open(&'static self) -> Box<dyn Console> {
        self.control.modify(Control::TE::SET + Control::RE::SET);
        Box::new(self)
    }
}

impl Block for ImxRegisters {
    fn open(&'static self) -> Box<dyn Console> {
        self.uart.open()
    }
}

impl Console for &Registers {
    fn has_room(&self) -> bool {
        self.status.is_set(Status::TDRE)
    }

    fn send(&self, byte: u8) {
        self.data.set(byte.into());
    }

    fn is_idle(&self) -> bool {
        self.status.is_set(Status::TC)
    }

    fn receive(&self) -> Option<u8> {
        // Nothing more comes in until an overrun is acknowledged, by writing it back.
        let status = self.status.extract();
        if status.is_set(Status::OVERRUN) {
            self.status.set(status.get());
        }
        status.is_set(Status::RDRF).then(|| low_byte(self.data.get()))
    }
}
