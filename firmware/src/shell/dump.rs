//! Shows a known block of registers, field by field.

use alloc::format;
use alloc::string::String;

use firstlight_platform::Board;

use super::{read_word, say};
use crate::drivers::register_maps::{self, Register, RegisterMap, Shape};
use crate::hal::Result;

/// Dumps the block with this name, or lists those that the board has.
pub(crate) fn dump(board: Board<'static>, wanted: Option<&str>) -> Result<()> {
    let mut present =
        register_maps::ALL.iter().filter_map(|&RegisterMap { name, compatible, registers }| {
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
