//! The worst data cache that the architecture allows, as a device that does not snoop it sees it.
//!
//! The bytes that the guest maps stand for what the CPU sees. This cache holds every line for ever,
//! fetches one again the moment that it is invalidated, and evicts a dirty one only where that does
//! harm. The CPU's writes are not trapped, so a line is dirty if it differs from what was fetched.

use std::ops::Range;

use memmap2::MmapMut;

use crate::ram::Ram;

/// Data-cache maintenance to the point of coherency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maintenance {
    /// DC CVAC.
    Clean,
    /// DC CIVAC.
    CleanInvalidate,
    /// DC IVAC.
    Invalidate,
}

/// The line of every core that QEMU's `virt` has, but the A64FX.
const LINE: usize = 64;

pub(crate) struct Cache {
    /// What the DRAM holds, and the device sees.
    memory: MmapMut,
    /// Each line as it was when it was last fetched or cleaned.
    fetched: MmapMut,
}

impl Cache {
    pub fn new(bytes: usize) -> std::io::Result<Self> {
        Ok(Self { memory: MmapMut::map_anon(bytes)?, fetched: MmapMut::map_anon(bytes)? })
    }

    pub fn maintain(&mut self, step: Maintenance, line: Range<usize>, cpu: &mut Ram) {
        let (memory, fetched) = (&mut self.memory[line.clone()], &mut self.fetched[line.clone()]);
        let seen = cpu.bytes(line.start as u64, line.len());
        if step != Maintenance::Invalidate && seen != fetched {
            memory.copy_from_slice(seen);
            fetched.copy_from_slice(seen);
        } else if step != Maintenance::Clean {
            fetched.copy_from_slice(memory);
            cpu.write(line.start as u64, memory);
        }
    }

    pub fn device_reads(&self, offset: usize, bytes: &mut [u8]) {
        bytes.copy_from_slice(&self.memory[offset..][..bytes.len()]);
    }

    pub fn device_writes(&mut self, offset: usize, bytes: &[u8], cpu: &Ram) {
        self.memory[offset..][..bytes.len()].copy_from_slice(bytes);
        for line in (offset / LINE * LINE..offset + bytes.len()).step_by(LINE) {
            let seen = cpu.bytes(line as u64, LINE);
            // It stays dirty, as if it were evicted only after the device's last write to it.
            if *seen != self.fetched[line..][..LINE] {
                self.memory[line..][..LINE].copy_from_slice(seen);
            }
        }
    }
}
