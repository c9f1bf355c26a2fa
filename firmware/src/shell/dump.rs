//! Shows a known block of registers, field by field.

use alloc::format;
use alloc::string::String;

use firstlight_hsi::registers::{Fields, Register, Shape, clocks, ddr, npu, power};
use firstlight_platform::Board;

use super::{read_word, say};
use crate::hal::Result;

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

/// Each block's name, the `compatible` strings of its node, and its registers.
const BLOCKS: &[(&str, &[&str], &[Register])] = &[
    ("power", &[power::COMPATIBLE], power::Power::REGISTERS),
    ("clocks", &[clocks::COMPATIBLE], clocks::Clocks::REGISTERS),
    ("ddr", &[ddr::COMPATIBLE], ddr::Ddr::REGISTERS),
    ("npu", &[npu::COMPATIBLE], npu::Npu::REGISTERS),
    ("pl011", &["arm,pl011"], PL011),
    ("gic", &["arm,gic-v3", "arm,gic-400", "arm,cortex-a15-gic"], GIC),
    ("watchdog", &["brcm,bcm2835-pm-wdt"], PI_WATCHDOG),
    ("watchdog", &["snps,dw-wdt"], DESIGNWARE_WATCHDOG),
];

/// Dumps the block with this name, or lists those that the board has.
pub fn dump(board: Board<'static>, wanted: Option<&str>) -> Result<()> {
    let mut present = BLOCKS.iter().filter_map(|&(name, compatible, registers)| {
        let node = board.find(|node| compatible.iter().any(|one| node.is_compatible(one)))?;
        Some((name, node.reg(0)?.start, registers))
    });
    let Some(wanted) = wanted else {
        present.for_each(|(name, base, _)| say(format_args!("{name:<10} {base:#x}")));
        return Ok(());
    };
    let found = present.find(|&(name, ..)| name == wanted);
    let (_, base, registers) =
        found.ok_or("this board has no such block: dump alone lists them")?;
    show("", base, registers)
}

fn show(prefix: &str, base: u64, registers: &[Register]) -> Result<()> {
    for Register { name, offset, shape, .. } in registers {
        let address = base + *offset as u64;
        match *shape {
            Shape::Word { access: "WriteOnly", .. } => {}
            Shape::Word { bytes, fields, .. } => {
                let (value, mut parts) = (read_word(address, bytes as u64)?, String::new());
                if let Some(fields) = fields {
                    fields(&mut |field, low, width| {
                        parts += &format!(" {field}={}", value >> low & ((1 << width) - 1))
                    });
                }
                say(format_args!(
                    "{address:#012x} {:<24} {value:#010x}{parts}",
                    format!("{prefix}{name}")
                ));
            }
            Shape::Array { count, stride, registers } => {
                for index in 0..count {
                    show(
                        &format!("{name}[{index}]."),
                        address + (index * stride) as u64,
                        registers,
                    )?;
                }
            }
        }
    }
    Ok(())
}
