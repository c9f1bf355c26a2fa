//! Time from the generic timer, and waits that always end.

pub(crate) mod alarm;

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering};
pub use core::time::Duration;

use aarch64_cpu::asm::barrier::{SY, isb};
use aarch64_cpu::registers::{CNTFRQ_EL0, CNTVCT_EL0, Readable};
use firstlight_boot::this_core::{give_way, is_boot_core};
use firstlight_platform::Board;
use firstlight_protocol::cause::harness::Wait;
use firstlight_protocol::cause::{Describe, Writer};
use firstlight_protocol::error_with_cause;
use spin::Once;
use tock_registers::RegisterLongName;
use tock_registers::fields::FieldValue;

/// A wait polls for this long, and then sleeps between looks.
const POLLING: Duration = Duration::from_millis(1);
const NAP: Duration = Duration::from_micros(250);
const NANOS: u64 = 1_000_000_000;

static HZ: AtomicU64 = AtomicU64::new(0);
static STRETCH: AtomicU32 = AtomicU32::new(1);
static KEEP_ALIVE: Once<fn()> = Once::new();

/// Why the generic timer cannot keep deadlines.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NoTime {
    #[error("CNTFRQ_EL0 is 0, and the device tree's timer has no clock-frequency")]
    Frequency,
    #[error("the generic timer does not count: CNTVCT_EL0 stays at {0:#x}")]
    Stopped(u64),
}

pub(crate) fn initialise(board: Board<'_>, stretch: u32) -> Result<(), NoTime> {
    STRETCH.store(stretch, Ordering::Relaxed);
    let hz = board.timer_hz().unwrap_or(CNTFRQ_EL0.get());
    if hz == 0 {
        return Err(NoTime::Frequency);
    }
    HZ.store(hz, Ordering::Relaxed);
    let start = Instant::now();
    (0..1_000_000).any(|_| Instant::now() != start).then_some(()).ok_or(NoTime::Stopped(start.0))
}

/// Shows that the firmware has not hung. Every wait, line of the log and long loop calls this.
pub(crate) fn keep_alive() {
    if let Some(handler) = KEEP_ALIVE.get() {
        handler();
    }
}

/// Has [`keep_alive`] call `handler` from now on. The harness feeds the watchdogs in it.
pub(crate) fn on_keep_alive(handler: fn()) {
    KEEP_ALIVE.call_once(|| handler);
}

/// The generic timer's frequency.
pub fn frequency() -> u64 {
    HZ.load(Ordering::Relaxed)
}

/// A duration in ticks of the generic timer, rounded up.
pub fn ticks(duration: Duration) -> u64 {
    // Seconds apart from their fraction, since first silicon has no room to divide a `u128`.
    let fraction = u64::from(duration.subsec_nanos()).saturating_mul(frequency()).div_ceil(NANOS);
    duration.as_secs().saturating_mul(frequency()).saturating_add(fraction)
}

/// Ticks of the generic timer in nanoseconds, rounded down.
pub(crate) fn nanos(ticks: u64) -> u64 {
    let hz = frequency();
    (ticks / hz).saturating_mul(NANOS).saturating_add((ticks % hz).saturating_mul(NANOS) / hz)
}

/// A duration in microseconds, for a message. Formatting a `Duration` or a `u128` takes 2 KiB of code.
pub(crate) fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

/// A time limit, as long as the `stretch` option makes it.
pub fn stretched(limit: Duration) -> Duration {
    limit.saturating_mul(STRETCH.load(Ordering::Relaxed))
}

/// A count of the generic timer that can be trusted. On the Cortex-A73 and some Layerscape and
/// HiSilicon chips, a single read may be wrong, so it has to lie between two others. On the Allwinner
/// A64, all reads may be wrong for a tick or two, and then their low 9 bits are all the same.
#[inline(never)]
pub(crate) fn read_counter(read: impl Fn() -> u64) -> u64 {
    /// The A64's fastest clock makes fewer reads than this in three ticks.
    const TRIES: u32 = 100;
    isb(SY);
    let mut count = 0;
    for _ in 0..TRIES {
        let (before, after);
        (before, count, after) = (read(), read(), read());
        if (before..=after).contains(&count) && count.wrapping_add(1) & 0x1ff > 1 {
            break;
        }
    }
    count
}

