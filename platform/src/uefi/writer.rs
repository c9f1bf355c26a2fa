//! Writes a flattened device tree. It checks no name, since it has to copy whatever a board's tree has.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use crate::tree::{FDT_BEGIN_NODE, FDT_END_NODE, FDT_PROP, MAGIC, Node, VERSION};

const FDT_END: usize = 9;
const HEADER_BYTES: usize = 40;
/// Nodes below this depth are not copied. Nothing could find them anyway.
const MAX_DEPTH: usize = 16;

pub(super) struct Writer {
    reservations: Vec<u8>,
    structure: Vec<u8>,
    strings: Vec<u8>,
    /// Where each name is among the strings.
    names: BTreeMap<String, usize>,
    depth: usize,
}

fn word(value: usize) -> [u8; 4] {
    u32::try_from(value).unwrap_or(u32::MAX).to_be_bytes()
}

impl Writer {
    pub(super) fn new(reservations: impl Iterator<Item = Range<u64>>) -> Self {
        let numbers = reservations.flat_map(|it| [it.start, it.end - it.start]).chain([0, 0]);
        let reservations = numbers.flat_map(u64::to_be_bytes).collect();
        Self {
            reservations,
            structure: Vec::new(),
            strings: Vec::new(),
            names: BTreeMap::new(),
            depth: 0,
        }
    }

    fn pad(&mut self) {
        self.structure.resize(self.structure.len().next_multiple_of(4), 0);
    }

    /// Writes a node. `body` has to write its properties before its children.
    pub(super) fn node(&mut self, name: &str, body: impl FnOnce(&mut Self)) {
        self.structure.extend(word(FDT_BEGIN_NODE).into_iter().chain(name.bytes()).chain([0]));
        self.pad();
        self.depth += 1;
        body(self);
        self.depth -= 1;
        self.structure.extend(word(FDT_END_NODE));
    }

    pub(super) fn copy(&mut self, node: Node<'_>) {
        self.node(node.name, |tree| {
            node.properties().for_each(|(name, value)| tree.bytes(name, value));
            if tree.depth < MAX_DEPTH {
                node.children().for_each(|child| tree.copy(child));
            }
        });
    }

    pub(super) fn bytes(&mut self, name: &str, value: &[u8]) {
        let offset = *self.names.entry(name.into()).or_insert(self.strings.len());
        if offset == self.strings.len() {
            self.strings.extend(name.bytes().chain([0]));
        }
        self.structure.extend([FDT_PROP, value.len(), offset].map(word).as_flattened());
        self.structure.extend(value);
        self.pad();
    }

    pub(super) fn text(&mut self, name: &str, text: &str) {
        self.bytes(name, &[text.as_bytes(), &[0]].concat());
    }

    pub(super) fn cells(&mut self, name: &str, cells: &[u32]) {
        self.bytes(name, &Vec::from_iter(cells.iter().flat_map(|cell| cell.to_be_bytes())));
    }

    /// Each takes two cells.
    pub(super) fn numbers(&mut self, name: &str, numbers: &[u64]) {
        self.bytes(name, &Vec::from_iter(numbers.iter().flat_map(|number| number.to_be_bytes())));
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.structure.extend(word(FDT_END));
        let structure = HEADER_BYTES + self.reservations.len();
        let strings = structure + self.structure.len();
        let (total, version) = (strings + self.strings.len(), VERSION as usize);
        let places = [MAGIC as usize, total, structure, strings, HEADER_BYTES];
        let rest = [version, version - 1, 0, self.strings.len(), self.structure.len()];
        let header = [places.map(word), rest.map(word)];
        [header.as_flattened().as_flattened(), &self.reservations, &self.structure, &self.strings]
            .concat()
    }
}
