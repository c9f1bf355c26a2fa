//! The built-in tests, a file for each stage.

#[cfg(not(feature = "first-silicon"))]
mod accelerator;
mod clock;
mod cpu;
mod ddr;
#[cfg(not(feature = "first-silicon"))]
mod ext;
#[cfg(not(feature = "first-silicon"))]
pub mod matmul;
#[cfg(not(feature = "first-silicon"))]
mod model;
#[cfg(not(feature = "first-silicon"))]
mod npu;
#[cfg(not(feature = "first-silicon"))]
mod op;
mod pmu;
mod power;
#[cfg(not(feature = "first-silicon"))]
mod rk3588;
#[cfg(not(feature = "first-silicon"))]
mod soak;

use core::ops::Range;

pub(crate) use cpu::supervisor_call;

use crate::cause::cpu::CoreUnstartable;
use crate::cores::{self, CoreError};
use crate::harness::SpecialTests;
use crate::time::Duration;
use crate::{Context, Outcome, Stop, config};

pub(crate) static SPECIAL_TESTS: SpecialTests = SpecialTests {
    drive_the_pmu: &["pmu.*", "clock.cores"],
    test_memory: "ddr.*",
    checks_memory_size: "ddr.size",
    raises_npu_clock: if config::LATER_TESTS { "npu.rk3588_speed" } else { "" },
};

/// Whether `measured` is further from `nominal` than this many parts in a thousand.
fn deviates(measured: u64, nominal: u64, per_mille: u64) -> bool {
    measured.abs_diff(nominal).saturating_mul(1000) > nominal.saturating_mul(per_mille)
}

/// Runs `check` on each thing that the hardware supports it for. Skips the test if that is none.
fn each_supported(things: Range<usize>, mut check: impl FnMut(usize) -> Outcome) -> Outcome {
    let (mut any, mut last_skip) = (false, Ok(()));
    for index in things {
        match check(index) {
            skip @ Err(Stop::Skip(_)) => last_skip = skip,
            other => any = other.map(|()| true)?,
        }
    }
    if any { Ok(()) } else { last_skip }
}

/// Runs `work` on every core, one after another, and passes `check` each core's number and
/// result. With `must_start`, a core that should start and does not is an error. Otherwise, if any
/// core is left out, the test is skipped.
fn on_each_core<T: Send + 'static>(
    t: &Context<'_>,
    must_start: bool,
    work: fn() -> T,
    mut check: impl FnMut(usize, T) -> Outcome,
) -> Outcome {
    const TIME_FOR_A_CORE: Duration = Duration::from_secs(1);
    check(cores::boot_number(), work())?;
    let mut count = 1;
    for core in cores::others() {
        t.allow(2 * TIME_FOR_A_CORE);
        match core.spawn(work).and_then(|running| running.join(TIME_FOR_A_CORE)) {
            Ok(result) => {
                count += 1;
                check(core.number, result)?;
            }
            Err(CoreError::Unstartable(core, reason)) => {
                t.info(CoreUnstartable { core: core.id(), reason })
            }
            Err(why @ CoreError::Dead(..)) if !must_start => t.info(why),
            Err(why) => t.report(why),
        }
    }
    skip_unless_all_cores(t, count)
}

/// Ends a test that is about every core, and ran on `count` of them. Unless that is all of them, it
/// is skipped, or fails if it has logged an error.
fn skip_unless_all_cores(t: &Context<'_>, count: usize) -> Outcome {
    let all = t.board().cores().len();
    if count < all {
        crate::skip!("only {count} of {all} cores can be started");
    }
    Ok(())
}
