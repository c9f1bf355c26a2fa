//! Holds the tables of `docs/hsi.md` to the code. `UPDATE_MANUAL=1 cargo test` rewrites them.

use std::fmt::Write;
use std::fs;

use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::geometry::{Geometry, PARAMETERS, short};
use firstlight_hsi::instruction::{Events, Field, OPCODES};
use firstlight_hsi::registers::{
    Register, Shape, clocks, ddr, ecc, extensions, npu, power, traffic, watchdog,
};
use firstlight_hsi::{VERSION_MAJOR, VERSION_MINOR};

const PATH: &str = "../docs/hsi.md";
const END: &str = "<!-- end -->";

fn register_rows(registers: &[Register], array: Option<(&str, usize, usize)>, table: &mut String) {
    for Register { name, offset, meaning, shape } in registers {
        let (place, name) = match array {
            Some((array, start, stride)) => {
                (format!("{:#x} + {stride}n", start + offset), format!("{array}[n].{name}"))
            }
            None => (format!("{offset:#x}"), name.to_string()),
        };
        match *shape {
            Shape::Word { bytes, access, fields } => {
                let mut parts = Vec::new();
                fields.inspect(|fields| {
                    fields(&mut |name, low, width| match width as usize {
                        1 => parts.push(format!("{name} {low}")),
                        width => parts.push(format!("{name} {}:{low}", low + width - 1)),
                    });
                });
                let access = access.replace("Only", "").replace("Read", "R").replace("Write", "W");
                writeln!(
                    table,
                    "| {place} | `{name}` | {} | {access} | {} | {meaning} |",
                    8 * bytes,
                    parts.join(", ")
                )
                .unwrap();
            }
            Shape::Array { count, stride, registers } => {
                writeln!(table, "| {place} | `{name}[{count}]` | | | | {meaning} |").unwrap();
                register_rows(registers, Some((&name, *offset, stride)), table);
            }
        }
    }
}

fn registers(registers: &[Register]) -> String {
    let mut table =
        "| Offset | Register | Bits | Access | Fields | Meaning |\n|---|---|---|---|---|---|\n"
            .to_string();
    register_rows(registers, None, &mut table);
    table
}

fn operands(fields: &[Field]) -> String {
    let row = |Field { name, offset, bytes, range, default, meaning }: &Field| {
        let default = default.map_or("required".into(), |value| value.to_string());
        format!(
            "| `{name}` | {offset} | {bytes} | {} to {} | {default} | {meaning} |\n",
            range.start(),
            range.end()
        )
    };
    let rows: String = fields.iter().map(row).collect();
    format!(
        "| Operand | First byte | Bytes | Range | Default | Meaning |\n|---|---|---|---|---|---|\n{rows}"
    )
}

fn geometry() -> String {
    let values = Geometry::DEFAULT.values().into_iter().zip(Geometry::SMALL.values());
    let rows = PARAMETERS.iter().zip(values).map(|(it, (default, small))| {
        let [default, small, min, max] = [default, small, it.min, it.max].map(short);
        format!(
            "| `{}` | `{}` | `{}` | {default} | {small} | {min} to {max} |\n",
            it.key, it.register, it.property
        )
    });
    let head =
        "| Key | Register | Device-tree property | `default` | `small` | Powers of two from |";
    format!("{head}\n|---|---|---|---|---|---|\n{}", String::from_iter(rows))
}

fn table(name: &str) -> String {
    match name {
        "version" => format!("This is version **{VERSION_MAJOR}.{VERSION_MINOR}**.\n"),
        "opcodes" => OPCODES.iter().fold(
            "| Opcode | Mnemonic | Engine |\n|---|---|---|\n".into(),
            |table, op| {
                table + &format!("| {:#04x} | `{}` | {:?} |\n", op.code, op.mnemonic, op.engine)
            },
        ),
        "faults" => FaultCode::ALL
            .iter()
            .fold("| Code | Name | Cause |\n|---|---|---|\n".into(), |table, code| {
                table + &format!("| {} | {code:?} | {code} |\n", *code as u32)
            }),
        "geometry" => geometry(),
        "events" => operands(Events::FIELDS),
        "power" => registers(power::Power::REGISTERS),
        "clocks" => registers(clocks::Clocks::REGISTERS),
        "ddr" => registers(ddr::Ddr::REGISTERS),
        "ecc" => registers(ecc::Ecc::REGISTERS),
        "watchdog" => registers(watchdog::Watchdog::REGISTERS),
        "traffic" => registers(traffic::Traffic::REGISTERS),
        "npu" => registers(npu::Npu::REGISTERS),
        "extensions" => registers(extensions::Extensions::REGISTERS),
        "extension" => operands(firstlight_hsi::extension::Operands::FIELDS),
        mnemonic => operands(OPCODES.iter().find(|op| op.mnemonic == mnemonic).unwrap().operands),
    }
}

#[test]
fn the_manuals_tables_are_the_codes() {
    for path in [PATH, "../docs/soc.md"] {
        let text = fs::read_to_string(path).unwrap();
        let mut pieces = text.split("<!-- table: ");
        let mut fresh = pieces.next().unwrap().to_string();
        for piece in pieces {
            let (name, rest) =
                (piece.split_once(" -->").unwrap().0, piece.split_once(END).unwrap().1);
            write!(fresh, "<!-- table: {name} -->\n{}{END}{rest}", table(name)).unwrap();
        }
        if std::env::var_os("UPDATE_MANUAL").is_some() {
            fs::write(path, fresh).unwrap();
        } else {
            assert!(
                fresh == text,
                "{path} is out of date: run UPDATE_MANUAL=1 cargo test -p firstlight-hsi"
            );
        }
    }
    let manual = fs::read_to_string(PATH).unwrap();
    for op in OPCODES {
        assert!(manual.contains(&operands(op.operands)), "{PATH} has no table for {}", op.mnemonic);
    }
}