/// A reading of the generic timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(pub(crate) u64);

impl Instant {
    /// The time now.
    pub fn now() -> Self {
        Self(read_counter(|| CNTVCT_EL0.get()))
    }

    /// The time `duration` from now.
    pub fn after(duration: Duration) -> Self {
        Self(Self::now().0.saturating_add(ticks(duration)))
    }

    /// The time at which a limit that starts now runs out.
    pub fn deadline(limit: Duration) -> Self {
        Self::after(stretched(limit))
    }

    /// The nanoseconds since then.
    pub fn elapsed_nanos(self) -> u64 {
        nanos(Self::now().0.saturating_sub(self.0))
    }
}

/// Lets time pass, asleep if an interrupt can wake the core.
pub fn sleep(duration: Duration) {
    let end = Instant::after(duration);
    while Instant::now() < end {
        keep_alive();
        alarm::sleep_until(end.min(Instant::after(10 * POLLING)));
        // Without a GIC that returns at once.
        idle_briefly();
    }
}

/// Spends a microsecond or so. An emulator counts much faster than it reads its timer.
pub(crate) fn idle_briefly() {
    (0..1000).for_each(|count| _ = core::hint::black_box(count));
}

/// Waits until `condition` holds, and returns false if it still does not after `timeout`.
#[must_use]
pub fn wait_until(timeout: Duration, condition: impl FnMut() -> bool) -> bool {
    poll_until(Instant::deadline(timeout), condition)
}

/// Waits until `condition` holds, and returns false if it still does not at `deadline`.
#[must_use]
pub fn poll_until(deadline: Instant, mut condition: impl FnMut() -> bool) -> bool {
    let sleepy = Instant::after(POLLING);
    loop {
        // The time comes first, so that the last look is taken after the deadline.
        let now = Instant::now();
        if condition() {
            return true;
        } else if now >= deadline {
            return false;
        } else if now >= sleepy && is_boot_core() {
            keep_alive();
            alarm::sleep_until(deadline.min(Instant::after(NAP)));
        }
        give_way();
    }
}

/// A register did not reach a value in time.
#[derive(Clone, Copy)]
pub struct Timeout(pub Wait);
error_with_cause!(Timeout);

impl Describe for Timeout {
    fn describe(&self, writer: &mut Writer<'_>) {
        self.0.describe(writer);
    }
}

/// Waits until the fields of a register have the `expected` values.
///
/// ```no_run
/// use firstlight_firmware::hal::prelude::*;
/// use firstlight_firmware::prelude::*;
///
/// register_bitfields![u32, Fuses [LOADED 2]];
/// register_test!(Test::new("ext.fuses_load", load).on(&[Part::Compatible("acme,fuses")]));
///
/// fn load(t: &Context<'_>) -> Outcome {
///     let node = t.node("acme,fuses")?;
///     // SAFETY: the block starts with this register.
///     let fuses: &ReadOnly<u32, Fuses::Register> = unsafe { t.switch_on(&node)?.registers(0)? };
///     // Its error is like "FUSES at 0x1004 read 0x0 after 500 us, expected 0x4 under mask 0x4".
///     Ok(wait_for("FUSES", fuses, Fuses::LOADED::SET, Duration::from_micros(500))?)
/// }
/// ```
pub fn wait_for<R: RegisterLongName>(
    name: &'static str,
    register: &impl Readable<T = u32, R = R>,
    expected: FieldValue<u32, R>,
    timeout: Duration,
) -> Result<(), Timeout> {
    let mut last = 0;
    let reached = wait_until(timeout, || {
        last = register.get();
        expected.matches_all(last)
    });
    reached.then_some(()).ok_or(Timeout(Wait {
        register: name,
        address: core::ptr::from_ref(register).addr(),
        mask: expected.mask(),
        expected: expected.value,
        read: last,
        waited_us: micros(stretched(timeout)),
    }))
}
