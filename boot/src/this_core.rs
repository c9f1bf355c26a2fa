//! The core that the code runs on, and whether it is the one that booted the image.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use aarch64_cpu::registers::{MPIDR_EL1, Readable};

/// The bits of MPIDR_EL1 that tell cores apart.
pub(crate) const AFFINITY: u64 = 0xff_00ff_ffff;

static BOOT_AFFINITY: AtomicU64 = AtomicU64::new(0);

/// This core's affinity, as a device tree gives it.
pub fn affinity() -> u64 {
    MPIDR_EL1.get() & AFFINITY
}

/// Notes that this is the boot core.
pub(crate) fn note_boot_core() {
    BOOT_AFFINITY.store(affinity(), Relaxed);
}

/// Whether this core booted the image. It runs the tests, takes the interrupts and writes the log.
pub fn is_boot_core() -> bool {
    BOOT_AFFINITY.load(Relaxed) == affinity()
}

/// A hint, on which an emulator lets the other cores run.
pub fn give_way() {
    // SAFETY: it does nothing else.
    unsafe { core::arch::asm!("yield", options(nomem, nostack, preserves_flags)) };
}

/// A static that only the boot core can reach.
pub struct BootCore<T>(T);

// SAFETY: `get` gives the value to one core only.
unsafe impl<T> Sync for BootCore<T> {}
// SAFETY: as for `Sync`. It is made on the boot core, and a static is never dropped.
unsafe impl<T> Send for BootCore<T> {}

impl<T> BootCore<T> {
    /// Panics on any other core.
    pub fn new(value: T) -> Self {
        assert!(is_boot_core());
        Self(value)
    }

    /// The value, on the boot core.
    pub fn get(&self) -> Option<&T> {
        is_boot_core().then_some(&self.0)
    }
}
