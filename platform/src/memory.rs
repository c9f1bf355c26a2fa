//! Which memory a board has, and which of it is free to overwrite. Nothing is free that Linux's
//! early boot would leave alone: `docs/boards.md` lists the rules.

mod command_line;
mod free_list;
mod reserved;

use alloc::vec::Vec;
use core::ops::Range;

use crate::device::{Widths, number};
use crate::ranges::{PAGE, union, whole_pages, without};
use crate::{Board, Device, Start};

const EVERYTHING: Range<u64> = 0..u64::MAX;
const USABLE: &str = "linux,usable-memory";
const USABLE_RANGE: &str = "linux,usable-memory-range";

/// Memory that is reserved, and must not be overwritten.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim<'a> {
    /// Its addresses.
    pub range: Range<u64>,
    /// Whose it is.
    pub owner: &'a str,
    /// The tree's entry for it cannot be read, so `range` is all that it might cover.
    pub unreadable: bool,
}

impl<'a> Claim<'a> {
    /// A claim whose place is known.
    pub fn new(range: Range<u64>, owner: &'a str) -> Self {
        Self { range, owner, unreadable: false }
    }

    fn unreadable(range: Range<u64>, owner: &'a str) -> Self {
        Self { range, owner, unreadable: true }
    }
}

/// The whole pages of `banks` that none of the `claims` touches. The banks are lowest first.
pub fn free_pages(banks: &[Range<u64>], claims: &[Claim<'_>]) -> Vec<Range<u64>> {
    let mut free = without(banks, &union(&mut claims.iter().map(|claim| claim.range.clone())));
    free.retain_mut(|range| {
        *range = whole_pages(range);
        !range.is_empty()
    });
    free
}

/// The two entries of `linux,usable-memory-range`.
struct UsableRanges {
    /// No memory outside this is usable.
    cap: Range<u64>,
    /// This is usable in any case.
    added: Range<u64>,
}

impl Widths {
    /// The widths that a node gives its children, with the `default` for any that it leaves out.
    fn of(node: &Device<'_>, default: Self) -> Self {
        let width = |name, default| node.cells(name).next().map_or(default, |it| 4 * it as usize);
        Self {
            address: width("#address-cells", default.address),
            size: width("#size-cells", default.size),
        }
    }

    /// Whether a property is made of whole pairs of an address and a size.
    fn fit(self, table: &[u8]) -> bool {
        self.address != 0 && self.size != 0 && table.len().is_multiple_of(self.address + self.size)
    }

    /// The whole pairs in a property.
    fn ranges(self, table: &[u8]) -> impl Iterator<Item = Range<u64>> + Clone {
        table.chunks_exact((self.address + self.size).max(1)).map(move |entry| {
            let (address, size) = entry.split_at(self.address);
            number(address)..number(address).saturating_add(number(size))
        })
    }
}

impl<'a> Board<'a> {
    /// Where the root does not say, Linux takes one cell each, although the specification takes two
    /// for an address.
    pub(crate) fn widths(&self) -> Widths {
        Widths::of(&self.root(), Widths { address: 4, size: 4 })
    }

    fn chosen(&self, property: &str) -> Option<&'a [u8]> {
        self.at("/chosen")?.bytes(property)
    }

    /// The banks of the memory nodes. Each node is read by the first of these properties that it has.
    fn banks(&self, [first, second]: [&str; 2]) -> Vec<Range<u64>> {
        let (root, widths) = (self.root(), self.widths());
        let is_memory =
            |node: &Device<'_>| node.string("device_type") == Some("memory") && node.is_enabled();
        let tables = root.children().filter(is_memory);
        let tables = tables.filter_map(|node| node.bytes(first).or_else(|| node.bytes(second)));
        union(&mut tables.flat_map(|table| widths.ranges(table)).map(|bank| whole_pages(&bank)))
    }

    fn usable_ranges(&self) -> UsableRanges {
        let mut ranges = self.widths().ranges(self.chosen(USABLE_RANGE).unwrap_or_default());
        let cap = ranges.next().filter(|cap| !cap.is_empty());
        UsableRanges { cap: cap.unwrap_or(EVERYTHING), added: ranges.next().unwrap_or_default() }
    }

    /// The memory that Linux is offered, before any cap.
    fn usable_banks(&self, added: Range<u64>) -> Vec<Range<u64>> {
        union(&mut self.banks([USABLE, "reg"]).into_iter().chain([added]))
    }

    /// The `usable` banks, and any other memory that the nodes' `reg` gives.
    fn all_banks(&self, usable: &[Range<u64>]) -> Vec<Range<u64>> {
        union(&mut self.banks(["reg", USABLE]).iter().chain(usable).cloned())
    }

    /// The memory that the board has, usable or not, lowest first. Banks that meet become one.
    pub fn memory(&self) -> Vec<Range<u64>> {
        self.all_banks(&self.usable_banks(self.usable_ranges().added))
    }

    /// Where the loader put the initrd.
    pub fn initrd(&self) -> Option<Range<u64>> {
        let chosen = self.at("/chosen")?;
        Some(chosen.number("linux,initrd-start")?..chosen.number("linux,initrd-end")?)
    }

    /// The entries of `/memreserve/` alone.
    pub fn memory_reservation_block(&self) -> impl Iterator<Item = Claim<'a>> + use<'a> {
        self.tree.reservations().map(|range| Claim::new(range, "/memreserve/"))
    }

    /// The memory that the tree, or Linux's command line in it, keeps from us.
    pub fn claims(&self) -> Vec<Claim<'a>> {
        let UsableRanges { cap, added } = self.usable_ranges();
        let usable = self.usable_banks(added.clone());
        let (mut claims, memory, widths) = (Vec::new(), self.all_banks(&usable), self.widths());
        let mut claim = |ranges: &[Range<u64>], owner| {
            claims.extend(ranges.iter().map(|range| Claim::new(range.clone(), owner)))
        };
        claim(&without(&memory, &usable), "outside linux,usable-memory");
        let beyond = without(&[EVERYTHING], &union(&mut [cap, added].into_iter()));
        claim(&beyond, "outside linux,usable-memory-range");
        let usable = without(&usable, &beyond);
        claim(&command_line::above_limit(self.bootargs(), &usable), "above mem= in bootargs");
        claim(command_line::elfcorehdr(self.bootargs()).as_slice(), "elfcorehdr= in bootargs");
        for initrd in [self.initrd(), command_line::initrd(self.bootargs())] {
            claim(initrd.as_slice(), "the initrd");
        }
        for core in self.cores() {
            if let Some(Start::SpinTable(at)) = core.start {
                // The whole page, which usually holds the code that polls it too.
                let page = at / PAGE * PAGE..(at | (PAGE - 1)).saturating_add(1);
                claim(&[page], "the spin table");
            }
        }
        for name in ["linux,elfcorehdr", "linux,ima-kexec-buffer"] {
            let ranges = widths.ranges(self.chosen(name).unwrap_or_default());
            ranges.for_each(|range| claim(&[range], name));
        }
        claims.extend(self.memory_reservation_block());
        for name in [USABLE_RANGE, "linux,elfcorehdr", "linux,ima-kexec-buffer"] {
            if self.chosen(name).is_some_and(|table| !widths.fit(table)) {
                claims.push(Claim::unreadable(EVERYTHING, name));
            }
        }
        // Linux then reads UEFI's memory map in place of the memory nodes, and we cannot.
        if self.chosen("linux,uefi-mmap-start").is_some() {
            claims.push(Claim::unreadable(EVERYTHING, "UEFI's memory map"));
        }
        reserved::claim(self, &memory, &mut claims);
        claims
    }
}
