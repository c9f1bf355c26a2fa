//! Samsung's UART, as in Exynos, Tesla FSD, ARTPEC-8 and Google Tensor. A loader may leave its
//! FIFOs on or off. Some take data only in bytes, and some only in words.

use alloc::boxed::Box;

use tock_registers::interfaces::{ReadWriteable, Readable};
use tock_registers::registers::{ReadOnly, ReadWrite};
use tock_registers::{register_bitfields, register_structs};

use crate::{Console, Family, Layout, Spaced};

register_bitfields![u32,
    Control [RX_MODE OFFSET(0) NUMBITS(2) [Polled = 1], TX_MODE OFFSET(2) NUMBITS(2) [Polled = 1]],
    FifoControl [ENABLE 0],
    Status [RX_READY 0, TX_BUFFER_EMPTY 1, TX_EMPTY 2],
    FifoStatus [
        /// The count, and above it the flag for a full FIFO, whose count is 0.
        RECEIVED OFFSET(0) NUMBITS(9) [],
        TX_FULL OFFSET(24) NUMBITS(1) [],
    ],
];

register_structs! {
    Registers {
        (0x00 => _line),
        (0x04 => control: ReadWrite<u32, Control::Register>),
        (0x08 => fifo_control: ReadOnly<u32, FifoControl::Register>),
        (0x0c => _modem),
        (0x10 => status: ReadOnly<u32, Status::Register>),
        (0x14 => _errors),
        (0x18 => fifo_status: ReadOnly<u32, FifoStatus::Register>),
        (0x1c => @END),
    }
}

/// The data registers, counted in words.
const TRANSMIT: usize = 8;
const RECEIVED: usize = 9;

pub(crate) const FAMILIES: &[Family] = &[
    Family {
        names: &["exynos4210", "s5pv210", "artpec8"],
        compatible: &[
            "samsung,exynos4210-uart",
            "samsung,exynos5433-uart",
            "samsung,exynos850-uart",
            "samsung,exynos8895-uart",
            "samsung,s5pv210-uart",
            "axis,artpec8-uart",
        ],
        layout: Layout { shift: 2, width: 1 },
        open,
    },
    Family {
        names: &["gs101"],
        compatible: &["google,gs101-uart"],
        layout: Layout { shift: 2, width: 4 },
        open: open_in_words,
    },
];

struct Samsung {
    registers: &'static Registers,
    data: Spaced,
}

unsafe fn open(address: usize, Layout { width, .. }: Layout) -> Box<dyn Console> {
    // SAFETY: the caller says that these registers are there, and stay mapped.
    let (registers, data) = unsafe {
        (
            &*core::ptr::with_exposed_provenance::<Registers>(address),
            Spaced::new(address, Layout { shift: 2, width }),
        )
    };
    registers.control.modify(Control::RX_MODE::Polled + Control::TX_MODE::Polled);
    Box::new(Samsung { registers, data })
}

/// Tensor's bus faults on a byte, whatever the option says.
unsafe fn open_in_words(address: usize, layout: Layout) -> Box<dyn Console> {
    // SAFETY: the caller makes the same promise.
    unsafe { open(address, Layout { width: 4, ..layout }) }
}

impl Samsung {
    fn has_fifos(&self) -> bool {
        self.registers.fifo_control.is_set(FifoControl::ENABLE)
    }
}

impl Console for Samsung {
    fn has_room(&self) -> bool {
        match self.has_fifos() {
            true => !self.registers.fifo_status.is_set(FifoStatus::TX_FULL),
            false => self.registers.status.is_set(Status::TX_BUFFER_EMPTY),
        }
    }

    fn send(&self, byte: u8) {
        self.data.write(TRANSMIT, byte);
    }

    fn is_idle(&self) -> bool {
        self.registers.status.is_set(Status::TX_EMPTY)
    }

    fn receive(&self) -> Option<u8> {
        let is_ready = match self.has_fifos() {
            true => self.registers.fifo_status.read(FifoStatus::RECEIVED) != 0,
            false => self.registers.status.is_set(Status::RX_READY),
        };
        is_ready.then(|| self.data.read(RECEIVED))
    }
}
