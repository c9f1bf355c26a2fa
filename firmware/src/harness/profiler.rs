//! The options `sample` and `stop_after`, which put a counter of the PMU around every test.

use core::fmt::Display;

use firstlight_protocol::options::Options;
use firstlight_protocol::{glob, root_symbol};

use crate::Outcome;
use crate::console::note;
use crate::pmu::overflow::{self, Action, Armed, NoInterrupt};
use crate::pmu::sampler::Sampler;
use crate::pmu::stop_after::{self, StopAfter};
use crate::pmu::trigger::Trigger;

/// The different stacks that one test's samples may have. They take 208 KiB of its heap.
const STACKS: usize = 2048;

/// Follows those two options through a run.
pub(crate) struct Profiler {
    /// Globs of the tests that are not counted.
    left_out: &'static [&'static str],
    /// The tests' instructions, while `stop_after` counts them.
    counted: u64,
    /// Those that were left when the running test began.
    left: u64,
    lack: Option<NoInterrupt>,
}

impl Profiler {
    pub(crate) fn new(left_out: &'static [&'static str]) -> Self {
        Self { left_out, counted: 0, left: 0, lack: None }
    }

    /// Counts while `body` runs. This is inside the test's `catch`, and has its heap. The host
    /// cuts each sampled stack at this function's symbol.
    #[unsafe(export_name = root_symbol!())]
    #[inline(never)]
    pub(crate) fn around(
        &mut self,
        test: &str,
        options: &Options<'_>,
        body: &dyn Fn() -> Outcome,
    ) -> Outcome {
        self.begin(test, options);
        let outcome = body();
        overflow::taken().inspect(|counter| counter.stop());
        outcome
    }

    fn begin(&mut self, test: &str, options: &Options<'_>) {
        let wanted = options.stop_after.is_some() || options.sample.is_some();
        let is_left_out = || self.left_out.iter().any(|glob| glob::matches(glob, test));
        if !wanted || is_left_out() || self.lack.is_some() || stop_after::stopped().is_some() {
            return;
        }
        match (Trigger::find(options.stop_after.is_none()), options.stop_after, options.sample) {
            (Ok(trigger), Some(after), _) => {
                self.left = after.saturating_sub(self.counted).max(1);
                StopAfter::start(trigger, after, self.left);
            }
            (Ok(trigger), None, Some(period)) => Sampler::start(trigger.counter, period, STACKS),
            (Err(why), None, _) => note(format_args!("no samples: {}", self.lack.insert(why))),
            (found, ..) => self.lack = found.err(),
        }
    }

    /// Logs the test's samples. They are in its heap, so this comes before that is taken back.
    pub(crate) fn end(&mut self, test: &str, aborted: bool) {
        match crate::config::PMU_INTERRUPT.then(overflow::disarm).flatten() {
            Some(Armed { action: Action::Sample(sampler), .. }) => {
                sampler.log(test);
                if aborted {
                    // The heap may have been left locked.
                    core::mem::forget(sampler);
                }
            }
            Some(Armed { counter, action: Action::Stop(_) }) => {
                self.counted += overflow::read_extended(counter).wrapping_add(self.left);
            }
            _ => {}
        }
    }

    /// Why the run ends here, if it does.
    pub(crate) fn ends_the_run(&self, options: &Options<'_>) -> Option<impl Display + use<>> {
        let lack = self.lack;
        let ends =
            options.stop_after.is_some() && (lack.is_some() || stop_after::stopped().is_some());
        ends.then_some(core::fmt::from_fn(move |f| match lack {
            Some(why) => write!(f, "stop_after cannot be followed: {why}"),
            None => f.write_str("stop_after ended the run"),
        }))
    }

    /// Says so if the tests were over before `stop_after`.
    pub(crate) fn conclude(&self, options: &Options<'_>) {
        if options.stop_after.is_some() {
            note(format_args!(
                "stop_after was not reached: the tests took {} instructions",
                self.counted
            ));
        }
    }
}
