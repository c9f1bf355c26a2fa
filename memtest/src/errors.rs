//! The tally of wrong readings: how many for each bit, and the first few addresses.

use alloc::vec::Vec;
use core::fmt;

use super::{Pins, Reading, bits_of, line};

/// How many addresses are kept.
const EXAMPLES: usize = 16;

/// A word that read wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadWord {
    /// Its first wrong reading.
    pub reading: Reading,
    /// What a second read gave right after that.
    pub again: u64,
}

impl fmt::Display for BadWord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { reading, again } = *self;
        match reading.wrong_bits() {
            bit if bit.is_power_of_two() => write!(f, "bit {}", bit.ilog2()),
            bits => write!(f, "bits {bits:#x}"),
        }?;
        write!(f, " wrong: {reading}; a second read ")?;
        match again {
            _ if again == reading.wrote => f.write_str("was right, so the read went wrong"),
            _ if again == reading.read => {
                f.write_str("gave the same, so the write or the cell went wrong")
            }
            _ => write!(f, "gave {again:#x}"),
        }
    }
}

/// The wrong readings of a test.
#[derive(Clone, Debug)]
pub struct Errors {
    count: u64,
    by_bit: [u64; 64],
    examples: Vec<BadWord>,
}

impl Default for Errors {
    fn default() -> Self {
        Self { count: 0, by_bit: [0; 64], examples: Vec::new() }
    }
}

impl Errors {
    /// How many there were.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The first 16 addresses that had any.
    pub fn examples(&self) -> &[BadWord] {
        &self.examples
    }

    /// Each bit that was ever wrong, and how often.
    pub fn by_bit(&self) -> impl Iterator<Item = (u32, u64)> {
        (0..).zip(self.by_bit).filter(|&(_, count)| count != 0)
    }

    /// The counts by bit, in words.
    pub fn describe(&self, pins: Option<Pins>) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            write!(f, "{} wrong reads", self.count)?;
            self.by_bit().try_for_each(|(bit, count)| {
                write!(f, ", {count} on {}", line("DQ", "data", pins.map(|pins| pins.data), bit))
            })
        })
    }

    /// Counts a wrong reading, after which a second read gave `again`.
    #[cold]
    pub fn add(&mut self, reading: Reading, again: u64) {
        self.count += 1;
        bits_of(reading.wrong_bits()).for_each(|bit| self.by_bit[bit as usize] += 1);
        self.keep(BadWord { reading, again });
    }

    /// Takes in another tally.
    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.by_bit.iter_mut().zip(other.by_bit).for_each(|(ours, theirs)| *ours += theirs);
        other.examples.iter().for_each(|&bad| self.keep(bad));
    }

    fn keep(&mut self, bad: BadWord) {
        let is_known = |known: &BadWord| known.reading.address == bad.reading.address;
        if self.examples.len() < EXAMPLES && !self.examples.iter().any(is_known) {
            self.examples.push(bad);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::fake::PINS;
    use super::*;

    #[test]
    fn every_reading_is_counted_and_each_address_is_kept_once() {
        let (mut total, mut pass) = (Errors::default(), Errors::default());
        for address in 0..20 {
            pass.add(Reading { address, wrote: 0, read: 0b100 | u64::from(address == 0) }, 0);
        }
        total.merge(&pass);
        total.merge(&pass);
        assert_eq!(total.describe(PINS).to_string(), "40 wrong reads, 2 on DQ0, 40 on DQ2");
        assert!(total.examples().iter().map(|bad| bad.reading.address).eq(0..16));
    }

    #[test]
    fn the_second_read_tells_a_bad_read_from_a_bad_cell() {
        let says = |again| {
            BadWord { reading: Reading { address: 8, wrote: 1, read: 5 }, again }.to_string()
        };
        assert_eq!(
            says(1),
            "bit 2 wrong: wrote 0x1, read 0x5 at 0x8; a second read was right, so the read went wrong"
        );
        assert!(says(5).ends_with("so the write or the cell went wrong"));
        assert!(says(7).ends_with("gave 0x7"));
    }
}
