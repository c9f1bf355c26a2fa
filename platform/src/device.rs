//! One node of the tree, with the ancestors that give its addresses their meaning.

use alloc::vec::Vec;
use core::ops::Range;

use crate::tree::{Node, NodeId};

/// How deep in the tree a node can be and still be found.
const MAX_DEPTH: usize = 12;

/// A node of the device tree.
#[derive(Clone, Debug)]
pub struct Device<'a> {
    node: Node<'a>,
    root: Node<'a>,
    /// From the root down to the parent. They are IDs, since a search copies this list at each level.
    ancestors: heapless::Vec<NodeId, MAX_DEPTH>,
}

/// An interrupt, as a GIC numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interrupt {
    /// Its INTID: 0 to 15 for SGIs, 16 to 31 for PPIs, and SPIs from 32.
    pub id: u32,
    /// Whether it is triggered by an edge, not a level.
    pub edge: bool,
}

fn cell(node: Node<'_>, name: &str) -> Option<u32> {
    Some(u32::from_be_bytes(node.property(name)?.try_into().ok()?))
}

/// How many bytes an address and a size each take in a property.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Widths {
    pub address: usize,
    pub size: usize,
}

/// The widths on the bus that `node` is.
fn bus_widths(node: Node<'_>) -> Widths {
    let width = |name, default| 4 * cell(node, name).unwrap_or(default) as usize;
    Widths { address: width("#address-cells", 2), size: width("#size-cells", 1) }
}

/// A big-endian number of any length. Of a PCI address this keeps the low 64 bits.
pub(crate) fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

fn entries(table: &[u8], size: usize) -> impl Iterator<Item = &[u8]> {
    table.chunks_exact(size.max(1)).filter(move |_| size != 0)
}

/// An entry of `ranges` or `dma-ranges`: where the same bytes are on a bus and on its parent's.
#[derive(Clone, Copy)]
struct Window {
    child: u64,
    parent: u64,
    length: u64,
}

impl Window {
    fn to_parent(self, address: u64) -> Option<u64> {
        address
            .checked_sub(self.child)
            .filter(|&offset| offset < self.length)?
            .checked_add(self.parent)
    }

    fn to_child(self, address: u64) -> Option<u64> {
        Self { child: self.parent, parent: self.child, ..self }.to_parent(address)
    }
}

/// A node that has children, and its own parent.
#[derive(Clone, Copy)]
struct Bus<'a> {
    node: Node<'a>,
    parent: Node<'a>,
}

impl<'a> Bus<'a> {
    fn windows(self, table: &'a [u8]) -> impl Iterator<Item = Window> {
        let (own, parent) = (bus_widths(self.node), bus_widths(self.parent));
        entries(table, own.address + parent.address + own.size).map(move |entry| {
            let (child, rest) = entry.split_at(own.address);
            let (parent, length) = rest.split_at(parent.address);
            Window { child: number(child), parent: number(parent), length: number(length) }
        })
    }

    /// Takes an address on this bus to its parent's.
    fn translate(self, address: u64) -> Option<u64> {
        match self.node.property("ranges")? {
            [] => Some(address),
            table => self.windows(table).find_map(|window| window.to_parent(address)),
        }
    }

    /// Its `dma-ranges`, unless DMA has the same addresses on both sides of it.
    fn dma_ranges(self) -> Option<&'a [u8]> {
        self.node.property("dma-ranges").filter(|table| !table.is_empty())
    }
}

/// Whether both are the same node of one tree.
impl PartialEq for Device<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.node.id() == other.node.id()
    }
}

impl<'a> Device<'a> {
    pub(crate) fn root(node: Node<'a>) -> Self {
        Self { node, root: node, ancestors: heapless::Vec::new() }
    }

