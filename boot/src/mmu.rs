//! An identity map in which nothing is mapped until someone asks for it, so that a stray access
//! faults, and the core cannot speculate into a block that is still off.

pub mod fence;

use core::arch::asm;
use core::ops::Range;
use core::ptr::{self, NonNull};

use aarch64_cpu::registers::{
    ID_AA64MMFR0_EL1, MAIR_EL1, ReadWriteable, Readable, SCTLR_EL1, TCR_EL1, TTBR0_EL1, Writeable,
};
use aarch64_paging::descriptor::{El1Attributes as Attributes, PhysicalAddress};
use aarch64_paging::paging::{Constraints, El1And0, MemoryRegion, PageTable, Translation, VaRange};
use aarch64_paging::{MapError, Mapping};
use spin::mutex::SpinMutex;

use crate::config::MAPS_ON_DEMAND;
use crate::layout::{self, PAGE};
use crate::masks::without_interrupts;

/// The level of the root table, and the bits of an address that it translates.
const ROOT_LEVEL: usize = if MAPS_ON_DEMAND { 0 } else { 1 };
const ADDRESS_BITS: usize = 48 - 9 * ROOT_LEVEL;

/// Attribute 0 is Device-nGnRE; attribute 1 is Normal, write-back.
const MAIR: u64 = 0xff_04;
const DATA: Attributes =
    Attributes::VALID.union(Attributes::ACCESSED).union(Attributes::UXN).union(Attributes::PXN);
const CACHED: Attributes =
    DATA.union(Attributes::ATTRIBUTE_INDEX_1).union(Attributes::INNER_SHAREABLE);
const CONSTANT: Attributes = CACHED.union(Attributes::READ_ONLY);
/// EL0 may run it too, for the PMU's tests, and can read none of it.
const CODE: Attributes = CONSTANT.difference(Attributes::PXN).difference(Attributes::UXN);

/// How a range is accessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Each access goes out on the bus as it is written, in order.
    Device,
    /// Ordinary memory, through the caches.
    Cached,
    /// The same, for reading only.
    Constant,
}

/// A range that could not be mapped.
#[derive(thiserror::Error)]
pub enum Error {
    /// The page tables refused it.
    #[error(transparent)]
    Tables(#[from] MapError),
    /// It would change how the image itself is mapped.
    #[error("{:#x}-{:#x} overlaps the image", .0.start, .0.end)]
    Image(Range<usize>),
    /// Part of it lies past the bits that are translated.
    #[error("{:#x}-{:#x} is beyond the {ADDRESS_BITS} bits of an address", .0.start, .0.end)]
    Beyond(Range<usize>),
    /// An abort left the page tables half changed.
    #[error("an earlier abort interrupted a change of the page tables")]
    Interrupted,
}
crate::debug_as_display!(Error);

/// Hands out the pages that the linker script keeps for tables.
struct Tables {
    unused: Range<usize>,
    returned: heapless::Vec<usize, 128>,
}

impl Translation<Attributes> for Tables {
    fn allocate_table(&mut self) -> (NonNull<PageTable<Attributes>>, PhysicalAddress) {
        let page =
            self.returned.pop().or_else(|| self.unused.nth(PAGE - 1).map(|last| last + 1 - PAGE));
        let address =
            PhysicalAddress(page.expect("out of page tables: raise FIRSTLIGHT_PAGE_TABLES"));
        let table = self.physical_to_virtual(address);
        // SAFETY: the page is aligned, and was not in use.
        unsafe { table.write(PageTable::EMPTY) };
        (table, address)
    }

    unsafe fn deallocate_table(&mut self, table: NonNull<PageTable<Attributes>>) {
        // With more than that to spare, one more is not missed.
        let _ = self.returned.push(table.as_ptr().expose_provenance());
    }

    fn physical_to_virtual(&self, address: PhysicalAddress) -> NonNull<PageTable<Attributes>> {
        NonNull::new(ptr::with_exposed_provenance_mut(address.0)).expect("tables follow the code")
    }
}

struct Map(Mapping<Tables, El1And0>);

// SAFETY: the map owns its tables, which every core can reach at the same addresses.
unsafe impl Send for Map {}

impl Map {
    fn set(&mut self, range: Range<usize>, attributes: Attributes) -> Result<(), MapError> {
        self.set_at(range.clone(), range.start, attributes)
    }

