//! Probes that leave memory as they found it. Until mirrors have been ruled out, a free address may
//! be another name for memory that is in use.

use alloc::vec::Vec;

use super::Memory;

/// Memory that reads each word before it first writes it, and restores them all when it is dropped.
pub struct Restoring<'a, M: Memory> {
    memory: &'a mut M,
    saved: Vec<(u64, u64)>,
}

impl<'a, M: Memory> Restoring<'a, M> {
    /// Borrows `memory`.
    pub fn new(memory: &'a mut M) -> Self {
        Self { memory, saved: Vec::new() }
    }
}

impl<M: Memory> Memory for Restoring<'_, M> {
    fn read(&mut self, address: u64) -> u64 {
        self.memory.read(address)
    }

    fn write(&mut self, address: u64, value: u64) {
        // A word that is saved twice is still restored rightly, so a look at the latest will do.
        if !self.saved.iter().rev().take(8).any(|&(saved, _)| saved == address) {
            self.saved.push((address, self.memory.read(address)));
        }
        self.memory.write(address, value);
    }
}

impl<M: Memory> Drop for Restoring<'_, M> {
    fn drop(&mut self) {
        // Backwards, so that a word with two addresses ends with what it held first.
        for &(address, value) in self.saved.iter().rev() {
            self.memory.write(address, value);
        }
    }
}
