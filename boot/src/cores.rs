//! The way in for the other cores. They join the boot core's map, each on guarded stacks of its own.

use core::arch::naked_asm;
use core::mem::offset_of;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use aarch64_cpu::registers::{MAIR_EL1, Readable, SCTLR_EL1, TCR_EL1, TTBR0_EL1};

use crate::hooks::FIRSTLIGHT_HOOKS;
use crate::this_core::AFFINITY;
use crate::{cache, exceptions, layout, levels, mmu};

/// An affinity that no core has.
const NOBODY: u64 = !AFFINITY;

/// What the next core needs before its MMU is on. A spin table passes no argument, so it is here.
#[repr(C)]
struct Invitation {
    affinity: AtomicU64,
    number: AtomicUsize,
    stack: AtomicUsize,
    exception_stack: AtomicUsize,
    mair: AtomicU64,
    tcr: AtomicU64,
    ttbr: AtomicU64,
    sctlr: AtomicU64,
}

// SAFETY: every field is an atomic integer, for which 0 is valid.
static INVITATION: Invitation = unsafe { core::mem::zeroed() };

/// Lets the core with this affinity in, as the other core of this `number`, from 0. Returns the
/// address to start it at. Cores that share a spin table all come there at once, and each waits for
/// its own invitation and an event. So invite one at a time.
/// Panics unless there is [room](layout::room_for_cores) for it.
///
/// # Safety
///
/// No core has been given this `number`, which chooses its stacks.
pub unsafe fn invite(affinity: u64, number: usize) -> Result<usize, mmu::Error> {
    let [exception_stack, stack] = layout::core_stacks(number);
    let publish = |affinity| {
        INVITATION.affinity.store(affinity, Relaxed);
        let at = (&raw const INVITATION).addr();
        cache::clean(at..at + size_of::<Invitation>());
    };
    publish(NOBODY);
    INVITATION.number.store(number, Relaxed);
    INVITATION.stack.store(stack.end, Relaxed);
    INVITATION.exception_stack.store(exception_stack.end, Relaxed);
    INVITATION.mair.store(MAIR_EL1.get(), Relaxed);
    INVITATION.tcr.store(TCR_EL1.get(), Relaxed);
    INVITATION.ttbr.store(TTBR0_EL1.get(), Relaxed);
    INVITATION.sctlr.store(SCTLR_EL1.get(), Relaxed);
    mmu::map_stack(exception_stack)?;
    mmu::map_stack(stack)?;
    // A waiting core must not see its name before all the rest has reached memory.
    publish(NOBODY);
    publish(affinity);
    Ok((enter as *const ()).addr())
}

/// It writes nothing until its MMU is on, since the other cores' caches would not see it.
#[unsafe(naked)]
unsafe extern "C" fn enter() -> ! {
    naked_asm!(
        "msr daifset, #0xf",
        "bl {to_el1}",
        "adrp x2, {invitation}",
        "add x2, x2, :lo12:{invitation}",
        "mrs x0, mpidr_el1",
        "ldr x1, ={affinity_mask}",
        "and x0, x0, x1",
        "sevl",
        "0: wfe",
        "ldr x1, [x2, #{affinity}]",
        "cmp x0, x1",
        "b.ne 0b",
        "dsb sy",

        "ldr x0, [x2, #{exception_stack}]",
        "msr spsel, #1",
        "mov sp, x0",
        "ldr x0, [x2, #{stack}]",
        "msr spsel, #0",
        "mov sp, x0",
        "ldr x0, [x2, #{mair}]",
        "msr mair_el1, x0",
        "ldr x0, [x2, #{tcr}]",
        "msr tcr_el1, x0",
        "ldr x0, [x2, #{ttbr}]",
        "msr ttbr0_el1, x0",
        "ldr x1, [x2, #{sctlr}]",
        "ldr x0, [x2, #{number}]",
        "isb",
        "tlbi vmalle1",
        "ic iallu",
        "dsb sy",
        "isb",
        "msr sctlr_el1, x1",
        "isb",
        "mov x29, xzr",
        "b {start}",
        ".ltorg",
        to_el1 = sym levels::to_el1,
        invitation = sym INVITATION,
        start = sym start,
        affinity_mask = const AFFINITY,
        affinity = const offset_of!(Invitation, affinity),
        number = const offset_of!(Invitation, number),
        stack = const offset_of!(Invitation, stack),
        exception_stack = const offset_of!(Invitation, exception_stack),
        mair = const offset_of!(Invitation, mair),
        tcr = const offset_of!(Invitation, tcr),
        ttbr = const offset_of!(Invitation, ttbr),
        sctlr = const offset_of!(Invitation, sctlr),
    )
}

extern "C" fn start(number: usize) -> ! {
    exceptions::install();
    (FIRSTLIGHT_HOOKS.other_core)(number)
}
