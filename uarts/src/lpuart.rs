//! The LPUART of i.MX 8, 8ULP and 9, and of Layerscape, where all but the LS1028A's are big-endian.

use alloc::boxed::Box;

use tock_registers::interfaces::{Readable, Writeable};
use tock_registers::registers::{ReadOnly, ReadWrite};
use tock_registers::{LocalRegisterCopy, register_bitfields, register_structs};

use crate::{Block, Console, Family, low_byte};

register_bitfields![u32,
    Status [OVERRUN 19, RDRF 21, TC 22, TDRE 23],
    Control [RE 18, TE 19],
];

register_structs! {
    Registers {
        (0x00 => _baud_rate),
        (0x04 => status: ReadWrite<u32>),
        (0x08 => control: ReadWrite<u32>),
        (0x0c => data: ReadWrite<u32>),
        (0x10 => @END),
    },
    /// On i.MX, four other registers come first.
    ImxRegisters {
        (0x00 => _identity: [ReadOnly<u32>; 4]),
        (0x10 => uart: Lpuart<false>),
        (0x20 => @END),
    }
}

#[repr(transparent)]
struct Lpuart<const BIG_ENDIAN: bool>(Registers);

pub(crate) const FAMILIES: &[Family] = list![
    Family::of::<ImxRegisters>(&["lpuart32"], &["fsl,imx7ulp-lpuart", "fsl,imx8qxp-lpuart", "fsl,imx8ulp-lpuart"]),
    Family::of::<Lpuart<false>>(list!["lpuart32_ls"; "lpuart32"], &["fsl,ls1028a-lpuart"]);
    Family::of::<Lpuart<true>>(&["lpuart32_be", "lpuart32"], &["fsl,ls1021a-lpuart"]),
];

/// Whether an address is that of an i.MX LPUART's fifth register. Mainline Linux's `earlycon` takes
/// that one, and NXP's takes the block's base, which is a multiple of 4 KiB.
pub(crate) fn is_past_identity(address: u64) -> bool {
    address % 0x1000 == core::mem::offset_of!(ImxRegisters, uart) as u64
}

impl<const BIG_ENDIAN: bool> Lpuart<BIG_ENDIAN> {
    /// Converts a word to or from its registers' byte order.
    fn ordered(word: u32) -> u32 {
        if BIG_ENDIAN { word.swap_bytes() } else { word }
    }

    fn status(&self) -> LocalRegisterCopy<u32, Status::Register> {
        LocalRegisterCopy::new(Self::ordered(self.0.status.get()))
    }
}

impl<const BIG_ENDIAN: bool> Block for Lpuart<BIG_ENDIAN> {
    fn open(&'static self) -> Box<dyn Console> {
        let enable = Self::ordered((Control::TE::SET + Control::RE::SET).value);
        self.0.control.set(self.0.control.get() | enable);
        Box::new(self)
    }
}

impl Block for ImxRegisters {
    fn open(&'static self) -> Box<dyn Console> {
        self.uart.open()
    }
}

impl<const BIG_ENDIAN: bool> Console for &Lpuart<BIG_ENDIAN> {
    fn has_room(&self) -> bool {
        self.status().is_set(Status::TDRE)
    }

    fn send(&self, byte: u8) {
        self.0.data.set(Lpuart::<BIG_ENDIAN>::ordered(byte.into()));
    }

    fn is_idle(&self) -> bool {
        self.status().is_set(Status::TC)
    }

    fn receive(&self) -> Option<u8> {
        let (status, ordered) = (self.status(), Lpuart::<BIG_ENDIAN>::ordered);
        // Nothing more comes in until an overrun is acknowledged, by writing it back.
        if status.is_set(Status::OVERRUN) {
            self.0.status.set(ordered(status.get()));
        }
        status.is_set(Status::RDRF).then(|| low_byte(ordered(self.0.data.get())))
    }
}
