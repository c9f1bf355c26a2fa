//! Memory whose wiring a test chooses.

use std::collections::HashMap;

use super::{Memory, Pins};

pub(crate) const PINS: Option<Pins> = Some(Pins { data: |bit| bit, address: |bit| bit });

pub(crate) struct Fake<A, D> {
    pub words: HashMap<u64, u64>,
    decode: A,
    store: D,
}

/// `decode` maps an address to a cell; `store` takes the cell and a value to what the cell keeps.
pub(crate) fn fake<A: Fn(u64) -> u64, D: Fn(u64, u64) -> u64>(decode: A, store: D) -> Fake<A, D> {
    Fake { words: HashMap::new(), decode, store }
}

impl<A: Fn(u64) -> u64, D: Fn(u64, u64) -> u64> Memory for Fake<A, D> {
    fn read(&mut self, address: u64) -> u64 {
        self.words[&(self.decode)(address)]
    }

    fn write(&mut self, address: u64, value: u64) {
        let cell = (self.decode)(address);
        self.words.insert(cell, (self.store)(cell, value));
    }
}

/// Two lines shorted together, where a low wins or a high does.
pub(crate) fn short(value: u64, a: u32, b: u32, high_wins: bool) -> u64 {
    let both = 1 << a | 1 << b;
    match (value & both).count_ones() {
        1 if high_wins => value | both,
        1 => value & !both,
        _ => value,
    }
}

/// Eight words. After each write, the function sees the words as they were and as they are.
pub(crate) struct Cells<F>(pub [u64; 8], pub F);

impl<F: Fn(&[u64; 8], &mut [u64; 8])> Memory for Cells<F> {
    fn read(&mut self, address: u64) -> u64 {
        self.0[usize::try_from(address / 8).unwrap()]
    }

    fn write(&mut self, address: u64, value: u64) {
        let before = self.0;
        self.0[usize::try_from(address / 8).unwrap()] = value;
        (self.1)(&before, &mut self.0);
    }
}
