//! Makes the device tree for a boot from UEFI, so that nothing after it has to know how the image started.
//!
//! The hardware comes from the firmware's own tree, or else from ACPI. The memory always comes from
//! UEFI's map.

mod acpi;
mod writer;

use alloc::format;
use alloc::vec::Vec;
use core::ops::Range;

pub use acpi::{BadAcpi, Tables};

use self::writer::Writer;
use crate::device::Widths;
use crate::tree::Node;
use crate::{Board, union};

// UEFI's types of memory.
const LOADER_AND_BOOT_SERVICES: Range<u32> = 1..5;
const RUNTIME_SERVICES: Range<u32> = 5..7;
const CONVENTIONAL: u32 = 7;
/// Memory in which UEFI has found errors.
const UNUSABLE: u32 = 8;
const ACPI: Range<u32> = 9..11;
/// Two kinds of I/O, Itanium's firmware, and persistent memory, none of which is DRAM to count.
const NOT_DRAM: Range<u32> = 11..15;

// Its attributes.
const WRITE_BACK: u64 = 1 << 3;
const SPECIFIC_PURPOSE: u64 = 1 << 18;
const RUNTIME: u64 = 1 << 63;

/// The name of the reservations for [`UNUSABLE`] memory.
const FAULTY: &str = "uefi-unusable";

/// An entry of UEFI's memory map.
#[derive(Clone, Debug)]
pub struct Region {
    /// Its physical addresses.
    pub range: Range<u64>,
    /// Its `EFI_MEMORY_TYPE`.
    pub kind: u32,
    /// Its `EFI_MEMORY_*` bits.
    pub attributes: u64,
}

impl Region {
    fn is_dram(&self) -> bool {
        self.attributes & WRITE_BACK != 0 && !NOT_DRAM.contains(&self.kind)
    }

    /// Whose it is, unless it is free once the boot services have ended.
    fn owner(&self) -> Option<&'static str> {
        let is_free = self.kind == CONVENTIONAL || LOADER_AND_BOOT_SERVICES.contains(&self.kind);
        if self.kind == UNUSABLE {
            Some(FAULTY)
        } else if RUNTIME_SERVICES.contains(&self.kind) || self.attributes & RUNTIME != 0 {
            Some("uefi-runtime")
        } else if ACPI.contains(&self.kind) {
            Some("uefi-acpi")
        } else {
            (!is_free || self.attributes & SPECIFIC_PURPOSE != 0).then_some("uefi-reserved")
        }
    }
}

/// What UEFI hands over, besides the hardware.
#[derive(Clone, Default)]
pub struct Handover<'a> {
    /// The memory map.
    pub memory: &'a [Region],
    /// If it is empty, the tree's `bootargs` stay.
    pub command_line: &'a str,
    /// Without one, the tree's initrd stays.
    pub initrd: Option<Range<u64>>,
}

impl Board<'_> {
    /// Whether it describes hardware. On a board with ACPI, GRUB makes a tree with only `/chosen`.
    pub fn has_hardware(&self) -> bool {
        self.at("/cpus").is_some()
    }

    /// The memory in which UEFI has found errors.
    pub fn faulty_memory(&self) -> Vec<Range<u64>> {
        let claims = self.claims().into_iter().filter(|claim| claim.owner.starts_with(FAULTY));
        claims.map(|claim| claim.range).collect()
    }

    /// The bytes of its nodes and their names, without any padding.
    pub fn used_bytes(&self) -> usize {
        self.tree.root.bytes_to_end()
    }

    /// This tree, with the `handover` in place of its memory nodes and of what `/chosen` says of that.
    pub fn with_uefi(&self, handover: &Handover<'_>) -> Vec<u8> {
        let (root, mut tree) = (self.tree.root, Writer::new(self.tree.reservations()));
        tree.node("", |tree| {
            root.properties().for_each(|(name, value)| tree.bytes(name, value));
            let is_memory = |node: &Node<'_>| node.property("device_type") == Some(b"memory\0");
            let others = root.children().filter(|node| node.name != "chosen" && !is_memory(node));
            others.for_each(|node| tree.copy(node));
            tree.node("chosen", |tree| self.write_chosen(tree, handover));
            write_memory(tree, handover.memory, self.widths());
        });
        tree.finish()
    }

    fn write_chosen(&self, tree: &mut Writer, handover: &Handover<'_>) {
        if !handover.command_line.is_empty() {
            tree.text("bootargs", handover.command_line);
        }
        if let Some(initrd) = &handover.initrd {
            tree.numbers("linux,initrd-start", &[initrd.start]);
            tree.numbers("linux,initrd-end", &[initrd.end]);
        }
        let is_replaced = |name: &str| {
            name.starts_with("linux,uefi-")
                || name == "bootargs" && !handover.command_line.is_empty()
                || name.starts_with("linux,initrd-") && handover.initrd.is_some()
        };
        for chosen in self.tree.root.children().filter(|node| node.name == "chosen").take(1) {
            let kept = chosen.properties().filter(|(name, _)| !is_replaced(name));
            kept.for_each(|(name, value)| tree.bytes(name, value));
            chosen.children().for_each(|node| tree.copy(node));
        }
    }
}

/// A `reg` in the root's cells. What a single cell cannot address is left out.
fn reg(ranges: &[Range<u64>], widths: Widths) -> Vec<u8> {
    let longest = if widths.size < 8 { 1 << 31 } else { u64::MAX };
    let end = if widths.address < 8 { 1 << 32 } else { u64::MAX };
    let mut bytes = Vec::new();
    for range in ranges {
        let (mut start, end) = (range.start, range.end.min(end));
        while start < end {
            let size = longest.min(end - start);
            for (number, width) in [(start, widths.address), (size, widths.size)] {
                bytes.extend(&u128::from(number).to_be_bytes()[16 - width.min(16)..]);
            }
            start += size;
        }
    }
    bytes
}

fn write_memory(tree: &mut Writer, map: &[Region], widths: Widths) {
    let ranges_of = |wanted: &dyn Fn(&Region) -> bool| {
        union(&mut map.iter().filter(|it| wanted(it)).map(|it| it.range.clone()))
    };
    tree.node("memory", |tree| {
        tree.text("device_type", "memory");
        tree.bytes("reg", &reg(&ranges_of(&Region::is_dram), widths));
    });
    // The firmware's tree may have a node of this name already.
    tree.node("reserved-memory@uefi", |tree| {
        for owner in ["uefi-runtime", "uefi-acpi", "uefi-reserved", FAULTY] {
            for range in ranges_of(&|it| it.is_dram() && it.owner() == Some(owner)) {
                let name = format!("{owner}@{:x}", range.start);
                tree.node(&name, |tree| tree.bytes("reg", &reg(&[range], widths)));
            }
        }
    });
}
