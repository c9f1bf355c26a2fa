//! Which parts of a linked image refer to which, as the linker saw it when it dropped unused sections.
//!
//! The image is cut into *pieces*: a function, a constant, or a static. The references are the
//! relocations that `--emit-relocs` leaves in the ELF file, and the branches in the code.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Result, ensure};
use object::{
    File, Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget, SymbolKind,
};

/// A section that has relocations only if the image was linked with `--emit-relocs`.
const CODE: &str = ".text";
const CONSTANTS: &str = ".rodata";

pub(super) struct References {
    /// Where each piece starts, in order, and then where the last one ends.
    bounds: Vec<usize>,
    /// For each piece, those that it refers to.
    targets: Vec<Vec<usize>>,
    end_of_code: usize,
    /// What follows the constants is found by its address, and not by a reference.
    end_of_constants: usize,
}

pub(super) fn are_in(elf: &File<'_>) -> bool {
    elf.section_by_name(CODE).is_some_and(|code| code.relocations().next().is_some())
}

/// Where a section is in the flat image, which is linked at 0.
pub(super) fn section(elf: &File<'_>, name: &str) -> Result<Range<usize>> {
    let Some(section) = elf.section_by_name(name) else { return Ok(0..0) };
    let start = usize::try_from(section.address())?;
    Ok(start..start.saturating_add(section.size().try_into()?))
}

/// Where a `B` or `BL` instruction at `at` leads.
fn branch_target(at: usize, instruction: u32) -> Option<usize> {
    let words = (instruction << 6).cast_signed() >> 6;
    at.checked_add_signed(4 * words as isize).filter(|_| instruction >> 26 & 0x1f == 0b00101)
}

impl References {
    pub(super) fn new(elf: &File<'_>, flat: &[u8]) -> Result<Self> {
        let (code, constants) = (section(elf, CODE)?, section(elf, CONSTANTS)?);
        let loaded = || elf.sections().filter(|it| is_loaded(it.name().unwrap_or_default()));
        let indices = Vec::from_iter(loaded().map(|section| section.index()));
        let mut bounds = BTreeSet::from([0, code.end, constants.start, constants.end, flat.len()]);
        // Where the code's section changes between instructions and data, such as the PE header.
        let mut is_data_from = BTreeMap::new();
        for symbol in elf.symbols() {
            let start = usize::try_from(symbol.address())?;
            if symbol.section_index().is_none_or(|index| !indices.contains(&index)) {
                continue;
            } else if symbol.kind() == SymbolKind::Text && symbol.size() != 0 {
                bounds.extend([start, start.saturating_add(symbol.size().try_into()?)]);
            } else if !code.contains(&start) && symbol.name()?.starts_with("$d") {
                // A constant has no name, but its section begins with this mapping symbol.
                bounds.insert(start);
            } else if let Some(kind) = symbol.name()?.strip_prefix('$') {
                is_data_from.insert(start, kind.starts_with('d'));
            }
        }
        let bounds = Vec::from_iter(bounds.into_iter().filter(|&at| at <= flat.len()));
        let is_data = |at: usize| {
            code.contains(&at) && is_data_from.range(..=at).next_back().is_some_and(|it| *it.1)
        };
        let targets = vec![Vec::new(); bounds.len() - 1];
        let mut references =
            Self { bounds, targets, end_of_code: code.end, end_of_constants: constants.end };
        for (at, relocation) in loaded().flat_map(|section| section.relocations()) {
            let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
            let symbol = elf.symbol_by_index(symbol)?;
            // The linker counts from the section's start, whatever value it leaves in the section's symbol.
            let section = symbol.section_index().filter(|_| symbol.kind() == SymbolKind::Section);
            let section = section.map(|index| elf.section_by_index(index)).transpose()?;
            let address = section.map_or(symbol.address(), |section| section.address());
            let from = usize::try_from(at)?;
            let to = usize::try_from(address.wrapping_add_signed(relocation.addend()))?;
            let is_pointer =
                (relocation.kind(), relocation.size()) == (RelocationKind::Absolute, 64);
            ensure!(
                !is_pointer || flat.get(from..).is_some_and(|it| it.starts_with(&to.to_le_bytes())),
                "the relocation at {from:#x} does not match the pointer there"
            );
            // The sizes in a header only look like addresses.
            if is_data(from) && symbol.kind() == SymbolKind::Unknown {
                continue;
            }
            references.add(from, to);
            // Code may hold only the end of an array, which is also the start of the next constant.
            if code.contains(&from) && constants.contains(&to.wrapping_sub(1)) {
                references.add(from, to - 1);
            }
        }
        // The assembler and the linker's own veneers leave no relocation for a branch.
        let (instructions, _) = flat.get(..code.end).unwrap_or_default().as_chunks();
        for (at, &instruction) in (0..).step_by(4).zip(instructions) {
            let target =
                branch_target(at, u32::from_le_bytes(instruction)).filter(|_| !is_data(at));
            target.filter(|to| code.contains(to)).inspect(|&to| references.add(at, to));
        }
        Ok(references)
    }

    fn piece_at(&self, address: usize) -> Option<usize> {
        let piece = self.bounds.partition_point(|&start| start <= address) - 1;
        (piece < self.targets.len()).then_some(piece)
    }

    fn add(&mut self, from: usize, to: usize) {
        if let Some((from, to)) = self.piece_at(from).zip(self.piece_at(to)) {
            self.targets[from].push(to);
        }
    }

    /// The pieces that lie wholly in `range`.
    pub(super) fn pieces_in(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let pieces = self.bounds.array_windows().map(|&[start, end]| start..end);
        pieces.filter(move |piece| range.start <= piece.start && piece.end <= range.end)
    }

    fn reached(&self, roots: Vec<usize>, follows: impl Fn(usize, usize) -> bool) -> Vec<bool> {
        let (mut is_reached, mut waiting) = (vec![false; self.targets.len()], roots);
        while let Some(piece) = waiting.pop() {
            if !std::mem::replace(&mut is_reached[piece], true) {
                waiting.extend(self.targets[piece].iter().filter(|&&to| follows(piece, to)));
            }
        }
        is_reached
    }

    /// The code and constants that nothing can reach, if the functions at the addresses `idle` are
    /// never called, nor are those that the statics at these addresses point to.
    pub(super) fn only_for(&self, idle: &[usize]) -> Vec<Range<usize>> {
        let idle = BTreeSet::from_iter(idle.iter().filter_map(|&at| self.piece_at(at)));
        let pieces = 0..self.targets.len();
        // The first piece has the entry point.
        let is_root = |&piece: &usize| piece == 0 || self.bounds[piece] >= self.end_of_constants;
        let known = pieces.clone().filter(|piece| is_root(piece) || idle.contains(piece));
        let is_explained = self.reached(known.collect(), |_, _| true);
        // A piece without any reference to it is there for a reason that is not known here.
        let roots = pieces.clone().filter(|piece| is_root(piece) || !is_explained[*piece]);
        let is_called = |from, to: usize| {
            self.bounds[to] >= self.end_of_code || !(idle.contains(&from) || idle.contains(&to))
        };
        let is_needed = self.reached(roots.collect(), is_called);
        let unneeded = pieces.filter(|&piece| !is_needed[piece]);
        unneeded.map(|piece| self.bounds[piece]..self.bounds[piece + 1]).collect()
    }
}

/// The sections of `linker.ld` that are not loaded are also at address 0.
fn is_loaded(name: &str) -> bool {
    ![".debug", ".defmt", ".firstlight.", ".rela"].iter().any(|start| name.starts_with(start))
}
