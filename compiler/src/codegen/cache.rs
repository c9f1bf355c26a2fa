//! Buffers in SRAM that remember what was loaded into them, so that it is not loaded again.

use alloc::vec::Vec;
use core::ops::Range;

use firstlight_hsi::instruction::{Operation, Transfer};

use crate::error::Error;
use crate::program::Builder;
use crate::sram::{Sections, Sram};

#[derive(Clone)]
struct Entry {
    address: u32,
    contents: Option<Transfer>,
}

/// The buffer for a transfer.
#[derive(Clone, Copy)]
pub(crate) struct Claim {
    pub address: u32,
    /// Whether it still has to be loaded.
    pub is_new: bool,
}

/// When every buffer is taken, the least recently used one is reused.
#[derive(Clone)]
pub(crate) struct Cache {
    sram: Sram,
    buffer_bytes: u32,
    /// How many buffers it has.
    pub capacity: u32,
    /// What has never been used: the rest of one section, and whole sections.
    unused: Range<u32>,
    unused_sections: Sections,
    /// The least recently used comes first.
    entries: Vec<Entry>,
}

impl Cache {
    pub(crate) fn new(sram: Sram, sections: Sections, buffer_bytes: u32) -> Self {
        let capacity = sections.count() * (sram.buffer / buffer_bytes);
        Self {
            sram,
            buffer_bytes,
            capacity,
            unused: 0..0,
            unused_sections: sections,
            entries: Vec::new(),
        }
    }

    /// One in part of a section.
    pub(crate) fn within(sram: Sram, unused: Range<u32>, buffer_bytes: u32) -> Self {
        let capacity = (unused.end - unused.start) / buffer_bytes;
        Self { capacity, unused, ..Self::new(sram, Sections::NONE, buffer_bytes) }
    }

    /// The address of a buffer with what `transfer` loads. It emits the load if none has that yet.
    pub(crate) fn fetch(
        &mut self,
        builder: &mut Builder,
        transfer: Transfer,
    ) -> Result<u32, Error> {
        let Claim { address, is_new } = self.claim(transfer);
        if is_new {
            builder.load(transfer, address)?;
        }
        Ok(address)
    }

    /// The same for a caller that emits the load itself.
    pub(crate) fn claim(&mut self, transfer: Transfer) -> Claim {
        debug_assert!(
            Operation::Load(transfer).sram_operands()[0].footprint.reach()
                < self.buffer_bytes.into(),
            "{transfer:?} overruns its buffer"
        );
        let contents = Some(transfer);
        let Some(index) = self.entries.iter().position(|entry| entry.contents == contents) else {
            return Claim { address: self.replace(contents), is_new: true };
        };
        let entry @ Entry { address, .. } = self.entries.remove(index);
        self.entries.push(entry);
        Claim { address, is_new: false }
    }

    /// Gives up a section that it has never used, and returns its address.
    pub(crate) fn give_up_section(&mut self) -> Option<u32> {
        let address = self.unused_sections.pop(self.sram)?;
        self.capacity -= self.sram.buffer / self.buffer_bytes;
        Some(address)
    }

    /// The address of a buffer for the caller to fill.
    pub(crate) fn scratch(&mut self) -> u32 {
        self.replace(None)
    }

    fn replace(&mut self, contents: Option<Transfer>) -> u32 {
        let address = self.unused_buffer().unwrap_or_else(|| self.entries.remove(0).address);
        self.entries.push(Entry { address, contents });
        address
    }

    fn unused_buffer(&mut self) -> Option<u32> {
        if self.unused.len() < self.buffer_bytes as usize {
            let start = self.unused_sections.pop(self.sram)?;
            self.unused = start..start + self.sram.buffer;
        }
        self.unused.start += self.buffer_bytes;
        Some(self.unused.start - self.buffer_bytes)
    }
}
