//! Turns the `defmt` frames of `# trace` lines into words.
//!
//! `defmt-decoder` would add some sixty crates to the build, so this reads the arguments that the
//! drivers use: integers, `bool` and `str`, in decimal, hexadecimal or binary.

use std::collections::HashMap;

use defmt_parser::{DisplayHint, Fragment, Parameter, ParserMode, Type};
use object::{Object, ObjectSection, ObjectSymbol};
use serde::Deserialize;

use crate::image::Image;
use crate::log::Boot;
use crate::notice::tell;
use crate::symbols::elf_of;

/// The format strings, by index.
type Table = HashMap<u64, String>;

/// Decodes the boot's events with `image` or the built-in one: whichever wrote the log.
pub fn decode(boot: &mut Boot, image: &Image) {
    let tests = boot.tests.iter_mut().chain(&mut boot.running);
    let mut events = tests.flat_map(|test| &mut test.events).peekable();
    let (Some(firmware), Some(_)) = (&boot.firmware, events.peek()) else { return };
    let build = &firmware.build;
    let Some(table) = elf_of(build, image).and_then(table_of) else {
        tell!("firstlight: to decode the trace, give --image the ELF file of build {build}");
        return;
    };
    for event in events {
        *event = describe(&table, event).unwrap_or_else(|| format!("cannot be decoded: {event}"));
    }
}

fn table_of(elf: &[u8]) -> Option<Table> {
    /// A symbol's name is JSON.
    #[derive(Deserialize)]
    struct Name {
        data: String,
    }
    let elf = object::File::parse(elf).ok()?;
    let section = elf.section_by_name(".defmt")?.index();
    let symbols = elf.symbols().filter(|symbol| symbol.section_index() == Some(section));
    let entries = symbols.filter_map(|symbol| {
        Some((symbol.address(), serde_json::from_str::<Name>(symbol.name().ok()?).ok()?.data))
    });
    Some(entries.collect())
}

fn describe(table: &Table, line: &str) -> Option<String> {
    match line.split(' ').collect::<Vec<_>>()[..] {
        ["lost", count] => {
            Some(format!("{} earlier events were overwritten", count.parse::<u64>().ok()?))
        }
        [number, micros, hex] => {
            let (number, micros): (u64, u64) = (number.parse().ok()?, micros.parse().ok()?);
            let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
            let frame: Vec<u8> = (0..hex.len()).step_by(2).map(byte).collect::<Option<_>>()?;
            Some(format!("{number} at {micros} us: {}", message(table, &frame)?))
        }
        _ => None,
    }
}

fn message(table: &Table, frame: &[u8]) -> Option<String> {
    let (index, mut rest) = frame.split_first_chunk()?;
    let format = table.get(&u16::from_le_bytes(*index).into())?;
    let (mut text, mut arguments) = (String::new(), 0..);
    for fragment in defmt_parser::parse(format, ParserMode::ForwardsCompatible).ok()? {
        text += &match fragment {
            Fragment::Literal(literal) => literal.into_owned(),
            Fragment::Parameter(it) if arguments.next() == Some(it.index) => {
                argument(&it, &mut rest)?
            }
            Fragment::Parameter(_) => return None,
        };
    }
    // No text may end its line and forge another.
    rest.is_empty().then(|| text.replace(char::is_control, " "))
}

/// Takes one argument off the front of `frame`.
fn argument(parameter: &Parameter, frame: &mut &[u8]) -> Option<String> {
    macro_rules! take {
        ($integer:ty) => {
            <$integer>::from_le_bytes(frame.split_off(..size_of::<$integer>())?.try_into().ok()?)
        };
    }
    macro_rules! number {
        ($integer:ty) => {{
            let value = take!($integer);
            match parameter.hint {
                Some(DisplayHint::Hexadecimal { alternate, uppercase, zero_pad }) => {
                    match (alternate, uppercase) {
                        (true, true) => format!("{value:#0zero_pad$X}"),
                        (true, false) => format!("{value:#0zero_pad$x}"),
                        (false, true) => format!("{value:0zero_pad$X}"),
                        (false, false) => format!("{value:0zero_pad$x}"),
                    }
                }
                Some(DisplayHint::Binary { alternate: true, zero_pad }) => {
                    format!("{value:#0zero_pad$b}")
                }
                Some(DisplayHint::Binary { zero_pad, .. }) => format!("{value:0zero_pad$b}"),
                Some(DisplayHint::NoHint { zero_pad }) => format!("{value:0zero_pad$}"),
                _ => value.to_string(),
            }
        }};
    }
    Some(match parameter.ty {
        Type::U8 => number!(u8),
        Type::U16 => number!(u16),
        // `defmt` sends a `usize` as 32 bits on every target.
        Type::U32 | Type::Usize => number!(u32),
        Type::U64 => number!(u64),
        Type::I8 => number!(i8),
        Type::I16 => number!(i16),
        Type::I32 | Type::Isize => number!(i32),
        Type::I64 => number!(i64),
        Type::Bool => (take!(u8) != 0).to_string(),
        Type::Str => {
            let length = take!(u32) as usize;
            String::from_utf8_lossy(frame.split_off(..length)?).into_owned()
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_decoded_only_if_it_fits_its_format_exactly() {
        let table = Table::from([(1, "{=i8} {=u16:#x} {=str}".into()), (2, "{=f32}".into())]);
        let whole = "7 12 0100ff341202000000610a";
        assert_eq!(describe(&table, whole).unwrap(), "7 at 12 us: -1 0x1234 a ");
        for length in 0..whole.len() {
            assert_eq!(describe(&table, &whole[..length]), None);
        }
        for bad in
            [&format!("{whole}00"), "7 12 0300", "7 12 020000000000", "7 12 0\u{e9}0", "lost x"]
        {
            assert_eq!(describe(&table, bad), None, "{bad}");
        }
    }

    #[test]
    fn display_hints_are_followed() {
        let table = Table::from([(1, "{=u8:b} {=u8:#b} {=u8:X} {=u8:#06X} {=u8:04}".into())]);
        let text = describe(&table, "7 12 01000a0a0a0a0a").unwrap();
        assert_eq!(text, "7 at 12 us: 1010 0b1010 A 0x000A 0010");
    }
}
