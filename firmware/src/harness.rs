//! Runs the registered tests in order, and writes the log.

mod aborts;
mod context;
mod devices;
mod dram;
mod test;

use alloc::format;
use alloc::vec::Vec;
use core::fmt::Display;

pub use context::Context;
use devices::Devices;
pub use devices::Part;
use firstlight_boot::recovery::catch;
use firstlight_boot::{Handover, Hooks, heap, layout, park};
use firstlight_logic::schedule::{Entry, Options, Plan};
use firstlight_platform::Board;
use firstlight_protocol::log::{FORMAT, Header, Line, Status, Totals};
use qemu_exit::QEMUExit;
pub use test::{FIRSTLIGHT_TESTS, Outcome, Stop, Test};

use crate::hal::{self, Powered, Role};
use crate::interrupts::{self, alarm};
use crate::time::{self, Instant};
use crate::{console, stages};

/// The exit status for options that cannot be followed.
const BAD_OPTIONS: u8 = 2;
/// The place of the virtual timer among the timer's interrupts.
const VIRTUAL_TIMER: usize = 2;

firstlight_boot::hooks!(Hooks {
    main,
    irq: interrupts::handle,
    supervisor_call: stages::supervisor_call,
    fatal: |abort| console::write(Line::BailOut(format_args!(
        "outside any test: {}",
        aborts::describe(abort)
    ))),
});

fn main(handover: Handover) -> ! {
    // Without a tree or a console there is nowhere to say what is wrong.
    let Ok(board) = Board::parse(handover.device_tree) else { park() };
    let Some(uart) = open_console(board) else { park() };
    console::install(uart);
    let (options, bad_option) = Options::parse(&[layout::built_in_options(), board.bootargs()]);

    console::write(Line::Version);
    let entries: Vec<_> =
        FIRSTLIGHT_TESTS.iter().map(|test| Entry { name: test.name, needs: test.needs }).collect();
    let status = match (bad_option, Plan::new(&entries, &options)) {
        (Some(why), _) => refuse(why),
        (_, Err(why)) => refuse(why),
        (None, Ok(plan)) => run(board, handover, &options, plan).verdict().exit_status(),
    };
    if options.semihosting {
        qemu_exit::AArch64::new().exit(status.into());
    }
    park()
}

fn open_console(board: Board<'static>) -> Option<alloc::boxed::Box<dyn hal::Console>> {
    let node = &board.console().ok()?;
    let Role::Console(open) = hal::role_of(node)? else { return None };
    open(&Powered { board, node }).ok()
}

fn refuse(why: impl Display) -> u8 {
    console::write(Line::Refusal(format_args!("{why}")));
    BAD_OPTIONS
}

fn run(
    board: Board<'static>,
    handover: Handover,
    options: &Options<'_>,
    mut plan: Plan<'_>,
) -> Totals {
    let order = plan.order().to_vec();
    console::write(Line::Plan(if options.list { 0 } else { order.len() }));
    console::write(Line::Header(Header {
        version: env!("CARGO_PKG_VERSION"),
        format: FORMAT,
        build: &format!("{:07x}", u32::from_be_bytes(layout::build_id()) >> 4),
        board: board.name(),
        entry: handover.entry_level,
    }));
    let mut totals = Totals::default();
    if options.list {
        for test in order.iter().map(|&index| &FIRSTLIGHT_TESTS[index]) {
            console::write(Line::Listed(test.name, format_args!("{}", test.about)));
        }
    } else if let Err(why) = time::initialise(board) {
        console::write(Line::BailOut(format_args!("{why}")));
        return totals;
    } else {
        prepare_interrupts(board, handover);
        let mut devices = Devices::discover(board, handover.device_tree);
        for (number, index) in (1..).zip(order) {
            let test = &FIRSTLIGHT_TESTS[index];
            let mut report = |status: Status<core::fmt::Arguments<'_>>| {
                totals.add(&status);
                console::write(Line::Result { number, test: test.name, status });
            };
            if let Some(lack) = test.parts.iter().find_map(|&part| devices.lacks(part)) {
                report(Status::Skip(format_args!("{lack}")));
            } else if let Err(held) = plan.admit(index) {
                report(Status::Skip(format_args!("{held}")));
            } else {
                match run_one(test, &mut devices, options.full) {
                    Status::Pass => report(Status::Pass),
                    Status::Skip(why) => report(Status::Skip(format_args!("{why}"))),
                    Status::Fail => {
                        plan.failed(index);
                        report(Status::Fail);
                    }
                }
            }
        }
    }
    console::write(Line::End(totals));
    totals
}

/// Sets up the GIC and the alarm. The tests can run without either, so a failure is only noted.
fn prepare_interrupts(board: Board<'static>, handover: Handover) {
    let note = |why: &dyn Display| console::write(Line::Comment(format_args!("note {why}")));
    if let Some(abort) = aborts::drain() {
        note(&format_args!("pending from before the image started: {}", aborts::describe(&abort)));
    }
    let prepare = || -> hal::Result<()> {
        interrupts::initialise(
            &board.gic().ok_or("the device tree has no GIC")?,
            handover.entry_level == 3,
        )?;
        let interrupt = board.timer().and_then(|timer| board.interrupt(&timer, VIRTUAL_TIMER));
        alarm::initialise(interrupt.ok_or("the device tree gives the virtual timer no interrupt")?)
    };
    // SAFETY: if it is abandoned, the controller is missing or stays locked, and counts as absent.
    match unsafe { catch(prepare) } {
        Ok(Ok(())) => {}
        Ok(Err(why)) => note(&format_args!("overruns cannot be caught: {why}")),
        Err(abort) => {
            note(&format_args!("overruns cannot be caught: GIC: {}", aborts::describe(&abort)))
        }
    }
}

#[expect(
    clippy::result_large_err,
    reason = "an abort cannot be boxed: the heap may be what failed"
)]
fn run_one(test: &Test, devices: &mut Devices, full: bool) -> Status<alloc::string::String> {
    console::write(Line::Start(test.name));
    let t = Context::new(test.name, devices, full);
    let body = || match (test.run)(&t) {
        Ok(()) => None,
        Err(Stop::Skip(why)) => Some(why),
        Err(Stop::Fail(why)) => {
            t.error(why);
            None
        }
    };
    alarm::set_deadline(Some(Instant::after(test.limit)));
    // SAFETY: after an abort, nothing that the test allocated or borrowed is used again, except to
    // stop the engine.
    let result = heap::for_tests(|| unsafe { catch(body) });
    alarm::set_deadline(None);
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
    if let Err(why) = dram.release(devices) {
        error(&why);
    }
    match result {
        Ok(Some(why)) if !failed => Status::Skip(why),
        Ok(_) if !failed => Status::Pass,
        Ok(_) => Status::Fail,
        Err(_) => {
            devices.forget_drivers();
            // SAFETY: the test's stack is gone, and the drivers were all else that it could reach.
            unsafe { heap::reclaim() };
            Status::Fail
        }
    }
}
