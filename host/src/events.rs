//! Turns the `defmt` frames of `# trace` lines into words.

use std::panic::{AssertUnwindSafe, catch_unwind};

use defmt_decoder::Table;

use crate::image::Image;
use crate::log::Boot;
use crate::notice::tell;
use crate::symbols::elf_of;

/// Decodes the boot's events with `image` or the built-in one: whichever wrote the log.
pub(crate) fn decode(boot: &mut Boot, image: &Image) {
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

/// The format strings in an ELF file.
fn table_of(elf: &[u8]) -> Option<Table> {
    let table = Table::parse(elf).ok()??;
    if !table.raw_symbols().any(|symbol| symbol.contains("=[?]")) {
        return Some(table);
    }
    // For a slice of values, the decoder allocates by the length in the frame before it reads any, so
    // one damaged digit could abort this process. With that type spoilt, such frames stay undecoded.
    let mut elf = elf.to_vec();
    let starts = Vec::from_iter((0..elf.len()).filter(|&at| elf[at..].starts_with(b"=[?]")));
    starts.into_iter().for_each(|at| elf[at + 2] = b'!');
    Table::parse(&elf).ok()?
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
    let (event, length) = table.decode(frame).ok()?;
    // The table has the formats of arguments too, and none of those begins a frame.
    let is_event = table.indices().any(|index| index as u64 == event.index());
    // The decoder panics on a time that is out of range, which must not cost the verdict.
    let text = catch_unwind(AssertUnwindSafe(|| event.display_message().to_string())).ok()?;
    // No text may end its line and forge another.
    (is_event && length == frame.len()).then(|| text.replace(char::is_control, " "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// With an event of this format at index 1, and an argument's format at index 2.
    fn table(format: &str) -> Table {
        let entry =
            |tag, text| json!({ "string": { "tag": tag, "string": text }, "raw_symbol": "" });
        let entries = json!({ "1": entry("Println", format), "2": entry("Prim", "{=f32}") });
        let table = json!({ "entries": entries, "bitflags": {}, "encoding": "Raw" });
        serde_json::from_str(&table.to_string()).unwrap()
    }

    #[test]
    fn a_frame_is_decoded_only_if_it_fits_its_format_exactly() {
        let table = table("{=i8} {=u16:#x} {=str}");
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
        let table = table("{=u8:b} {=u8:#b} {=u8:X} {=u8:#06X} {=u8:04}");
        let text = describe(&table, "7 12 01000a0a0a0a0a").unwrap();
        assert_eq!(text, "7 at 12 us: 1010 0b1010 A 0x000A 0010");
    }
}
