//! Runs one test, and clears up after it, however it ended.

use alloc::string::String;
use core::cell::Cell;

use firstlight_boot::abort::Abort;
use firstlight_boot::heap;
use firstlight_boot::recovery::{catch, take_pending_serrors};
use firstlight_platform::Claim;
use firstlight_protocol::log::{Line, Status};
use firstlight_protocol::options::Options;

use super::context::log_cause;
use super::dram::Lease;
use super::profiler::Profiler;
use super::{Context, Devices, Test, diagnosis};
use crate::cause::Describe;
use crate::cause::cpu::CoreNotStopped;
use crate::cause::harness::{AtWriteBack, DmaNotStopped, Unclassified};
use crate::dma::borrowers;
use crate::time::{Instant, alarm};
use crate::{Stop, config, console, cores, hal};

/// Logs an error of the test that has just run.
type LogError<'a> = &'a dyn Fn(&dyn Describe);

#[inline(never)]
pub(crate) fn run_one(
    test: &Test,
    devices: &mut Devices,
    profiler: &mut Profiler,
    options: &Options<'_>,
    none_has_failed: bool,
) -> Status<String> {
    console::write(Line::Start(test.name));
    devices.last_lent.set(None);
    borrowers::clear();
    let t = Context::new(test.name, devices, options);
    alarm::set_deadline(Some(Instant::deadline(test.limit)));
    let mut skipped = None;
    // SAFETY: after an abort, nothing that the test borrowed is used again, except to stop the engine.
    let abort = unsafe {
        guarded(&mut || match profiler.around(test.name, options, &|| (test.run)(&t)) {
            Ok(()) => {}
            Err(Stop::Skip(why)) => skipped = Some(why),
            Err(Stop::Fail(why)) => t.fail(&why),
        })
    };
    alarm::set_deadline(None);
    profiler.end(test.name, abort.is_some());

    let (failed, dram) = t.finish();
    let failed = Cell::new(failed);
    let error = |cause: &dyn Describe| {
        failed.set(true);
        log_cause(test.name, cause);
    };
    abort.as_ref().inspect(|abort| error(*abort));
    let engine_stopped = stop_engine(devices, abort.is_some(), &error);
    cores::recall().inspect(|core| error(&CoreNotStopped { core: core.id() }));
    if abort.is_some() || !engine_stopped {
        core::mem::forget(skipped.take());
        recover(devices);
    }
    // A reason to skip is in the tests' heap, which a later abort may free.
    let skipped = skipped.map(|why| heap::kept(|| why.as_str().into()));
    let mut buffers = dram.spans();
    if borrowers::any_output_is_open() && !(engine_stopped && stop_borrowers(devices, &error)) {
        // No later test gets these.
        for span in core::mem::take(&mut buffers) {
            let range = span.start as u64..span.end as u64;
            devices.claims.push(Claim::new(range, "DMA that could not be stopped"));
        }
    }
    dram.release().unwrap_or_else(|why| error(&Unclassified { text: &why }));
    if let Some(abort) = take_pending_serrors() {
        error(&AtWriteBack { cause: &abort });
    }
    if !failed.get() {
        skipped.is_none().then(|| devices.passed());
        return skipped.map_or(Status::Pass, Status::Skip);
    }

    let exception =
        if let Some(Abort::Exception(exception)) = abort { Some(exception) } else { None };
    let (dram, report) = (Lease::new(test.name), |cause| error(&cause));
    let diagnose = || -> hal::Result<()> {
        diagnosis::check_supplies(devices, exception, &report)?;
        if none_has_failed && !buffers.is_empty() {
            diagnosis::check_dram(dram.whole(devices, &options.exclude)?, &buffers, &report);
        }
        Ok(())
    };
    // SAFETY: after an abort, the drivers are forgotten. What goes wrong here adds nothing to the log.
    if unsafe { guarded(&mut || drop(diagnose())) }.is_some() {
        recover(devices);
    }
    let _ = dram.release();
    Status::Fail
}

/// Runs `work` with the tests' heap, and returns why it was abandoned, if it was.
///
/// # Safety
///
/// As for [`catch`].
#[expect(
    clippy::result_large_err,
    reason = "an abort cannot be boxed: the heap may be what failed"
)]
unsafe fn guarded(work: &mut dyn FnMut()) -> Option<Abort> {
    // SAFETY: as the caller says.
    let abort = heap::for_tests(|| unsafe { catch(work) }).err()?;
    // Any SError that came with it is not the next test's.
    take_pending_serrors();
    Some(abort)
}

/// Stops the accelerator, if it has had a buffer or the test was abandoned. Returns false if that
/// was abandoned in turn, and the drivers then have to be forgotten.
fn stop_engine(devices: &mut Devices, after_abort: bool, error: LogError<'_>) -> bool {
    if !after_abort && !devices.engine.node().is_ok_and(borrowers::include) {
        return true;
    }
    // SAFETY: after an abort, the caller forgets the drivers.
    let abort = unsafe { guarded(&mut || devices.stop_engine()) };
    abort.inspect(|abort| error(&DmaNotStopped { cause: abort })).is_none()
}

/// Stops every device that has had a buffer, and returns whether that worked.
fn stop_borrowers(devices: &mut Devices, error: LogError<'_>) -> bool {
    if !config::STOPS_ANY_DMA {
        return false;
    }
    let mut all_stopped = true;
    let mut stop_each = || {
        devices.board.for_each(|node| {
            if borrowers::include(node)
                && let Err(why) = devices.stop_dma_of(node)
            {
                all_stopped = false;
                error(&DmaNotStopped { cause: &why });
            }
        });
    };
    // SAFETY: after an abort, the drivers are forgotten.
    let Some(abort) = (unsafe { guarded(&mut stop_each) }) else { return all_stopped };
    error(&DmaNotStopped { cause: &abort });
    recover(devices);
    false
}

/// Clears up after an abort.
fn recover(devices: &mut Devices) {
    devices.forget_drivers();
    // SAFETY: no other core is at work, and the test's stack is gone. The harness keeps nothing else
    // in that heap but the drivers.
    if !cores::any_busy() && !unsafe { heap::reclaim() } {
        console::note(
            "a static points into the tests' heap, so what this test allocated stays taken",
        );
    }
}