    fn set_at(
        &mut self,
        range: Range<usize>,
        physical: usize,
        attributes: Attributes,
    ) -> Result<(), MapError> {
        let (pages, first) = (MemoryRegion::new(range.start, range.end), physical / PAGE * PAGE);
        self.0.map_range(&pages, PhysicalAddress(first), attributes, Constraints::empty())
    }
}

static MAP: SpinMutex<Option<Map>> = SpinMutex::new(None);

/// Maps the image and the device tree, and turns on the MMU and the caches.
///
/// # Safety
///
/// The MMU is off.
pub(crate) unsafe fn enable(device_tree: &[u8]) {
    let mut tables = Tables { unused: layout::page_tables(), returned: heapless::Vec::new() };
    if !MAPS_ON_DEMAND {
        // Tables that never change need not be mapped, so the stacks' guard pages can be two of them.
        tables.returned.extend(layout::guards().map(|guard| guard.start));
    }
    let mut map =
        Map(Mapping::with_asid_and_va_range(tables, 0, ROOT_LEVEL, El1And0, VaRange::Lower));
    let tree = device_tree.as_ptr_range();
    let [below, above] = match MAPS_ON_DEMAND {
        true => [0..0, 0..0],
        false => [0..layout::image().start, layout::image().end..1 << ADDRESS_BITS],
    };
    for (range, attributes) in [
        (below, DATA),
        (above, DATA),
        (tree.start.addr()..tree.end.addr(), CONSTANT),
        (layout::rodata(), CONSTANT),
        // On first silicon, its last page has constants too.
        (layout::text(), CODE),
        (layout::data(), CACHED),
        (layout::exception_stack(), CACHED),
        (layout::stack_guard().end..layout::test_heap().end, CACHED),
    ] {
        if !range.is_empty() {
            assert!(map.set(range, attributes).is_ok(), "the image lies in the address space");
        }
    }
    MAIR_EL1.set(MAIR);
    TTBR0_EL1.set(map.0.root_address().0 as u64);
    TCR_EL1.write(
        TCR_EL1::T0SZ.val(64 - ADDRESS_BITS as u64)
            + TCR_EL1::TG0::KiB_4
            + TCR_EL1::SH0::Inner
            + TCR_EL1::ORGN0::WriteBack_ReadAlloc_WriteAlloc_Cacheable
            + TCR_EL1::IRGN0::WriteBack_ReadAlloc_WriteAlloc_Cacheable
            + TCR_EL1::EPD1::DisableTTBR1Walks
            + TCR_EL1::TG1::KiB_4
            + TCR_EL1::T1SZ.val(16)
            + TCR_EL1::IPS.val(ID_AA64MMFR0_EL1.read(ID_AA64MMFR0_EL1::PARange).min(0b101)),
    );
    // SAFETY: with the caches off no line is dirty. Instruction fetches may have left stale ones.
    unsafe { crate::cache::invalidate(layout::rodata().start..layout::test_heap().start) };
    // SAFETY: drops only what the loader left in the TLB and the instruction cache.
    unsafe { asm!("tlbi vmalle1", "ic iallu", "dsb sy", "isb", options(nostack, preserves_flags)) };
    SCTLR_EL1.modify(
        SCTLR_EL1::M::Enable
            + SCTLR_EL1::C::Cacheable
            + SCTLR_EL1::I::Cacheable
            + SCTLR_EL1::A::Disable,
    );
    // SAFETY: a barrier, which also keeps the compiler from moving the lock below ahead of it.
    unsafe { asm!("isb", options(nostack, preserves_flags)) };
    if MAPS_ON_DEMAND {
        map.0.mark_active();
        *MAP.lock() = Some(map);
    } else {
        core::mem::forget(map);
    }
}

fn change(range: Range<usize>, attributes: Attributes) -> Result<(), Error> {
    if range.end > 1 << ADDRESS_BITS {
        return Err(Error::Beyond(range));
    } else if range.start < layout::image().end && layout::image().start < range.end {
        return Err(Error::Image(range));
    } else if !MAPS_ON_DEMAND {
        return Ok(());
    }
    set(range, attributes)
}

fn set(range: Range<usize>, attributes: Attributes) -> Result<(), Error> {
    set_at(range.clone(), range.start, attributes)
}

/// Maps `range` to the pages from that of `physical` on.
fn set_at(range: Range<usize>, physical: usize, attributes: Attributes) -> Result<(), Error> {
    without_interrupts(|| {
        let mut map = MAP.try_lock().ok_or(Error::Interrupted)?;
        let map = map.as_mut().expect("main runs after `enable`");
        map.set_at(range, physical, attributes)?;
        if attributes.is_empty() {
            map.0.compact_subtables();
            // SAFETY: drops only cached translations, among them those through the freed tables.
            unsafe {
                asm!(
                    "dsb ishst",
                    "tlbi vmalle1is",
                    "dsb ish",
                    "isb",
                    options(nostack, preserves_flags)
                )
            };
        }
        Ok(())
    })
}

/// Maps the pages of `range` at their physical addresses. Pages that are mapped as another kind
/// have to be unmapped first.
pub fn map(range: Range<usize>, kind: Kind) -> Result<(), Error> {
    change(
        range,
        match kind {
            Kind::Device => DATA,
            Kind::Cached => CACHED,
            Kind::Constant => CONSTANT,
        },
    )
}

/// Unmaps a range that was mapped whole. A later access there faults.
///
/// # Safety
///
/// Nothing refers to these pages any more, and no cache holds a dirty line of them.
pub unsafe fn unmap(range: Range<usize>) -> Result<(), Error> {
    change(range, Attributes::empty())
}

pub(crate) fn map_stack(stack: Range<usize>) -> Result<(), Error> {
    set(stack, CACHED)
}

/// How an address is mapped now, by the core's own translation: `Device`, or else `Cached`.
pub fn kind_at(address: usize) -> Option<Kind> {
    let result: u64;
    // SAFETY: it only translates. Nothing else uses PAR_EL1.
    unsafe {
        asm!("at s1e1r, {}", "isb", "mrs {}, par_el1", in(reg) address, lateout(reg) result, options(nostack, preserves_flags))
    };
    let (failed, is_device) = (result & 1 != 0, result >> 60 == 0);
    (!failed).then_some(if is_device { Kind::Device } else { Kind::Cached })
}
