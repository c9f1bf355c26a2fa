//! Masking interrupts on this core.

use core::arch::asm;

use aarch64_cpu::asm::wfi;

pub(crate) fn mask_all() {
    // SAFETY: masking breaks no invariant. The asm may touch memory, so no access moves across it.
    unsafe { asm!("msr daifset, #0xf", options(nostack, preserves_flags)) };
}

/// Runs `work` with interrupts and SErrors held off.
pub fn without_interrupts<T>(work: impl FnOnce() -> T) -> T {
    let daif: u64;
    // SAFETY: reads a status register.
    unsafe { asm!("mrs {}, daif", out(reg) daif, options(nomem, nostack, preserves_flags)) };
    mask_all();
    let result = work();
    // SAFETY: puts back the masks that the caller ran with.
    unsafe { asm!("msr daif, {}", "isb", in(reg) daif, options(nostack, preserves_flags)) };
    result
}

/// Stops this core for good.
pub fn park() -> ! {
    mask_all();
    loop {
        wfi();
    }
}
