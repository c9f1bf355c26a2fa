//! Looks for a part of the memory that is not there.

use core::ops::Range;

use firstlight_protocol::cause::ddr::Hole;

use super::{Memory, PAGE, Reading};

const PROBES: u64 = 64;

/// A reading that shows a page to be missing. Every reading has to be far off, and most bits have to
/// fail, so that no bad chip does it, and no intermittent line.
fn missing(memory: &mut impl Memory, page: u64) -> Option<Reading> {
    let (mut wrong, mut evidence) = (0, None);
    for turn in 0..64 {
        let reading = memory.echo(page * PAGE, 0x5555_aaaa_3333_cccc_u64.rotate_left(turn));
        if reading.wrong_bits().count_ones() < 8 {
            return None;
        }
        (wrong, evidence) = (wrong | reading.wrong_bits(), evidence.or(Some(reading)));
    }
    evidence.filter(|_| wrong.count_ones() > 40)
}

/// The first page after `before`, and up to `after`, that is missing or not as `after` is.
fn edge(memory: &mut impl Memory, mut before: u64, mut after: u64, is_missing: bool) -> u64 {
    while after - before > 1 {
        let middle = before.midpoint(after);
        *if missing(memory, middle).is_some() == is_missing { &mut after } else { &mut before } =
            middle;
    }
    after
}

/// Probes a range of whole pages at even steps, and gives the first hole that it finds.
pub fn hole(memory: &mut impl Memory, range: Range<u64>) -> Option<Hole> {
    let (first, end) = (range.start / PAGE, range.end / PAGE);
    let page = |probe: u64| first + probe * (end - 1 - first) / PROBES;
    let (probe, reading) =
        (0..=PROBES).find_map(|probe| Some((probe, missing(memory, page(probe))?)))?;
    let start = edge(memory, page(probe.saturating_sub(1)), page(probe), true);
    let next = (probe + 1..=PROBES).find(|&probe| missing(memory, page(probe)).is_none());
    let end = next.map_or(end, |next| edge(memory, page(next - 1), page(next), false));
    let (start, end) = (start * PAGE, end * PAGE);
    Some(Hole { kib: (end - start) >> 10, start, end, reading })
}

#[cfg(test)]
mod tests {
    use super::super::fake::fake;
    use super::*;

    const DDR: Range<u64> = 0x1_0000_0000..0x1_1000_0000;

    #[test]
    fn a_hole_is_found_to_the_page() {
        for gone in
            [0x1_0800_0000..DDR.end, 0x1_0123_4000..0x1_0567_8000, DDR.start..0x1_0000_1000, DDR]
        {
            let mut memory = fake(|at| at, |at, value| if gone.contains(&at) { !0 } else { value });
            let Hole { start, end, .. } = hole(&mut memory, DDR).unwrap();
            assert_eq!(start..end, gone);
        }
    }

    #[test]
    fn dead_data_lines_are_no_hole() {
        assert!(hole(&mut fake(|at| at, |_, value| value & 0xffff_ffff), DDR).is_none());
        assert!(hole(&mut fake(|at| at, |_, value| value), 0..PAGE).is_none());
    }
}
