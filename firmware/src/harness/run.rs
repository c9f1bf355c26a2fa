//! Runs one test, and clears up after it, however it ended.

use alloc::string::String;
use core::fmt::{Arguments, Display};

use firstlight_boot::abort::Abort;
use firstlight_boot::heap;
use firstlight_boot::recovery::{catch, take_pending_serrors};
use firstlight_protocol::log::{Line, Status};
use firstlight_protocol::options::Options;

use super::dram::Lease;
use super::instrument::Instrument;
use super::{Context, Devices, Test, diagnosis};
use crate::time::{Instant, alarm};
use crate::{Stop, console, cores, hal};

#[expect(
    clippy::result_large_err,
    reason = "an abort cannot be boxed: the heap may be what failed"
)]
#[inline(never)]
pub fn run_one(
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
        error(abort);
        take_pending_serrors();
        // SAFETY: the drivers are forgotten below.
        if let Err(abort) = heap::for_tests(|| unsafe { catch(|| devices.stop_dma()) }) {
            error(&format_args!("DMA could not be stopped: {abort}"));
            take_pending_serrors();
        }
    }
    if let Some(core) = cores::recall() {
        error(&format_args!("{core} did not stop"));
    }
    let buffers = dram.spans();
    if let Err(why) = dram.release() {
        error(&why);
    }
    if let Some(abort) = take_pending_serrors() {
        error(&format_args!("when its buffers left the cache: {abort}"));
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
        diagnosis::check_supplies(devices, exception, &say)?;
        if none_has_failed && !buffers.is_empty() {
            diagnosis::check_dram(dram.whole(devices, &options.exclude)?, &buffers, &say);
        }
        Ok(())
    };
    // SAFETY: after an abort, the drivers are forgotten. What goes wrong here adds nothing to the log.
    if heap::for_tests(|| unsafe { catch(|| drop(investigate())) }).is_err() {
        take_pending_serrors();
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
