//! Long runs: how long each test soaks, and the rate of what fails rarely.

use alloc::vec::Vec;
use core::fmt::{self, Display};

use firstlight_protocol::selects;

use crate::cause::Cause;
use crate::cause::memory::Soaked;
use crate::time::{Duration, Instant};
use crate::{Context, Outcome, Stop, pmu};

const TIME_FOR_A_ROUND: Duration = Duration::from_secs(2);

/// Whether the options that lengthen a run are meant for this test. One that is only needed by the
/// chosen tests stays short.
pub(super) fn is_chosen(t: &Context<'_>) -> bool {
    let only = &t.options().only;
    only.is_empty() || only.iter().any(|glob| selects(glob, t.name()))
}

/// This test's part of the `duration` option: all of it if `only` chooses the test, and a fifth in a
/// run of everything, in which five tests besides `ddr.cells` soak.
pub(super) fn time(t: &Context<'_>) -> Option<Duration> {
    let whole = Duration::from_secs(t.options().duration.filter(|_| is_chosen(t))?.into());
    Some(if t.options().only.is_empty() { whole / 5 } else { whole })
}

/// Says when it is time for a line of progress.
pub(super) struct Progress(Instant);

impl Progress {
    pub(super) fn new() -> Self {
        // An emulator may take a minute over a second of accesses to a device.
        Self(Instant::after(Duration::from_millis(if pmu::is_emulated() { 100 } else { 3000 })))
    }

    pub(super) fn is_due(&mut self) -> bool {
        let is_due = Instant::now() >= self.0;
        if is_due {
            *self = Self::new();
        }
        is_due
    }
}

/// How much of a `time` that began at `start` has gone, as a `progress` line begins with it.
pub(super) fn share(start: Instant, time: Duration) -> impl Display {
    let percent = (100 * u128::from(start.elapsed_nanos()) / time.as_nanos().max(1)).min(100);
    fmt::from_fn(move |f| write!(f, "{percent} %"))
}

/// If the test has a time to soak, runs one numbered `round` after another until then, whatever fails.
/// Each kind of failure is logged when it first comes, and again at the end with its rate.
pub(super) fn run(t: &Context<'_>, mut round: impl FnMut(u64) -> Outcome) -> Outcome {
    let Some(time) = time(t) else { return Ok(()) };
    let (start, end, mut progress) = (Instant::now(), Instant::after(time), Progress::new());
    let (mut all_rounds, mut failed, mut kinds) = (0, 0_u64, Vec::<(Cause, u64)>::new());
    while all_rounds == 0 || Instant::now() < end {
        t.allow(TIME_FOR_A_ROUND);
        all_rounds += 1;
        match round(all_rounds) {
            Err(Stop::Fail(why)) => {
                let cause = Cause::from(why);
                failed += 1;
                match kinds.iter_mut().find(|(known, _)| known.kind() == cause.kind()) {
                    Some((_, count)) => *count += 1,
                    None => {
                        t.report(cause.clone());
                        kinds.push((cause, 1));
                    }
                }
            }
            other => other?,
        }
        if progress.is_due() {
            t.progress(format_args!(
                "{}, {all_rounds} rounds, {failed} failed",
                share(start, time)
            ));
        }
    }
    t.metric("rounds", all_rounds, "");
    t.metric("failed_rounds", failed, "");
    for &(ref cause, failed_rounds) in &kinds {
        t.report(Soaked { failed_rounds, all_rounds, cause });
    }
    Ok(())
}
