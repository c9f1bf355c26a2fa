//! The virtual timer's two jobs: it ends a test that overruns, and it wakes the core from sleep.
//! On a board without a GIC it does neither.

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use aarch64_cpu::asm::barrier::{SY, isb};
use aarch64_cpu::asm::wfi;
use aarch64_cpu::registers::{CNTV_CTL_EL0, CNTV_CVAL_EL0, Writeable};
use firstlight_boot::abort::Abort;
use firstlight_boot::recovery::abort;
use firstlight_boot::without_interrupts;
use spin::Once;

use super::{Duration, Instant, wait_until};
use crate::cause::harness::TimerSilent;
use crate::outcome::Result;

const NEVER: u64 = u64::MAX;

static ID: Once<u32> = Once::new();
static HAS_RUNG: AtomicBool = AtomicBool::new(false);
/// Whether it has rung since [`ring_once_at`].
static HAS_RUNG_AGAIN: AtomicBool = AtomicBool::new(false);
static LIMITS: AtomicBool = AtomicBool::new(false);
static DEADLINE: AtomicU64 = AtomicU64::new(NEVER);

fn ring_at(time: u64) {
    CNTV_CVAL_EL0.set(time);
    CNTV_CTL_EL0.write(CNTV_CTL_EL0::ENABLE.val((time != NEVER).into()));
    isb(SY);
}

/// Sets it up on the interrupt `id`, which `enable` lets through the GIC. Without `limits` it only
/// wakes the core.
pub(crate) fn initialise(id: u32, enable: impl FnOnce() -> Result<()>, limits: bool) -> Result<()> {
    LIMITS.store(limits, Ordering::Relaxed);
    ring_at(NEVER);
    enable()?;
    ID.call_once(|| id);
    // A sleep that counted on an interrupt that never comes would never end.
    ring_at(0);
    let came = wait_until(Duration::from_millis(1), has_fired);
    ring_at(NEVER);
    came.then_some(()).ok_or_else(|| TimerSilent { intid: id }.into())
}

/// Sets when the running test is abandoned.
pub(crate) fn set_deadline(deadline: Option<Instant>) {
    let time =
        deadline.filter(|_| LIMITS.load(Ordering::Relaxed)).map_or(NEVER, |deadline| deadline.0);
    without_interrupts(|| {
        DEADLINE.store(time, Ordering::Relaxed);
        ring_at(time);
    });
}

/// Whether its interrupt has ever come, and so the GIC works.
pub(crate) fn has_fired() -> bool {
    HAS_RUNG.load(Ordering::Relaxed)
}

/// Has it fire at `time`, for a test of the timer. Returns a way to ask whether it has. A sleep or a new
/// deadline takes its place.
pub(crate) fn ring_once_at(time: Instant) -> fn() -> bool {
    HAS_RUNG_AGAIN.store(false, Ordering::Relaxed);
    ring_at(time.0);
    || HAS_RUNG_AGAIN.load(Ordering::Relaxed)
}

/// Sets it back to the deadline.
pub(crate) fn restore() {
    ring_at(DEADLINE.load(Ordering::Relaxed));
}

/// Runs `work`, whose time does not count against the running test's limit.
pub(crate) fn without_deadline(work: impl FnOnce()) {
    let (deadline, start) = (DEADLINE.load(Ordering::Relaxed), Instant::now());
    set_deadline(None);
    work();
    set_deadline(Some(Instant(deadline.saturating_add(Instant::now().0 - start.0))));
}

/// Sleeps until `wake` or any interrupt, or returns at once if nothing could wake the core.
pub(crate) fn sleep_until(wake: Instant) {
    if has_fired() {
        // A masked interrupt still ends WFI, and cannot slip in ahead of it.
        without_interrupts(|| {
            let deadline = DEADLINE.load(Ordering::Relaxed);
            ring_at(wake.0.min(deadline));
            wfi();
            ring_at(deadline);
        });
    }
}

/// Handles the interrupt `id`, if it is the alarm's: sets it back to the deadline.
pub(crate) fn handle(id: u32) -> bool {
    let is_ours = ID.get() == Some(&id);
    if is_ours {
        HAS_RUNG.store(true, Ordering::Relaxed);
        HAS_RUNG_AGAIN.store(true, Ordering::Relaxed);
        restore();
    }
    is_ours
}

/// Abandons the running test, which is at `pc`, if its deadline has passed.
pub(crate) fn abort_if_overrun(pc: usize) {
    if Instant::now().0 >= DEADLINE.load(Ordering::Relaxed) {
        set_deadline(None);
        abort(Abort::Overrun { pc });
    }
}