    /// Each bus above it, from the root down.
    fn buses(&self) -> impl DoubleEndedIterator<Item = Bus<'a>> {
        self.ancestors.windows(2).map(|pair| Bus {
            node: self.root.descendant(pair[1]),
            parent: self.root.descendant(pair[0]),
        })
    }

    /// The node's name, with its unit address.
    pub fn name(&self) -> &'a str {
        self.node.name
    }

    /// Whether this is its name, with or without the unit address.
    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.name().strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('@'))
    }

    /// The nodes right below it.
    pub fn children(&self) -> impl Iterator<Item = Self> + use<'a, '_> {
        self.node.children().filter_map(|node| {
            let mut ancestors = self.ancestors.clone();
            ancestors.push(self.node.id()).ok()?;
            Some(Self { node, root: self.root, ancestors })
        })
    }

    /// Calls `found` for this node and each enabled one below it, until it returns true.
    pub(crate) fn search(&self, found: &mut dyn FnMut(&Self) -> bool) -> bool {
        found(self) || self.children().any(|child| child.is_enabled() && child.search(found))
    }

    /// Whether its `status` lets software use it.
    pub fn is_enabled(&self) -> bool {
        matches!(self.string("status"), None | Some("okay" | "ok"))
    }

    /// Whether it lists `compatible`.
    pub fn is_compatible(&self, compatible: &str) -> bool {
        self.strings("compatible").any(|listed| listed == compatible)
    }

    /// A property's bytes.
    pub fn bytes(&self, name: &str) -> Option<&'a [u8]> {
        self.node.property(name)
    }

    /// A property that is one number, of one cell or two.
    pub fn number(&self, name: &str) -> Option<u64> {
        self.bytes(name).filter(|bytes| matches!(bytes.len(), 4 | 8)).map(number)
    }

    /// The 32-bit cells of a property; none if it is missing.
    pub fn cells(&self, name: &str) -> impl Iterator<Item = u32> + use<'a> {
        let (cells, _) = self.bytes(name).unwrap_or_default().as_chunks();
        cells.iter().map(|cell| u32::from_be_bytes(*cell))
    }

    /// The strings of a property; none if it is missing or is not text.
    pub fn strings(&self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let text = self.bytes(name).and_then(|bytes| str::from_utf8(bytes).ok());
        text.unwrap_or_default().split_terminator('\0')
    }

    /// The first string of a property.
    pub fn string(&self, name: &str) -> Option<&'a str> {
        self.strings(name).next()
    }

    /// The entries of `reg`, as the CPU addresses them. `None` for one that the CPU cannot reach.
    pub fn regs(&self) -> impl Iterator<Item = Option<Range<u64>>> + use<'a, '_> {
        self.regs_on_its_bus().map(|range| {
            let mut outwards = self.buses().rev();
            let start = outwards.try_fold(range.start, |at, bus| bus.translate(at))?;
            Some(start..start.checked_add(range.end - range.start)?)
        })
    }

    /// The entries of `reg`, as they are written.
    fn regs_on_its_bus(&self) -> impl Iterator<Item = Range<u64>> + use<'a> {
        let widths = self.ancestors.last().map(|&bus| bus_widths(self.root.descendant(bus)));
        let Widths { address, size } = widths.unwrap_or(Widths { address: 0, size: 0 });
        entries(self.bytes("reg").unwrap_or_default(), address + size).map(move |entry| {
            let start = number(&entry[..address]);
            start..start.saturating_add(number(&entry[address..]))
        })
    }

    /// One entry of `reg`, as the CPU addresses it.
    pub fn reg(&self, index: usize) -> Option<Range<u64>> {
        self.regs().nth(index)?
    }

    /// The address at which this device's DMA reaches a CPU address, by each `dma-ranges` above it.
    pub fn dma_address(&self, cpu: u64) -> Option<u64> {
        self.dma_address_of(cpu..cpu.checked_add(1)?)
    }

    /// The same for the start of a buffer, if the device finds all of it there, in one piece.
    pub fn dma_address_of(&self, buffer: Range<u64>) -> Option<u64> {
        let bytes = buffer.end.checked_sub(buffer.start)?;
        self.buses().try_fold(buffer.start, |start, bus| {
            let Some(table) = bus.dma_ranges() else { return Some(start) };
            // An address on the bus, and how many bytes its entry has from there on.
            let look_up = |at: u64| {
                bus.windows(table).find_map(|window| {
                    Some((window.to_child(at)?, window.length - (at - window.parent)))
                })
            };
            let (first, mut reached) = look_up(start)?;
            while reached < bytes {
                let (next, more) = look_up(start.checked_add(reached)?)?;
                if next != first.checked_add(reached)? {
                    return None;
                }
                reached = reached.saturating_add(more);
            }
            Some(first)
        })
    }

    /// The ranges of CPU addresses that its DMA reaches, each in one piece.
    pub fn dma_reach(&self) -> Vec<Range<u64>> {
        /// More than any real tree has. It bounds the work on a bad one.
        const MOST: usize = 256;
        // Each range comes with the address of its start on the bus that has been reached.
        let mut reach = Vec::from([(0..u64::MAX, 0_u64)]);
        for bus in self.buses() {
            let Some(table) = bus.dma_ranges() else { continue };
            let narrowed = reach.into_iter().flat_map(|(cpu, at)| {
                bus.windows(table).filter_map(move |window| {
                    let start = at.max(window.parent);
                    let end = at
                        .saturating_add(cpu.end - cpu.start)
                        .min(window.parent.saturating_add(window.length));
                    let on_bus = window.to_child(start).filter(|_| start < end)?;
                    Some((cpu.start + (start - at)..cpu.start + (end - at), on_bus))
                })
            });
            reach = narrowed.take(MOST).collect();
        }
        reach.into_iter().map(|(cpu, _)| cpu).collect()
    }

    /// The phandle of the controller that its interrupts go to.
    pub(crate) fn interrupt_parent(&self) -> Option<u32> {
        let above = self.ancestors.iter().rev().map(|&id| self.root.descendant(id));
        [self.node].into_iter().chain(above).find_map(|node| cell(node, "interrupt-parent"))
    }
}
