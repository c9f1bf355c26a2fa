//! The 16550 and its many descendants, which differ in how their registers are spaced and accessed.
//! Its transmitter is always on.

use alloc::boxed::Box;
use core::ptr::with_exposed_provenance_mut as pointer;

use tock_registers::{LocalRegisterCopy, register_bitfields};

use crate::{Console, Family, Layout, NoRate, Rate, low_byte};

register_bitfields![u8, LineStatus [DATA_READY 0, HOLDING_EMPTY 5, TRANSMITTER_EMPTY 6]];

const DATA: usize = 0;
const INTERRUPTS: usize = 1;
const FIFO_CONTROL: usize = 2;
const LINE_CONTROL: usize = 3;
const LINE_STATUS: usize = 5;
/// With [`DIVISOR_ACCESS`], the first two registers are the divisor's bytes.
const DIVISOR: [usize; 2] = [0, 1];

const EIGHT_BITS: u8 = 0x03;
const DIVISOR_ACCESS: u8 = 0x80;
const EMPTY_FIFOS_ON: u8 = 0x07;

pub const FAMILIES: &[Family] = &[
    Family {
        names: &["uart8250", "uart", "ns16550", "ns16550a"],
        compatible: &["ns16550", "ns16550a", "ns16750", "ns8250", "snps,dw-apb-uart"],
        layout: Layout { shift: 0, width: 1 },
        open,
    },
    Family {
        names: &["omap8250", "tegra"],
        compatible: &["ti,am654-uart", "ti,omap4-uart", "nvidia,tegra20-uart"],
        layout: Layout { shift: 2, width: 1 },
        open,
    },
    Family { names: &["mtk8250"], compatible: &["mediatek,mt6577-uart"], layout: Layout { shift: 2, width: 4 }, open },
];

struct Ns16550 {
    address: usize,
    layout: Layout,
}

unsafe fn open(address: usize, layout: Layout) -> Box<dyn Console> {
    Box::new(Ns16550 { address, layout })
}

impl Ns16550 {
    fn read(&self, register: usize) -> u8 {
        let at = self.address + (register << self.layout.shift);
        // SAFETY: the caller of `open` said that the registers are there, in this layout.
        low_byte(unsafe {
            match self.layout.width {
                1 => pointer::<u8>(at).read_volatile().into(),
                2 => pointer::<u16>(at).read_volatile().into(),
                _ => pointer::<u32>(at).read_volatile(),
            }
        })
    }

    fn write(&self, register: usize, byte: u8) {
        let at = self.address + (register << self.layout.shift);
        // SAFETY: as in `read`.
        unsafe {
            match self.layout.width {
                1 => pointer::<u8>(at).write_volatile(byte),
                2 => pointer::<u16>(at).write_volatile(byte.into()),
                _ => pointer::<u32>(at).write_volatile(byte.into()),
            }
        }
    }

    fn status(&self) -> LocalRegisterCopy<u8, LineStatus::Register> {
        LocalRegisterCopy::new(self.read(LINE_STATUS))
    }
}

impl Console for Ns16550 {
    fn has_room(&self) -> bool {
        self.status().is_set(LineStatus::HOLDING_EMPTY)
    }

    fn send(&self, byte: u8) {
        self.write(DATA, byte);
    }

    fn is_idle(&self) -> bool {
        self.status().is_set(LineStatus::TRANSMITTER_EMPTY)
    }

    fn receive(&self) -> Option<u8> {
        self.status().is_set(LineStatus::DATA_READY).then(|| self.read(DATA))
    }

    fn set_rate(&self, rate: Rate) -> Result<(), NoRate> {
        let divisor = rate.divisor(16, 1..=0xffff)?.to_le_bytes();
        // A DesignWare UART ignores its line control while it holds data, so the FIFOs go first.
        self.write(FIFO_CONTROL, EMPTY_FIFOS_ON);
        self.write(LINE_CONTROL, EIGHT_BITS);
        self.write(INTERRUPTS, 0);
        self.write(LINE_CONTROL, EIGHT_BITS | DIVISOR_ACCESS);
        DIVISOR.into_iter().zip(divisor).for_each(|(register, byte)| self.write(register, byte));
        self.write(LINE_CONTROL, EIGHT_BITS);
        Ok(())
    }
}
