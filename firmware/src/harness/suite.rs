//! Runs the registered tests in order, and writes the log.

use alloc::format;
use alloc::vec::Vec;
use core::fmt::{Arguments, Display};

use firstlight_boot::{Handover, layout};
use firstlight_platform::Board;
use firstlight_protocol::log::{FORMAT, Header, Line, Status, Totals, Verdict};
use firstlight_protocol::options::{Arming, Options};
use firstlight_protocol::plan::Plan;

use super::instances::Instances;
use super::profiler::Profiler;
use super::resume::Progress;
use super::run::run_one;
use super::{Devices, coverage, services, trimmed};
use crate::time::NoTime;
use crate::{config, console, trace};

/// The exit status for options that cannot be followed.
const BAD_OPTIONS: u8 = 2;

/// The tests that the harness treats apart, as globs. The stages say which they are.
pub(crate) struct SpecialTests {
    /// Those that program the PMU themselves, so that `sample` and `stop_after` leave them out.
    pub drive_the_pmu: &'static [&'static str],
    /// Those that test memory, if they are on [`Part::Dram`](super::Part::Dram). With one of them in
    /// the plan, memory that cannot be tested makes the run incomplete.
    pub test_memory: &'static str,
    /// The one that checks the `expect_memory` option.
    pub checks_memory_size: &'static str,
    /// The one that follows the `npu_mhz` option.
    pub raises_npu_clock: &'static str,
}

/// The registered tests, and the board that they run on.
pub(crate) struct Suite {
    pub devices: Devices,
    pub instances: Instances,
    special: &'static SpecialTests,
    started: bool,
    profiler: Profiler,
    /// Only with the `watchdog` option.
    progress: Option<&'static mut Progress>,
}

impl Suite {
    // Inlined, this and `run_one` would keep their frames on first silicon's small stack all the time.
    #[inline(never)]
    pub(crate) fn new(
        board: Board<'static>,
        handover: Handover,
        special: &'static SpecialTests,
    ) -> Self {
        let devices = Devices::discover(board, handover);
        Self {
            instances: Instances::new(&devices),
            devices,
            special,
            started: false,
            profiler: Profiler::new(special.drive_the_pmu),
            progress: None,
        }
    }

    /// Starts the timer, the interrupts and the rest, unless that has been done.
    pub(crate) fn start(&mut self, options: &Options<'_>) -> Result<(), NoTime> {
        if !core::mem::replace(&mut self.started, true) {
            services::start(self.devices.board, self.devices.handover.entry_level, options)?;
        }
        Ok(())
    }

    fn progress(&self) -> Option<&Progress> {
        self.progress.as_deref().filter(|_| config::RESUMES)
    }

    /// Writes one whole log, and returns the exit status of its verdict.
    pub(crate) fn run(&mut self, options: &Options<'_>) -> u8 {
        let status = self.write_log(options);
        self.progress().inspect(|progress| progress.end());
        status
    }

