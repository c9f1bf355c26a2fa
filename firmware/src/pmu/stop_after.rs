//! Stops the tests after a number of instructions, and keeps where they were.

use core::fmt;

use firstlight_boot::Interrupted;
use firstlight_boot::abort::{Abort, code_address};
use firstlight_boot::recovery::abort;
use firstlight_protocol::profile::MAX_DEPTH;
use spin::Once;

use super::backtrace;
use super::overflow::{self, Action};
use super::trigger::Trigger;

/// The `stop_after` option, for the running test.
pub(crate) struct StopAfter {
    /// What a counter reads in the handler if the interrupt was not late.
    entry: u64,
    /// The instructions of the whole run at which the tests stop.
    after: u64,
    /// Those of them that are the running test's.
    left: u64,
}

/// Where the tests were stopped.
pub(crate) struct Stopped {
    after: u64,
    into_test: u64,
    late: u64,
    at: Interrupted,
    callers: [usize; MAX_DEPTH],
}

static STOPPED: Once<Stopped> = Once::new();
static UNWINDING: Once = Once::new();

impl StopAfter {
    /// Stops the tests when `left` more instructions have run, which makes `after` in all.
    pub(crate) fn start(trigger: Trigger, after: u64, left: u64) {
        let (counter, entry) = (trigger.counter, trigger.entry());
        overflow::arm(counter, left, Action::Stop(Self { entry, after, left }));
        counter.start();
    }

    /// Checks the counter after an overflow, which may have been of its lower half only.
    pub(super) fn check(&self, reading: u64, at: Interrupted) {
        if reading.cast_signed() >= 0 {
            let mut calls = backtrace::callers(at);
            STOPPED.call_once(|| Stopped {
                after: self.after,
                into_test: self.left,
                late: reading.saturating_sub(self.entry),
                at,
                callers: core::array::from_fn(|_| calls.next().unwrap_or(0)),
            });
        }
    }
}

/// Where the tests were stopped, if they were.
pub(crate) fn stopped() -> Option<&'static Stopped> {
    STOPPED.get().filter(|_| crate::config::PMU_INTERRUPT)
}

/// Abandons the test, once the interrupt that stopped it has been ended.
pub(crate) fn abort_if_reached() {
    if let Some(place) = stopped()
        && !UNWINDING.is_completed()
    {
        UNWINDING.call_once(|| ());
        abort(Abort::Stopped(place));
    }
}

impl fmt::Display for Stopped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { after, into_test, late, at, callers } = self;
        write!(f, "stopped after {after} instructions, {into_test} of them in this test")?;
        if *late != 0 {
            write!(f, ", and about {late} more that the interrupt was late or masked")?;
        }
        write!(f, ": PC {}", code_address(at.pc))?;
        if at.lr != callers[0] {
            write!(f, ", LR {}", code_address(at.lr))?;
        }
        let mut callers = callers.iter().take_while(|&&caller| caller != 0);
        callers.try_for_each(|&caller| write!(f, ", caller {}", code_address(caller)))
    }
}
