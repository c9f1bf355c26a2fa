//! The image as an EFI application: its PE header, the way in, and the way on to the ordinary entry.
//!
//! UEFI calls it with the MMU on, and maps its code for running and all the rest for writing.

use core::arch::{global_asm, naked_asm};
use core::ffi::c_void;

use firstlight_protocol::options::built_in;

use crate::hooks::FIRSTLIGHT_HOOKS;
use crate::{cache, entry, heap, layout};

const AARCH64: u16 = 0xaa64;
/// It can run, and has no line numbers or debugging information.
const CHARACTERISTICS: u16 = 0x206;
const PE32_PLUS: u16 = 0x20b;
const EFI_APPLICATION: u16 = 10;
const NX_COMPATIBLE: u16 = 0x100;
const CODE: u32 = 0x6000_0020;
const WRITABLE_DATA: u32 = 0xc000_0040;

/// Where linker.ld puts the header.
const HEADER_OFFSET: usize = 0x800;

// Position-independent code can have a symbol's offset in the image only as a distance from here.
global_asm!(
    ".section .text.pe_header, \"ax\"",
    ".balign 8",
    ".global firstlight_pe_header",
    "firstlight_pe_header:",
    ".set .Limage, . - {offset}",
    ".ascii \"PE\\0\\0\"",
    ".short {machine}, 2",
    ".long 0, 0, 0",
    ".short 1f - 0f, {characteristics}",

    "0: .short {pe32_plus}, 0",
    ".long __rodata_start - .Limage - {page}, __pe_data_size - .Limage, 0",
    ".long firstlight_efi_entry - .Limage, {page}",
    ".quad 0", // It relocates itself, so it has no base and no table for the loader.
    ".long {page}, {file_alignment}",
    // The version of the image is 1.0, by which GRUB knows that it takes an initrd by LoadFile2.
    ".short 0, 0, 1, 0, 0, 0",
    ".long 0, __image_end - .Limage, {page}, 0",
    ".short {subsystem}, {nx}",
    ".quad 0, 0, 0, 0",
    ".long 0, 6",
    ".quad 0, 0, 0, 0, 0, 0", // Signing tools need the fifth of these tables.

    "1: .ascii \".text\\0\\0\\0\"",
    ".long __rodata_start - .Limage - {page}, {page}",
    ".long __rodata_start - .Limage - {page}, {page}, 0, 0, 0, {code}",
    ".ascii \".data\\0\\0\\0\"",
    ".long __pe_data_memory - .Limage, __rodata_start - .Limage",
    ".long __pe_data_size - .Limage, __rodata_start - .Limage, 0, 0, 0, {data}",
    offset = const HEADER_OFFSET,
    machine = const AARCH64,
    characteristics = const CHARACTERISTICS,
    pe32_plus = const PE32_PLUS,
    page = const layout::PAGE,
    file_alignment = const 512,
    subsystem = const EFI_APPLICATION,
    nx = const NX_COMPATIBLE,
    code = const CODE,
    data = const WRITABLE_DATA,
);

// U-Boot's `bootefi` loads only the start of the headers' page, so the built-in options have a copy.
global_asm!(
    ".section .text.options_copy, \"ax\"",
    ".quad {magic}",
    ".space {bytes}",
    magic = const u64::from_le_bytes(built_in::MAGIC),
    bytes = const built_in::BYTES,
);

/// The loader has cleared the variables. This returns only if the image cannot start.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn firstlight_efi_entry(
    image: *mut c_void,
    system_table: *const c_void,
) -> usize {
    naked_asm!(
        "stp x0, x1, [sp, #-32]!",
        "stp x21, x30, [sp, #16]",
        "adrp x21, __image_start",
        "bl {relocate}",
        "ldp x21, x30, [sp, #16]",
        "ldp x0, x1, [sp], #32",
        "b {start}",
        relocate = sym entry::relocate,
        start = sym start,
    )
}

unsafe extern "C" fn start(image: *mut c_void, system_table: *const c_void) -> usize {
    // SAFETY: nothing has been allocated. The ordinary entry sets both heaps up anew.
    unsafe {
        heap::initialise();
        heap::initialise_for_tests();
    }
    // SAFETY: these are UEFI's own arguments.
    heap::for_tests(|| unsafe { (FIRSTLIGHT_HOOKS.efi_main)(image, system_table) })
}

/// Turns the MMU off, and enters the image as any other loader would.
///
/// # Safety
///
/// The boot services have ended, and `device_tree` is outside the image and is never changed.
pub unsafe fn enter(device_tree: &[u8]) -> ! {
    let tree = device_tree.as_ptr_range();
    // The tree is read before the MMU is on again. The entry code writes the image around the cache.
    cache::clean_and_invalidate(tree.start.addr()..tree.end.addr());
    cache::clean_and_invalidate(layout::image());
    // SAFETY: UEFI maps memory at its physical addresses, and nothing uses its stack any more.
    unsafe { without_mmu(tree.start.expose_provenance()) }
}

#[unsafe(naked)]
unsafe extern "C" fn without_mmu(device_tree: usize) -> ! {
    naked_asm!(
        "msr daifset, #0xf",
        "mov x2, #{mmu_and_cache}",
        "mrs x1, CurrentEL",
        "cmp x1, #(2 << 2)",
        "b.eq 0f",
        "mrs x1, sctlr_el1",
        "bic x1, x1, x2",
        "msr sctlr_el1, x1",
        "b 1f",
        "0: mrs x1, sctlr_el2",
        "bic x1, x1, x2",
        "msr sctlr_el2, x1",
        "1: isb",
        "ic iallu",
        "dsb sy",
        "isb",
        "b firstlight_relocated_entry",
        mmu_and_cache = const 0b101,
    )
}
