//! The worst data cache that the architecture allows, as a device that does not snoop it sees it.
//!
//! The bytes that the guest maps stand for what the CPU sees. This cache holds every line for ever,
//! fetches one again the moment that it is invalidated, and evicts a dirty one only where that does
//! harm. The CPU's writes are not trapped, so a line is dirty if it differs from what was fetched.
//!
//! The model starts when the device first runs, so that memory tests before then cost it nothing.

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

const PAGE: usize = 4096;

pub(crate) struct Cache {
    /// What the DRAM holds, and the device sees.
    memory: MmapMut,
    /// Each line as it was when it was last fetched or cleaned.
    fetched: MmapMut,
    /// The pages for which those two have been filled in. Most never are.
    populated: Vec<bool>,
    /// A hash of each line when the model started. A copy of them all would take too long.
    at_start: Vec<u64>,
}

/// A line of zeros gives 0.
fn hash(line: &[u8]) -> u64 {
    line.as_chunks().0.iter().fold(0, |hash: u64, word| {
        (hash ^ u64::from_le_bytes(*word)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
    })
}

impl Cache {
    pub(crate) fn new(bytes: usize) -> std::io::Result<Self> {
        Ok(Self {
            memory: MmapMut::map_anon(bytes)?,
            fetched: MmapMut::map_anon(bytes)?,
            populated: vec![false; bytes / PAGE],
            at_start: vec![0; bytes / LINE],
        })
    }

    /// Takes all that the CPU has written so far as clean. It comes before any other call.
    pub(crate) fn start(&mut self, cpu: &Ram) {
        let pages = cpu.bytes(0, self.memory.len()).chunks(PAGE);
        for (hashes, page) in self.at_start.chunks_mut(PAGE / LINE).zip(pages) {
            if page != [0; PAGE] {
                hashes.iter_mut().zip(page.chunks(LINE)).for_each(|(it, line)| *it = hash(line));
            }
        }
    }

    /// Fills in the pages of these bytes, unless that has been done.
    fn populate(&mut self, bytes: Range<usize>, cpu: &Ram) {
        for page in bytes.start / PAGE..bytes.end.div_ceil(PAGE) {
            if std::mem::replace(&mut self.populated[page], true) {
                continue;
            }
            for line in (page * PAGE..(page + 1) * PAGE).step_by(LINE) {
                let seen = cpu.bytes(line as u64, LINE);
                // What a dirty line held before is not known. Any bytes that differ from its present ones will do.
                let held = match hash(seen) {
                    same if same == self.at_start[line / LINE] => seen,
                    0 => &[0xff; LINE],
                    _ => &[0; LINE],
                };
                self.memory[line..][..LINE].copy_from_slice(held);
                self.fetched[line..][..LINE].copy_from_slice(held);
            }
        }
    }

    pub(crate) fn maintain(&mut self, step: Maintenance, line: Range<usize>, cpu: &mut Ram) {
        self.populate(line.clone(), cpu);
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

    pub(crate) fn device_reads(&mut self, offset: usize, bytes: &mut [u8], cpu: &Ram) {
        self.populate(offset..offset + bytes.len(), cpu);
        bytes.copy_from_slice(&self.memory[offset..][..bytes.len()]);
    }

    pub(crate) fn device_writes(&mut self, offset: usize, bytes: &[u8], cpu: &Ram) {
        self.populate(offset..offset + bytes.len(), cpu);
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
