//! The blocks of registers that the shell's `dump` command knows.

use firstlight_hsi::registers::{Fields, clocks, ddr, npu, power};
pub(crate) use firstlight_hsi::registers::{Register, Shape};

/// A kind of block.
pub(crate) struct RegisterMap {
    /// What `dump` calls it.
    pub name: &'static str,
    /// The `compatible` strings of its node.
    pub compatible: &'static [&'static str],
    pub registers: &'static [Register],
}

/// A register of a block from elsewhere, with each field as `NAME lowest_bit width`.
macro_rules! register {
    ($offset:literal $name:ident $(, $field:ident $low:literal $width:literal)*) => {{
        let fields: Fields = |_each| { $(_each(stringify!($field), $low, $width);)* };
        let shape = Shape::Word { bytes: 4, access: "ReadOnly", fields: Some(fields) };
        Register { name: stringify!($name), offset: $offset, meaning: "", shape }
    }};
}

// These leave out every register that a read would change.
const PL011: &[Register] = &[
    register!(0x18 FR, CTS 0 1, BUSY 3 1, RXFE 4 1, TXFF 5 1, RXFF 6 1, TXFE 7 1),
    register!(0x24 IBRD),
    register!(0x28 FBRD),
    register!(0x2c LCR_H, PEN 1 1, EPS 2 1, STP2 3 1, FEN 4 1, WLEN 5 2),
    register!(0x30 CR, UARTEN 0 1, LBE 7 1, TXE 8 1, RXE 9 1, RTSEN 14 1, CTSEN 15 1),
];
const GIC: &[Register] = &[
    register!(0x0 GICD_CTLR, ENABLE_GROUPS 0 3, ARE 4 2, DS 6 1),
    register!(0x4 GICD_TYPER, IT_LINES 0 5, CPU_NUMBER 5 3, SECURITY 10 1),
    register!(0x8 GICD_IIDR, IMPLEMENTER 0 12, REVISION 12 4, VARIANT 16 4, PRODUCT 24 8),
];
const PI_WATCHDOG: &[Register] =
    &[register!(0x1c RSTC, WRCFG 4 2), register!(0x24 WDOG, TICKS 0 20)];
const DESIGNWARE_WATCHDOG: &[Register] =
    &[register!(0x0 CR, EN 0 1, RMOD 1 1), register!(0x4 TORR, TOP 0 4), register!(0x8 CCVR)];

const fn map(
    name: &'static str,
    compatible: &'static [&'static str],
    registers: &'static [Register],
) -> RegisterMap {
    RegisterMap { name, compatible, registers }
}

pub(crate) const ALL: &[RegisterMap] = &[
    map("power", &[power::COMPATIBLE], power::Power::REGISTERS),
    map("clocks", &[clocks::COMPATIBLE], clocks::Clocks::REGISTERS),
    map("ddr", &[ddr::COMPATIBLE], ddr::Ddr::REGISTERS),
    map("npu", &[npu::COMPATIBLE], npu::Npu::REGISTERS),
    map("pl011", &["arm,pl011"], PL011),
    map("gic", &["arm,gic-v3", "arm,gic-400", "arm,cortex-a15-gic"], GIC),
    map("watchdog", &["brcm,bcm2835-pm-wdt"], PI_WATCHDOG),
    map("watchdog", &["snps,dw-wdt"], DESIGNWARE_WATCHDOG),
];
