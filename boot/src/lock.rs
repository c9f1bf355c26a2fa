//! Locks that can be taken before the MMU is on, when no exclusive instruction may run.

use aarch64_cpu::registers::{Readable, SCTLR_EL1};
use spin::mutex::SpinMutex;

use crate::masks::without_interrupts;

/// Runs `work` on what `mutex` guards, without interrupts. It must not come back for the same mutex.
pub(crate) fn with<T, R>(mutex: &SpinMutex<T>, work: impl FnOnce(&mut T) -> R) -> R {
    without_interrupts(|| {
        let _guard = SCTLR_EL1.is_set(SCTLR_EL1::M).then(|| mutex.lock());
        // SAFETY: either the lock is held, or the MMU is off, and then no other core has started.
        work(unsafe { &mut *mutex.as_mut_ptr() })
    })
}
