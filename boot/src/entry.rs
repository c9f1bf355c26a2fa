//! The image's first instructions, up to the call of the program's `main`.
//!
//! Until the MMU is on, all memory is Device memory: no access may be unaligned, and none exclusive.

use core::arch::naked_asm;

use firstlight_protocol::embedded_tree;
use firstlight_protocol::options::built_in;

use crate::config::HAS_LOADER;
use crate::hooks::{FIRSTLIGHT_HOOKS, Handover};
use crate::{exceptions, heap, layout, levels, mmu, this_core, tree};

/// Little-endian, 4 KiB pages, and any 2 MiB-aligned base.
const IMAGE_FLAGS: u64 = 0b1010;
const IMAGE_MAGIC: u32 = u32::from_le_bytes(*b"ARM\x64");

#[unsafe(naked)]
#[unsafe(no_mangle)]
#[unsafe(link_section = ".text.header")]
unsafe extern "C" fn _start(device_tree: usize) -> ! {
    naked_asm!(
        // The header of an arm64 Linux Image.
        "9:",
        ".if {has_loader}",
        "ccmp x18, #0, #0xd, pl", // It does no harm, and begins with a PE file's "MZ".
        "b {enter}",
        ".else",
        "b {enter}",
        "nop",
        ".endif",
        ".quad 0", // text_offset
        ".quad __image_end - 9b",
        ".quad {flags}",
        ".quad 0, 0, 0",
        ".long {magic}",
        ".if {has_loader}",
        ".long firstlight_pe_header - 9b",
        ".else",
        ".long 0",
        ".endif",

        // The slot for built-in options.
        ".org {slot}",
        ".quad {slot_magic}",
        ".space {slot_bytes}",

        // The slot that says where a device tree can be embedded.
        ".org {tree_slot}",
        ".quad {tree_magic}",
        ".quad __image_end - 9b",
        ".quad __sram_end - 9b",

        flags = const IMAGE_FLAGS,
        magic = const IMAGE_MAGIC,
        slot = const built_in::OFFSET,
        slot_magic = const u64::from_le_bytes(built_in::MAGIC),
        slot_bytes = const built_in::BYTES,
        tree_slot = const embedded_tree::OFFSET,
        tree_magic = const if HAS_LOADER { 0 } else { u64::from_le_bytes(embedded_tree::MAGIC) },
        has_loader = const HAS_LOADER as u8,
        enter = sym enter,
    )
}

/// Apart from the header, because UEFI need not load that page whole, and runs no code in it.
#[unsafe(naked)]
unsafe extern "C" fn enter(device_tree: usize) -> ! {
    naked_asm!(
        // x23 says whether the image is still to be relocated, which after UEFI it is not.
        ".if {has_loader}",
        "mov x23, #1",
        "b 6f",
        ".global firstlight_relocated_entry",
        "firstlight_relocated_entry: mov x23, xzr",
        ".endif",
        "6: msr daifset, #0xf",
        "mov x19, x0",
        "mrs x20, CurrentEL",
        "ubfx x20, x20, #2, #2",
        "bl {to_el1}",

        // What is written with the MMU off bypasses the cache, so no line of it may be cached.
        "adrp x21, __image_start",
        "adrp x1, __stack_top",
        "mrs x2, ctr_el0",
        "ubfx x2, x2, #16, #4",
        "mov x3, #4",
        "lsl x2, x3, x2",
        "mov x0, x21",
        "1: dc civac, x0",
        "add x0, x0, x2",
        "cmp x0, x1",
        "b.lo 1b",
        "dsb sy",

        ".if {has_loader}",
        "bl {move_tree}",
        "cbz x23, 3f",
        ".endif",
        "bl {relocate}",

        "3: adrp x0, __bss_start",
        "add x0, x0, :lo12:__bss_start",
        "adrp x1, __bss_end",
        "4: cmp x0, x1",
        "b.hs 5f",
        "stp xzr, xzr, [x0], #16",
        "b 4b",

        "5: adrp x0, __exception_stack_top",
        "msr spsel, #1",
        "mov sp, x0",
        "adrp x0, __stack_top",
        "msr spsel, #0",
        "mov sp, x0",
        "mov x0, x19",
        "mov x1, x20",
        "mov x2, x22",
        "mov x29, xzr",
        "b {start}",
        has_loader = const HAS_LOADER as u8,
        move_tree = sym tree::move_if_overlapping,
        relocate = sym relocate,
        to_el1 = sym levels::to_el1,
        start = sym start,
    )
}

/// Adds the address of the image, which is in x21, to each pointer. In the RELR format, an even word is the
/// offset of one, and an odd word is a bitmap of those among the next 63 words. It changes x0 to x5.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn relocate() {
    naked_asm!(
        "adrp x0, __relocations_start",
        "add x0, x0, :lo12:__relocations_start",
        "adrp x1, __relocations_end",
        "add x1, x1, :lo12:__relocations_end",
        "2: cmp x0, x1",
        "b.hs 3f",
        "ldr x2, [x0], #8",
        "tbnz x2, #0, 20f",
        "add x4, x21, x2", // x4 walks the words, and x5 is where the next bitmap starts.
        "add x5, x4, #8",
        "mov x2, #1",
        "b 21f",
        "20: mov x4, x5",
        "add x5, x5, #(63 * 8)",
        "lsr x2, x2, #1",
        "21: tbz x2, #0, 22f",
        "ldr x3, [x4]",
        "add x3, x3, x21",
        "str x3, [x4]",
        "22: add x4, x4, #8",
        "lsr x2, x2, #1",
        "cbnz x2, 21b",
        "b 2b",
        "3: ret",
    )
}

/// The device tree at `address`, if one is there.
///
/// # Safety
///
/// `address` is 0 or readable, and a tree there is never changed.
unsafe fn device_tree(address: usize) -> Option<&'static [u8]> {
    if address == 0 || !address.is_multiple_of(8) {
        return None;
    }
    let start = core::ptr::with_exposed_provenance::<u8>(address);
    // SAFETY: the caller says that it is readable, and it is aligned.
    let [magic, size] = unsafe { start.cast::<[u32; 2]>().read() }.map(u32::from_be);
    // SAFETY: the tree's header gives its size.
    let bytes = || unsafe { core::slice::from_raw_parts(start, size as usize) };
    (magic == tree::MAGIC && size as usize <= tree::MAX_BYTES).then(bytes)
}

unsafe extern "C" fn start(x0: usize, entry_level: u8, tree_moved_from: usize) -> ! {
    exceptions::install();
    this_core::note_boot_core();
    if HAS_LOADER && tree_moved_from != 0 {
        tree::record_move(tree_moved_from, x0);
        // SAFETY: with the caches off no line is dirty. Instruction fetches may have left stale ones.
        unsafe { crate::cache::invalidate(x0..layout::image().end) };
    }
    // SAFETY: the boot protocol puts the tree's address in x0, and gives us the tree. On first silicon
    // x0 may hold anything, and the image ends with its tree or with `NO_TREE`.
    let device_tree = unsafe { device_tree(if HAS_LOADER { x0 } else { layout::image().end }) };
    let handover = Handover { device_tree: device_tree.unwrap_or_default(), entry_level };
    // SAFETY: nothing has been allocated.
    unsafe { heap::initialise() };
    if let Some(before_mmu) = FIRSTLIGHT_HOOKS.before_mmu {
        before_mmu(handover);
    }
    // SAFETY: the MMU is off, and no test has run.
    unsafe {
        mmu::enable(handover.device_tree);
        heap::initialise_for_tests();
    }
    (FIRSTLIGHT_HOOKS.main)(handover)
}
