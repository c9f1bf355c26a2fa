//! Rescues a device tree that the loader put in the image's .bss, stacks or heaps.
//!
//! The tree moves to the very end of the image, which holds the stacks of the last of 63 other cores.
//! `layout` leaves it out of those.

use core::arch::naked_asm;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(crate) const MAGIC: u32 = 0xd00d_feed;
/// The boot protocol allows 2 MiB, but QEMU pads a tree to more.
pub(crate) const MAX_BYTES: usize = 16 << 20;
/// Beyond this there is only padding, which is not moved.
const MOVED_BYTES: usize = 2 << 20;

/// Where the tree was and where it is, or 0 if it has not been moved.
static FROM: AtomicUsize = AtomicUsize::new(0);
static TO: AtomicUsize = AtomicUsize::new(0);

/// Where the loader put the device tree, if that overlapped the image.
pub fn moved_from() -> Option<usize> {
    Some(FROM.load(Relaxed)).filter(|&from| from != 0)
}

pub(crate) fn moved_to() -> Option<usize> {
    moved_from().map(|_| TO.load(Relaxed))
}

pub(crate) fn record_move(from: usize, to: usize) {
    FROM.store(from, Relaxed);
    TO.store(to, Relaxed);
}

/// Moves the tree at x19 if it overlaps the image at x21. Then x19 is its new address and x22 its old
/// one; otherwise x22 is 0. It runs with the MMU off, needs no stack, and also changes x0 to x6.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn move_if_overlapping() {
    naked_asm!(
        "mov x22, xzr",
        // x0 may be no address at all, so it is only read if it is near enough to matter.
        "adrp x1, __image_end",
        "cbz x19, 9f",
        "tst x19, #7",
        "b.ne 9f",
        "cmp x19, x1",
        "b.hs 9f",
        "mov x4, #{max_bytes}",
        "add x0, x19, x4",
        "cmp x0, x21",
        "b.ls 9f",
        "ldr w0, [x19]",
        "ldr w2, ={magic}",
        "cmp w0, w2",
        "b.ne 9f",
        "ldr w2, [x19, #4]",
        "rev w2, w2", // x2 is its size.
        "cmp x2, x4",
        "b.hi 9f",
        "add x0, x19, x2",
        "cmp x0, x21",
        "b.ls 9f",

        "mov x4, #{moved_bytes}",
        "cmp x2, x4",
        "csel x2, x2, x4, lo",
        "sub x3, x1, x2",
        "and x3, x3, #~0xfff", // x3 is its new address.
        "adrp x0, __stack_top",
        "cmp x3, x0",
        "b.ls 9f",

        // The copy bypasses the cache, so no line of it may be cached.
        "mrs x4, ctr_el0",
        "ubfx x4, x4, #16, #4",
        "mov x5, #4",
        "lsl x4, x5, x4",
        "mov x0, x3",
        "1: dc civac, x0",
        "add x0, x0, x4",
        "cmp x0, x1",
        "b.lo 1b",
        "dsb sy",

        // The two places may overlap. x0 is the offset, x5 its step, and x4 the bytes that are left.
        "add x4, x2, #7",
        "and x4, x4, #~7",
        "mov x0, xzr",
        "mov x5, #8",
        "cmp x3, x19",
        "b.lo 2f",
        "sub x0, x4, #8",
        "mov x5, #-8",
        "2: cbz x4, 3f",
        "ldr x6, [x19, x0]",
        "str x6, [x3, x0]",
        "add x0, x0, x5",
        "sub x4, x4, #8",
        "b 2b",
        "3: rev w2, w2",
        "str w2, [x3, #4]",
        "mov x22, x19",
        "mov x19, x3",
        "9: ret",
        ".ltorg",
        magic = const MAGIC.swap_bytes(),
        max_bytes = const MAX_BYTES,
        moved_bytes = const MOVED_BYTES,
    )
}
