//! An array of memory cells that the guest may map as plain RAM.

use std::ops::Range;

use memmap2::{Advice, MmapMut};

use crate::Host;
use crate::cast::index;
use crate::faults::{Chance, stick};

/// The unit in which the bridge traps accesses.
pub(crate) const PAGE: u64 = 4096;

/// A bit that keeps one value whatever is written.
pub(crate) struct StuckBit {
    pub offset: u64,
    pub bit: u64,
    pub value: u64,
    pub chance: Chance,
}

pub(crate) struct Ram {
    /// Where the guest sees it.
    pub window: Range<u64>,
    cells: MmapMut,
    stuck: Vec<StuckBit>,
    /// Offsets whose pages always stay trapped.
    watched: Vec<u64>,
    /// Whether the other pages are plain, unless the host has to be told anew.
    plain: Option<bool>,
}

impl Ram {
    pub(crate) fn new(window: Range<u64>, stuck: Vec<StuckBit>) -> std::io::Result<Self> {
        let cells = MmapMut::map_anon(index(window.end - window.start))?;
        // A sweep would fault on every small page. A host without huge ones is only slower.
        let _ = cells.advise(Advice::HugePage);
        let watched = stuck.iter().map(|stuck| stuck.offset).collect();
        Ok(Self { window, cells, stuck, watched, plain: Some(false) })
    }

    pub(crate) fn as_mut_ptr(&mut self) -> *mut u8 {
        self.cells.as_mut_ptr()
    }

    /// Maps the cells as plain RAM, or has every access trapped. A page with a bad cell stays trapped.
    pub(crate) fn set_plain(&mut self, host: &mut dyn Host, plain: bool) {
        if self.plain.replace(plain) != Some(plain) {
            host.set_trapped(self.window.clone(), !plain);
            for offset in &self.watched {
                let page = self.window.start + offset / PAGE * PAGE;
                host.set_trapped(page..page + PAGE, true);
            }
        }
    }

    /// Has the pages of these offsets stay trapped, from the next [`set_plain`](Self::set_plain) on.
    pub(crate) fn watch(&mut self, offsets: Vec<u64>) {
        (self.watched, self.plain) = (offsets, self.plain.filter(|&plain| !plain));
    }

    pub(crate) fn is_watched(&self, offset: u64) -> bool {
        self.watched.iter().any(|watched| watched / PAGE == offset / PAGE)
    }

    pub(crate) fn word(&self, offset: u64) -> u64 {
        u64::from_le_bytes(self.bytes(offset, 8).as_chunks().0[0])
    }

    pub(crate) fn set_word(&mut self, offset: u64, word: u64) {
        self.write(offset, &word.to_le_bytes());
    }

    pub(crate) fn all(&self) -> &[u8] {
        &self.cells
    }

    pub(crate) fn bytes(&self, offset: u64, length: usize) -> &[u8] {
        &self.cells[index(offset)..][..length]
    }

    pub(crate) fn write(&mut self, offset: u64, bytes: &[u8]) {
        self.update(offset, bytes.len(), |cells| cells.copy_from_slice(bytes));
    }

    /// Writes so many bytes in place.
    #[inline(always)]
    pub(crate) fn update<T>(
        &mut self,
        offset: u64,
        length: usize,
        change: impl FnOnce(&mut [u8]) -> T,
    ) -> T {
        let result = change(&mut self.cells[index(offset)..][..length]);
        let written = offset..offset + length as u64;
        for stuck in self.stuck.iter().filter(|s| written.contains(&s.offset) && s.chance.strikes())
        {
            let cell = &mut self.cells[index(stuck.offset)];
            *cell = stick((*cell).into(), stuck.bit, stuck.value).to_le_bytes()[0];
        }
        result
    }
}
