//! Memory tests that say which line or cell is at fault.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

mod address_bus;
mod byte_mask;
mod cells;
mod data_bus;
mod errors;
mod examine;
#[cfg(test)]
mod fake;
mod mirror;
mod pieces;
mod restoring;
mod size;
pub mod training;
pub mod transfer;

use core::fmt;

pub use address_bus::{AddressFault, address_bus};
pub use byte_mask::{MaskFault, byte_masks};
pub use cells::{Element, MARCH_C_MINUS, MOVING_INVERSIONS, background, march};
pub use data_bus::{DataFault, data_bus};
pub use errors::{BadWord, Errors};
pub use examine::{BadCell, examine};
pub use mirror::{Mirror, mirror, mirror_of};
pub use pieces::Pieces;
pub use restoring::Restoring;
pub use size::{Hole, hole};

/// The size of the words that the tests move.
pub const WORD: u64 = 8;

const PAGE: u64 = 4096;

/// Memory under test. Each access has to reach it, and not stop at a cache.
pub trait Memory {
    /// Reads the word at an aligned address.
    fn read(&mut self, address: u64) -> u64;
    /// Writes the word at an aligned address.
    fn write(&mut self, address: u64, value: u64);

    /// Writes a word and reads it back. In between it drives the bus with the opposite value, so
    /// that a floating line cannot pass by holding its charge. It uses the 128 bytes at `address`.
    fn echo(&mut self, address: u64, value: u64) -> Reading {
        self.write(address, value);
        // Four address bits apart: no stuck or shorted pair of them makes this the same word.
        self.write(address ^ 0x78, !value);
        Reading { address, wrote: value, read: self.read(address) }
    }
}

impl<M: Memory> Memory for &mut M {
    fn read(&mut self, address: u64) -> u64 {
        M::read(self, address)
    }

    fn write(&mut self, address: u64, value: u64) {
        M::write(self, address, value);
    }
}

/// A word as it was written and as it was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    /// Where it is.
    pub address: u64,
    /// What was written.
    pub wrote: u64,
    /// What came back.
    pub read: u64,
}

impl Reading {
    /// The bits that came back wrong.
    pub fn wrong_bits(self) -> u64 {
        self.wrote ^ self.read
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "wrote {:#x}, read {:#x} at {:#x}", self.wrote, self.read, self.address)
    }
}

/// Which pin carries each of the CPU's bits.
#[derive(Clone, Copy, Debug)]
pub struct Pins {
    /// The N of the pin DQN, for a bit of a word.
    pub data: fn(u32) -> u32,
    /// The N of the pin AN, for a bit of the byte offset.
    pub address: fn(u32) -> u32,
}

/// Names a line by its pin where that is known, and by the CPU's bit where it is not.
fn line(prefix: &str, kind: &str, pin: Option<fn(u32) -> u32>, bit: u32) -> impl fmt::Display {
    fmt::from_fn(move |f| match pin {
        Some(pin) => write!(f, "{prefix}{}", pin(bit)),
        None => write!(f, "{kind} bit {bit} (pin unknown)"),
    })
}

fn bits_of(mask: u64) -> impl Iterator<Item = u32> + Clone {
    (0..u64::BITS).filter(move |bit| mask >> bit & 1 != 0)
}