    fn write_log(&mut self, options: &Options<'_>) -> u8 {
        let entries = self.instances.entries;
        let mut plan = match Plan::new(entries, options) {
            Ok(plan) => plan,
            Err(why) => return refuse(why),
        };
        let order = if options.list { Vec::new() } else { plan.order().to_vec() };
        console::begin();
        console::write(Line::Plan(order.len()));
        console::write(Line::Header(Header {
            version: env!("CARGO_PKG_VERSION"),
            format: FORMAT,
            build: &format!("{:07x}", u32::from_be_bytes(layout::build_id()) >> 4),
            board: self.devices.board.name(),
            entry: self.devices.handover.entry_level,
        }));
        console::write(Line::Comment(format_args!("options{options}")));
        if config::HAS_LOADER
            && let Some(serial) = self.devices.board.serial_number()
        {
            console::write(Line::Comment(format_args!("serial {serial}")));
        }
        if options.list {
            for &index in plan.order() {
                let about = self.instances.tests[index].test.about;
                console::write(Line::Listed(entries[index].name, format_args!("{about}")));
            }
        } else if config::HAS_LOADER
            && let Some(name) = trimmed::first_missing(&plan, &self.instances.tests, &self.devices)
        {
            return bail_out(format_args!(
                "the image was sent without the code for {name}: flash it with --whole"
            ));
        } else if let Err(why) = self.start(options) {
            return bail_out(why);
        } else if config::RESUMES && options.watchdog != Arming::Off && !options.shell {
            match Progress::begin(&plan, &self.instances, &self.devices, options) {
                Ok(progress) => self.progress = Some(progress),
                Err(why) => return bail_out(why),
            }
        }
        let mut totals = Totals::default();
        coverage::begin(&self.devices);
        for (number, index) in (1..).zip(order) {
            self.step(&mut plan, index, number, options, &mut totals);
            if let Some(why) = self.profiler.ends_the_run(options) {
                return bail_out(why);
            }
        }
        self.profiler.conclude(options);
        let complete = !options.list
            && coverage::conclude(
                &plan,
                &self.instances.tests,
                &self.devices,
                options,
                self.special,
                self.progress().map(Progress::covered),
            ) & self.progress().is_none_or(Progress::is_complete);
        let verdict = totals.verdict(complete);
        if let Err(why) = self.devices.integrity.check() {
            match verdict {
                Verdict::Fail => console::note(format_args!("{why}")),
                _ => return bail_out(why),
            }
        }
        console::write(Line::End(verdict, totals));
        verdict.exit_status()
    }

    /// Runs or skips one test of a plan, and logs and counts its result.
    pub(crate) fn step(
        &mut self,
        plan: &mut Plan<'_>,
        index: usize,
        number: usize,
        options: &Options<'_>,
        totals: &mut Totals,
    ) {
        let (instance, entry) = (self.instances.tests[index], &self.instances.entries[index]);
        let (test, name) = (instance.test, entry.name);
        let mut report = |status: Status<Arguments<'_>>| {
            totals.add(&status);
            console::write(Line::Result { number, test: name, status });
        };
        let (mut progress, place) =
            (self.progress.as_mut().filter(|_| config::RESUMES), number - 1);
        if let Some(lack) = test.parts.iter().find_map(|&part| self.devices.lacks(part)) {
            return report(Status::Skip(format_args!("{lack}")));
        } else if let Err(skipped) = plan.admit(index)
            && !progress.as_ref().is_some_and(|progress| progress.has_failed(place))
        {
            return report(Status::Skip(format_args!("{skipped}")));
        }
        trace::begin();
        let none_has_failed = plan.first_failure().is_none();
        let replayed = progress.as_ref().and_then(|progress| progress.replay(place, name));
        let status = replayed.unwrap_or_else(|| {
            progress.iter_mut().for_each(|progress| progress.start(place));
            let (devices, profiler) = (&mut self.devices, &mut self.profiler);
            let status = run_one(instance, entry, devices, profiler, options, none_has_failed);
            match progress {
                Some(progress) => progress.finish(place, name, status, devices),
                None => status,
            }
        });
        if let (Status::Fail, Some(first)) = (&status, plan.first_failure()) {
            let text = format_args!("may be a consequence of {first}, which failed first");
            console::write(Line::Info(name, text));
        }
        if options.events || status == Status::Fail {
            trace::print();
        }
        match status {
            Status::Pass => {
                plan.passed(index);
                report(Status::Pass);
            }
            Status::Skip(why) => report(Status::Skip(format_args!("{why}"))),
            Status::Fail => {
                plan.failed(index);
                report(Status::Fail);
            }
        }
    }
}

/// Logs a boot that runs nothing, and returns its exit status.
pub(crate) fn refuse(why: impl Display) -> u8 {
    console::begin();
    console::write(Line::Refusal(format_args!("{why}")));
    BAD_OPTIONS
}

/// Ends a log without a verdict, and returns the exit status.
pub(crate) fn bail_out(why: impl Display) -> u8 {
    console::write(Line::BailOut(format_args!("{why}")));
    Verdict::Incomplete.exit_status()
}
