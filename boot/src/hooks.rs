//! The calls from this crate up into the firmware, and their arguments.

use crate::abort::Abort;

/// What the loader handed over.
#[derive(Clone, Copy, Debug)]
pub struct Handover {
    /// The flattened device tree, mapped read-only. Only its header has been checked. Empty if
    /// x0 did not point to one, or if a first-silicon image has none.
    pub device_tree: &'static [u8],
    /// The exception level that the image was entered at. From EL3 it runs in the Secure state.
    pub entry_level: u8,
}

/// Where an interrupt came.
#[derive(Clone, Copy, Debug)]
pub struct Interrupted {
    /// The next instruction.
    pub pc: usize,
    /// The link register, x30.
    pub lr: usize,
    /// The frame pointer, x29.
    pub fp: usize,
}

/// The program on top of this crate. Export one with [`hooks!`](crate::hooks!).
pub struct Hooks {
    /// Runs ahead of all the others if UEFI starts the image, with its handle and its system table. It
    /// may allocate. It ends in `efi::enter`, or returns a status.
    #[cfg(not(feature = "first-silicon"))]
    pub efi_main: unsafe fn(*mut core::ffi::c_void, *const core::ffi::c_void) -> usize,
    /// Runs first, with the MMU still off. It may allocate and map, but must run no exclusive
    /// instruction: no lock, and no atomic operation but a load or a store.
    pub before_mmu: Option<fn(Handover)>,
    /// Runs with the MMU and caches on, and with interrupts and SErrors masked.
    pub main: fn(Handover) -> !,
    /// Runs on another core, by the number that it was invited with.
    pub other_core: fn(usize) -> !,
    /// Handles an IRQ that came at the given place.
    pub irq: fn(Interrupted),
    /// Handles an SVC with the given immediate, or returns false to have it abort.
    pub supervisor_call: fn(u16) -> bool,
    /// Reports an abort that nothing caught. The core parks afterwards.
    pub fatal: fn(&Abort),
}

/// Exports the image's [`Hooks`].
#[macro_export]
macro_rules! hooks {
    ($hooks:expr) => {
        #[unsafe(no_mangle)]
        static FIRSTLIGHT_HOOKS: $crate::Hooks = $hooks;
    };
}

#[expect(improper_ctypes, reason = "both sides are Rust")]
unsafe extern "C" {
    pub(crate) safe static FIRSTLIGHT_HOOKS: Hooks;
}
