//! The DRAM's cells, and the ways in which one can be bad.

use crate::cast::index;
use crate::faults::{Chance, Defect, Injected, stick};
use crate::map;
use crate::ram::Ram;

pub(super) struct Cells {
    pub ram: Ram,
    bad: Vec<BadCell>,
}

struct BadCell {
    defect: Defect,
    chance: Chance,
    offset: u64,
    bit: u64,
    reads: u64,
    written_at: u64,
}

impl BadCell {
    /// The offset of the byte that disturbs it.
    fn aggressor(&self) -> Option<u64> {
        let Defect::CellCoupling { offset, distance, .. } = self.defect else { return None };
        Some(offset + distance)
    }

    /// Where the bit is in its word.
    fn place(&self) -> u64 {
        self.offset % 8 * 8 + self.bit
    }
}

impl Cells {
    pub(crate) fn new(faults: &Injected) -> std::io::Result<Self> {
        let bad = faults.0.iter().cloned().filter_map(|(defect, chance)| match defect {
            Defect::CellStuck { offset, bit, .. }
            | Defect::CellTransition { offset, bit, .. }
            | Defect::CellCoupling { offset, bit, .. }
            | Defect::CellRetention { offset, bit, .. }
            | Defect::CellFlaky { offset, bit, .. } => {
                Some(BadCell { defect, chance, offset, bit, reads: 0, written_at: 0 })
            }
            _ => None,
        });
        let (bad, mut ram) = (Vec::from_iter(bad), Ram::new(map::DDR, Vec::new())?);
        ram.watched
            .extend(bad.iter().flat_map(|cell| cell.aggressor().into_iter().chain([cell.offset])));
        Ok(Self { ram, bad })
    }

    pub(crate) fn are_sound(&self) -> bool {
        self.bad.is_empty()
    }

    fn word(&self, offset: u64) -> u64 {
        u64::from_le_bytes(self.ram.bytes(offset, 8).as_chunks().0[0])
    }

    /// Reads the word at an aligned offset.
    pub(crate) fn read(&mut self, offset: u64, now: u64) -> u64 {
        let (mut word, mut misread) = (self.word(offset), 0);
        for cell in self.bad.iter_mut().filter(|cell| cell.offset & !7 == offset) {
            cell.reads += 1;
            match cell.defect {
                Defect::CellRetention { value, ms, .. }
                    if now >= cell.written_at + ms * 1_000_000 && cell.chance.strikes() =>
                {
                    word = stick(word, cell.place(), value);
                    self.ram.write(offset, &word.to_le_bytes());
                }
                Defect::CellFlaky { every, .. }
                    if cell.reads % every == 0 && cell.chance.strikes() =>
                {
                    misread |= 1 << cell.place();
                }
                _ => {}
            }
        }
        word ^ misread
    }

    /// Writes the bytes under `mask` of the word at an aligned offset.
    pub(crate) fn write(&mut self, offset: u64, value: u64, mask: u64, now: u64) {
        let old = self.word(offset);
        let mut new = old & !mask | value & mask;
        for cell in self
            .bad
            .iter_mut()
            .filter(|cell| cell.offset & !7 == offset && mask >> cell.place() & 1 != 0)
        {
            cell.written_at = now;
            new = match cell.defect {
                Defect::CellStuck { value, .. } if cell.chance.strikes() => {
                    stick(new, cell.place(), value)
                }
                Defect::CellTransition { to, .. }
                    if old >> cell.place() & 1 != to && cell.chance.strikes() =>
                {
                    stick(new, cell.place(), 1 - to)
                }
                _ => new,
            };
        }
        self.ram.write(offset, &new.to_le_bytes());
        let risen = (new & !old).to_le_bytes();
        for cell in &self.bad {
            let rises = |at: u64| at & !7 == offset && risen[index(at % 8)] >> cell.bit & 1 != 0;
            if cell.aggressor().is_some_and(rises) && cell.chance.strikes() {
                let flipped = self.ram.bytes(cell.offset, 1)[0] ^ 1 << cell.bit;
                self.ram.write(cell.offset, &[flipped]);
            }
        }
    }
}
