//! Flips each address line in turn, and looks for two addresses that reach one word.

use alloc::vec::Vec;
use core::ops::Range;

use firstlight_protocol::cause::{Cause, ddr as cause};

use super::{Memory, Pins, WORD, address_line, bits_of};

/// What is wrong with an address line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddressFault {
    bit: u32,
    kind: Kind,
    /// Two addresses that show it.
    evidence: [u64; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Stuck,
    StuckOrHalfMissing,
    ShortedTo(u32),
    Intermittent,
}

const PATTERN: u64 = 0x5555_aaaa_3333_cccc;

/// Whether an address reaches the same word every time.
fn is_steady(memory: &mut impl Memory, address: u64) -> bool {
    [PATTERN, !PATTERN].repeat(256).into_iter().all(|word| {
        memory.write(address, word);
        (memory.read(address) ^ word).count_ones() <= u64::BITS / 2
    })
}

/// Whether a write to `b` shows up at `a`. Most bits have to follow, so a bad data line or cell
/// neither makes an alias nor hides one.
fn same_word(memory: &mut impl Memory, a: u64, b: u64) -> bool {
    memory.write(a, PATTERN);
    memory.write(b, !PATTERN);
    (memory.read(a) ^ PATTERN).count_ones() > u64::BITS / 2
}

/// What the test of the address bus found.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct AddressBus {
    /// A mask of the lines that it tested.
    pub lines: u64,
    /// Their faults.
    pub faults: Vec<AddressFault>,
}

/// Tests every address line that can be flipped inside `free`, and touches nothing outside it.
pub fn address_bus(memory: &mut impl Memory, free: &[Range<u64>]) -> AddressBus {
    let is_free = |address: &u64| free.iter().any(|range| range.contains(address));
    let flippable = |base: u64| {
        let bits = bits_of(!(WORD - 1)).map(|bit| 1 << bit);
        bits.filter(|bit| is_free(&(base ^ bit))).sum::<u64>()
    };
    // The first and the last word of a range are the ones whose low bits are all equal.
    let bases = free.iter().rev().flat_map(|range| [range.end - WORD, range.start]);
    let Some(base) = bases.max_by_key(|&base| flippable(base).count_ones()) else {
        return AddressBus::default();
    };
    let lines = flippable(base);
    // A line that comes and goes makes aliases at random, which would point at any other.
    let steady = is_steady(memory, base);
    let intermittent = bits_of(lines).filter(|bit| is_steady(memory, base ^ 1 << bit) != steady);
    let mut faults = Vec::from_iter(intermittent.map(|bit| {
        let evidence = if steady { [base, base ^ 1 << bit] } else { [base ^ 1 << bit, base] };
        AddressFault { bit, kind: Kind::Intermittent, evidence }
    }));
    if !faults.is_empty() {
        return AddressBus { lines, faults };
    }
    let mut explained = 0;
    for bit in bits_of(lines) {
        let flipped = base ^ 1 << bit;
        if explained >> bit & 1 != 0 {
            continue;
        }
        // With a short, flipping either line has one effect, which flipping both does not have.
        let shorted_to = bits_of(lines).filter(|&other| other > bit).find(|&other| {
            let both = flipped ^ 1 << other;
            same_word(memory, flipped, base ^ 1 << other)
                && !(is_free(&both) && same_word(memory, base, both))
        });
        let (kind, evidence) = match shorted_to {
            Some(other) => {
                explained |= 1_u64 << other;
                (Kind::ShortedTo(other), [flipped, base ^ 1 << other])
            }
            None if !same_word(memory, base, flipped) => continue,
            None if bit == lines.ilog2() => (Kind::StuckOrHalfMissing, [base, flipped]),
            None => (Kind::Stuck, [base, flipped]),
        };
        faults.push(AddressFault { bit, kind, evidence });
    }
    AddressBus { lines, faults }
}

impl AddressFault {
    /// Its cause. Aliases do not show at which level a line is stuck.
    pub fn cause(self, pins: Option<Pins>) -> Cause {
        let (line, [address, alias]) = (address_line(pins, self.bit), self.evidence);
        let aliases = cause::Aliases { address, alias };
        match self.kind {
            Kind::Stuck => cause::AddressStuck { line, aliases }.into(),
            Kind::StuckOrHalfMissing => cause::TopAddressStuck { line, aliases }.into(),
            Kind::ShortedTo(other) => {
                cause::AddressShort { line, other: address_line(pins, other), aliases }.into()
            }
            Kind::Intermittent => {
                cause::AddressIntermittent { line, steady: address, unsteady: alias }.into()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::fake::{PINS, fake, short};
    use super::*;

    const DDR: Range<u64> = 0x1_0000_0000..0x1_1000_0000;

    fn findings(decode: impl Fn(u64) -> u64) -> Vec<String> {
        let AddressBus { lines, faults } = address_bus(&mut fake(decode, |_, value| value), &[DDR]);
        assert_eq!(lines, 0xfff_fff8);
        let headline = |text: String| text.split(':').next().unwrap().to_string();
        faults.iter().map(|fault| headline(fault.cause(PINS).to_string())).collect()
    }

    #[test]
    fn every_stuck_line_is_named() {
        for bit in 3..28 {
            let or_half = if bit == 27 { ", or half of the memory is missing" } else { "" };
            let expected = [format!("A{bit} stuck or open{or_half}")];
            assert_eq!(findings(|at| at | 1 << bit), expected);
            assert_eq!(findings(|at| at & !(1 << bit)), expected);
        }
    }

    #[test]
    fn a_short_is_told_from_two_stuck_lines() {
        for high_wins in [false, true] {
            assert_eq!(findings(|at| short(at, 17, 21, high_wins)), ["A17 shorted to A21"]);
        }
        let found = findings(|at| at & !(1 << 17 | 1 << 21));
        assert_eq!(found, ["A17 stuck or open", "A21 stuck or open"]);
    }

    #[test]
    fn memory_with_holes_is_tested_on_every_line_without_touching_them() {
        let free = [0x4000_0000..0x4020_0000, 0x4070_0000..0x4400_0000, 0x4410_0000..0x4800_0000];
        let mut memory = fake(|at| at, |_, value| value & !0x2000);
        assert_eq!(
            address_bus(&mut memory, &free),
            AddressBus { lines: 0x7ff_fff8, faults: vec![] }
        );
        assert!(memory.words.keys().all(|at| free.iter().any(|range| range.contains(at))));
    }
}
