//! The 16550 and its many descendants, which differ in how their registers are spaced and accessed.
//! Its transmitter is always on, but for TI's, which is off until its mode is set.

use alloc::boxed::Box;

use tock_registers::{LocalRegisterCopy, register_bitfields};

use crate::{Console, Family, Layout, NoRate, Rate, Spaced};

register_bitfields![u8, LineStatus [DATA_READY 0, HOLDING_EMPTY 5, TRANSMITTER_EMPTY 6]];

const DATA: usize = 0;
const INTERRUPTS: usize = 1;
const FIFO_CONTROL: usize = 2;
const LINE_CONTROL: usize = 3;
const LINE_STATUS: usize = 5;
/// MDR1.
const TI_MODE: usize = 8;
/// With [`DIVISOR_ACCESS`], the first two registers are the divisor's bytes.
const DIVISOR: [usize; 2] = [0, 1];

const EIGHT_BITS: u8 = 0x03;
const DIVISOR_ACCESS: u8 = 0x80;
const EMPTY_FIFOS_ON: u8 = 0x07;
const TI_OFF: u8 = 0x07;
const TI_16_SAMPLES: u8 = 0x00;

pub(crate) const FAMILIES: &[Family] = list![
    Family {
        names: &["uart8250", "uart", "ns16550", "ns16550a"],
        compatible: &["ns16550", "ns16550a", "ns16750", "ns8250", "snps,dw-apb-uart"],
        layout: Layout { shift: 0, width: 1 },
        open,
    },
    Family {
        names: &["omap8250"],
        compatible: &["ti,am654-uart", "ti,omap4-uart"],
        layout: Layout { shift: 2, width: 1 },
        open: open_ti,
    },
    Family {
        names: &["tegra"],
        compatible: &["nvidia,tegra20-uart"],
        layout: Layout { shift: 2, width: 1 },
        open,
    },
    Family {
        names: &["mtk8250"],
        compatible: &["mediatek,mt6577-uart"],
        layout: Layout { shift: 2, width: 4 },
        open,
    };
    // A DesignWare UART, as Allwinner's own trees name it, with no reg-shift or reg-io-width.
    Family {
        names: &["sunxi-uart"],
        compatible: &["allwinner,sun50i-uart", "allwinner,sun55i-uart", "allwinner,uart-v100"],
        layout: Layout { shift: 2, width: 4 },
        open,
    },
];

struct Ns16550 {
    registers: Spaced,
    is_ti: bool,
}

unsafe fn open(address: usize, layout: Layout) -> Box<dyn Console> {
    // SAFETY: the caller says that the registers are there, in this layout.
    Box::new(Ns16550 { registers: unsafe { Spaced::new(address, layout) }, is_ti: false })
}

unsafe fn open_ti(address: usize, layout: Layout) -> Box<dyn Console> {
    // SAFETY: as in `open`.
    let uart = Ns16550 { registers: unsafe { Spaced::new(address, layout) }, is_ti: true };
    // Any other mode is part of the loader's baud rate.
    if uart.registers.read(TI_MODE) & TI_OFF == TI_OFF {
        uart.set_mode(TI_16_SAMPLES);
    }
    Box::new(uart)
}

impl Ns16550 {
    fn set_mode(&self, mode: u8) {
        if self.is_ti {
            self.registers.write(TI_MODE, mode);
        }
    }

    fn status(&self) -> LocalRegisterCopy<u8, LineStatus::Register> {
        LocalRegisterCopy::new(self.registers.read(LINE_STATUS))
    }
}

impl Console for Ns16550 {
    fn has_room(&self) -> bool {
        self.status().is_set(LineStatus::HOLDING_EMPTY)
    }

    fn send(&self, byte: u8) {
        self.registers.write(DATA, byte);
    }

    fn is_idle(&self) -> bool {
        self.status().is_set(LineStatus::TRANSMITTER_EMPTY)
    }

    fn receive(&self) -> Option<u8> {
        self.status().is_set(LineStatus::DATA_READY).then(|| self.registers.read(DATA))
    }

    fn set_rate(&self, rate: Rate) -> Result<(), NoRate> {
        let divisor = rate.divisor(16, 1..=0xffff)?.to_le_bytes();
        // TI's divisor may be changed only while it is off.
        self.set_mode(TI_OFF);
        // A DesignWare UART ignores its line control while it holds data, so the FIFOs go first.
        self.registers.write(FIFO_CONTROL, EMPTY_FIFOS_ON);
        self.registers.write(LINE_CONTROL, EIGHT_BITS);
        self.registers.write(INTERRUPTS, 0);
        self.registers.write(LINE_CONTROL, EIGHT_BITS | DIVISOR_ACCESS);
        DIVISOR
            .into_iter()
            .zip(divisor)
            .for_each(|(register, byte)| self.registers.write(register, byte));
        self.registers.write(LINE_CONTROL, EIGHT_BITS);
        self.set_mode(TI_16_SAMPLES);
        Ok(())
    }
}
