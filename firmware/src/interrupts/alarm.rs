//! The virtual timer's two jobs: it ends a test that overruns, and it wakes the core from a nap.
//! On a board without a GIC it does neither.

use core::sync::atomic::{AtomicU64, Ordering};

use aarch64_cpu::asm::barrier::{SY, isb};
use aarch64_cpu::asm::wfi;
use aarch64_cpu::registers::{CNTV_CTL_EL0, CNTV_CVAL_EL0, Writeable};
use firstlight_boot::recovery::{Abort, abort};
use firstlight_boot::without_interrupts;
use firstlight_platform::Interrupt;
use spin::Once;

use crate::hal::Result;
use crate::time::Instant;

const NEVER: u64 = u64::MAX;

static ID: Once<u32> = Once::new();
static DEADLINE: AtomicU64 = AtomicU64::new(NEVER);

fn ring_at(time: u64) {
    CNTV_CVAL_EL0.set(time);
    CNTV_CTL_EL0.write(CNTV_CTL_EL0::ENABLE.val((time != NEVER).into()));
    isb(SY);
}

pub fn initialise(interrupt: Interrupt) -> Result<()> {
    ring_at(NEVER);
    super::with_controller(|controller| controller.enable(interrupt)).ok_or("no GIC")??;
    ID.call_once(|| interrupt.id);
    Ok(())
}

/// Sets when the running test is abandoned.
pub fn set_deadline(deadline: Option<Instant>) {
    let time = deadline.map_or(NEVER, |deadline| deadline.0);
    without_interrupts(|| {
        DEADLINE.store(time, Ordering::Relaxed);
        ring_at(time);
    });
}

/// Sleeps until `wake` or any interrupt, or returns at once if nothing could wake the core.
pub fn nap(wake: Instant) {
    if ID.is_completed() {
        // A masked interrupt still ends WFI, and cannot slip in ahead of it.
        without_interrupts(|| {
            let deadline = DEADLINE.load(Ordering::Relaxed);
            ring_at(wake.0.min(deadline));
            wfi();
            ring_at(deadline);
        });
    }
}

/// Whether `id` is the alarm's interrupt.
pub(super) fn rang(id: u32) -> bool {
    ID.get() == Some(&id)
}

pub(super) fn abort_if_overrun(pc: usize) {
    if Instant::now().0 >= DEADLINE.load(Ordering::Relaxed) {
        set_deadline(None);
        abort(Abort::Overrun { pc });
    }
}
