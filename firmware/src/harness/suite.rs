//! Runs the registered tests in order, survives them, and writes the log.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::{Arguments, Display};

use firstlight_boot::recovery::{Abort, catch};
use firstlight_boot::{Handover, heap, layout};
use firstlight_platform::Board;
use firstlight_protocol::log::{FORMAT, Header, Line, Status, Totals, Verdict};
use firstlight_protocol::options::Options;
use firstlight_protocol::plan::{Entry, Plan};

use super::dram::Lease;
use super::instrument::Instrument;
use super::{
    Context, Devices, FIRSTLIGHT_TESTS, Stop, Test, aborts, bail_out, coverage, refuse,
    start_services, suspects,
};
use crate::interrupts::alarm;
use crate::time::{Instant, NoTime};
use crate::{console, cores, hal, trace};

pub struct Suite {
    pub devices: Devices,
    started: bool,
    instrument: Instrument,
}

impl Suite {
    // Inlined, this and `run_one` would keep their frames on first silicon's small stack all the time.
    #[inline(never)]
    pub fn new(board: Board<'static>, handover: Handover) -> Self {
        Self {
            devices: Devices::discover(board, handover),
            started: false,
            instrument: Instrument::default(),
        }
    }

    /// What the scheduler has to know about each test.
    pub fn entries() -> Vec<Entry<'static>> {
        FIRSTLIGHT_TESTS
            .iter()
            .map(|test| Entry {
                name: test.name,
                needs: test.needs,
                only_by_name: test.only_by_name,
            })
            .collect()
    }

    /// The tests of a plan, in order.
    pub fn tests(plan: &Plan<'_>) -> impl Iterator<Item = &'static Test> {
        plan.order().iter().map(|&index| &FIRSTLIGHT_TESTS[index])
    }

    /// Starts the timer, the interrupts and the rest, unless that has been done.
    pub fn start(&mut self, options: &Options<'_>) -> Result<(), NoTime> {
        if !core::mem::replace(&mut self.started, true) {
            start_services(self.devices.board, self.devices.handover.entry_level, options)?;
        }
        Ok(())
    }

    /// Writes one whole log, and returns the exit status of its verdict.
    pub fn run(&mut self, options: &Options<'_>) -> u8 {
        let entries = Self::entries();
        let mut plan = match Plan::new(&entries, options) {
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
        if options.list {
            Self::tests(&plan).for_each(|test| {
                console::write(Line::Listed(test.name, format_args!("{}", test.about)))
            });
        } else if let Err(why) = self.start(options) {
            return bail_out(why);
        }
        let mut totals = Totals::default();
        coverage::begin(&self.devices);
        for (number, index) in (1..).zip(order) {
            self.step(&mut plan, index, number, options, &mut totals);
            if let Some(why) = self.instrument.ends_the_run(options) {
                return bail_out(why);
            }
        }
        self.instrument.conclude(options);
        let complete = !options.list && coverage::conclude(&plan, &self.devices, options);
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
    pub fn step(
        &mut self,
        plan: &mut Plan<'_>,
        index: usize,
        number: usize,
        options: &Options<'_>,
        totals: &mut Totals,
    ) {
        let test = &FIRSTLIGHT_TESTS[index];
        let mut report = |status: Status<Arguments<'_>>| {
            totals.add(&status);
            console::write(Line::Result { number, test: test.name, status });
        };
        if let Some(lack) = test.parts.iter().find_map(|&part| self.devices.lacks(part)) {
            return report(Status::Skip(format_args!("{lack}")));
        } else if let Err(held) = plan.admit(index) {
            return report(Status::Skip(format_args!("{held}")));
        }
        trace::begin();
        let none_has_failed = plan.first_failure().is_none();
        let status =
            run_one(test, &mut self.devices, &mut self.instrument, options, none_has_failed);
        if let (Status::Fail, Some(first)) = (&status, plan.first_failure()) {
            let text = format_args!("may be a consequence of {first}, which failed first");
            console::write(Line::Info(test.name, text));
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

#[expect(
    clippy::result_large_err,
    reason = "an abort cannot be boxed: the heap may be what failed"
)]
#[inline(never)]
fn run_one(
    test: &Test,
    devices: &mut Devices,
    instrument: &mut Instrument,
    options: &Options<'_>,
    none_has_failed: bool,
) -> Status<String> {
    console::write(Line::Start(test.name));
    devices.last_lent.set(None);
    let t = Context::new(test.name, devices, options);
    let body = || match instrument.around(test.name, options, &|| (test.run)(&t)) {
        Ok(()) => None,
        Err(Stop::Skip(why)) => Some(why),
        Err(Stop::Fail(why)) => {
            t.error(why);
            None
        }
    };
    alarm::set_deadline(Some(Instant::deadline(test.limit)));
    // SAFETY: after an abort, nothing that the test allocated or borrowed is used again, except to
    // stop the engine.
    let result = heap::for_tests(|| unsafe { catch(body) });
    alarm::set_deadline(None);
    instrument.end(test.name, result.is_err());
    let (mut failed, dram) = t.finish();
    let mut error = |why: &dyn Display| {
        failed = true;
        console::write(Line::Error(test.name, format_args!("{why}")));
    };
    if let Err(abort) = &result {
        error(&aborts::describe(abort));
        aborts::drain();
        // SAFETY: the drivers are forgotten below.
        if let Err(abort) = heap::for_tests(|| unsafe { catch(|| devices.stop_dma()) }) {
            error(&format_args!("DMA could not be stopped: {}", aborts::describe(&abort)));
            aborts::drain();
        }
    }
    if let Some(core) = cores::recall() {
        error(&format_args!("{core} did not stop"));
    }
    let buffers = dram.spans();
    if let Err(why) = dram.release() {
        error(&why);
    }
    if let Some(abort) = aborts::drain() {
        error(&format_args!("when its buffers left the cache: {}", aborts::describe(&abort)));
    }
    let exception =
        if let Err(Abort::Exception(exception)) = result { Some(exception) } else { None };
    match result {
        Ok(Some(why)) if !failed => return Status::Skip(why),
        Ok(_) if !failed => {
            devices.passed();
            return Status::Pass;
        }
        Ok(_) => {}
        Err(_) => recover(devices),
    }
    let say = |finding: Arguments<'_>| console::write(Line::Error(test.name, finding));
    let dram = Lease::new(test.name);
    let investigate = || -> hal::Result<()> {
        suspects::question(devices, exception, &say)?;
        if none_has_failed && !buffers.is_empty() {
            suspects::search(dram.whole(devices, &options.exclude)?, &buffers, &say);
        }
        Ok(())
    };
    // SAFETY: after an abort, the drivers are forgotten. What goes wrong here adds nothing to the log.
    if heap::for_tests(|| unsafe { catch(|| drop(investigate())) }).is_err() {
        aborts::drain();
        recover(devices);
    }
    let _ = dram.release();
    Status::Fail
}

/// Clears up after an abort.
fn recover(devices: &mut Devices) {
    devices.forget_drivers();
    if !cores::any_busy() {
        // SAFETY: the test's stack is gone, no core is at its work, and the drivers were all else
        // that could reach its allocations.
        unsafe { heap::reclaim() };
    }
}
