//! From the loader's handover to the end: options, console, the board's services, then a run or
//! the shell.

pub(crate) mod aborts;
mod benchmark;
mod context;
mod coverage;
mod devices;
mod dram;
#[cfg(feature = "first-silicon")]
mod first_line;
mod instrument;
mod integrity;
mod suite;
mod suspects;
mod test;

use core::fmt::Display;

pub use context::Context;
pub(crate) use devices::Devices;
pub use devices::Part;
use firstlight_boot::recovery::catch;
use firstlight_boot::{Handover, Hooks, layout, park};
use firstlight_platform::Board;
use firstlight_protocol::log::{Line, Verdict};
use firstlight_protocol::options::Options;
use firstlight_uarts::Choice;
use qemu_exit::QEMUExit;
pub(crate) use suite::Suite;
pub use test::{FIRSTLIGHT_TESTS, Outcome, Stop, Test};

use crate::console::{self, note};
use crate::interrupts::{self, alarm};
use crate::time::{self, Duration, wait_until};
use crate::{cores, hal, stages, watchdog};

/// The exit status for options that cannot be followed.
const BAD_OPTIONS: u8 = 2;

firstlight_boot::hooks!(Hooks {
    #[cfg(feature = "first-silicon")]
    before_mmu: first_line::print,
    main,
    other_core: cores::serve,
    irq: interrupts::handle,
    supervisor_call: stages::supervisor_call,
    fatal: |abort| _ = bail_out(format_args!("outside any test: {}", aborts::describe(abort))),
});

fn main(handover: Handover) -> ! {
    let board = Board::parse(handover.device_tree);
    let bootargs = board.as_ref().map_or("", Board::bootargs);
    let (options, bad_option) = Options::parse([layout::built_in_options(), bootargs]);
    let chosen = options.console.map(Choice::from_option).transpose();
    if console::open(chosen.unwrap_or_default(), board.as_ref().ok().copied()).is_none() {
        // There is nowhere to say so.
        park()
    }
    let status = match (board, bad_option, chosen) {
        (_, Some(why), _) => refuse(why),
        (_, _, Err(why)) => refuse(why),
        (Err(why), ..) => {
            console::begin();
            bail_out(format_args!("x0 has to point to the board's device tree: {why}"))
        }
        #[cfg(feature = "first-silicon")]
        _ if options.shell => refuse("a first-silicon build has no room for the shell"),
        #[cfg(not(feature = "first-silicon"))]
        (Ok(board), ..) if options.shell => {
            crate::shell::run(&mut Suite::new(board, handover), &options)
        }
        (Ok(board), ..) => Suite::new(board, handover).run(&options),
    };
    if options.semihosting {
        qemu_exit::AArch64::new().exit(status.into());
    }
    while watchdog::any_running() {
        // Waiting feeds it. A reset would start the run again, and again.
        let _ = wait_until(Duration::MAX, || false);
    }
    park()
}

/// Logs a boot that runs nothing, and returns its exit status.
fn refuse(why: impl Display) -> u8 {
    console::begin();
    console::write(Line::Refusal(format_args!("{why}")));
    BAD_OPTIONS
}

fn bail_out(why: impl Display) -> u8 {
    console::write(Line::BailOut(format_args!("{why}")));
    Verdict::Incomplete.exit_status()
}

/// Sets up what every test relies on. Only time is essential; the rest is noted if it is missing.
#[inline(never)]
fn start_services(
    board: Board<'static>,
    entry_level: u8,
    options: &Options<'_>,
) -> Result<(), time::NoTime> {
    time::initialise(board, options.stretch.unwrap_or(1))?;
    if let Some(abort) = aborts::drain() {
        note(format_args!("pending from before the image started: {}", aborts::describe(&abort)));
    }
    #[cfg(not(feature = "first-silicon"))]
    if let Some(from) = firstlight_boot::tree::moved_from() {
        let image = layout::image();
        note(format_args!(
            "the loader's device tree at {from:#x} overlapped the image at {:#x}-{:#x}, and was moved",
            image.start, image.end
        ));
    }
    cores::discover(board, entry_level);
    watchdog::discover(board);
    crate::pmu::overflow::discover(board);
    let prepare = || -> hal::Result<()> {
        interrupts::initialise(board.gic().ok_or("the device tree has no GIC")?, entry_level == 3)?;
        let interrupt =
            board.virtual_timer().ok_or("the device tree gives the virtual timer no interrupt")?;
        alarm::initialise(interrupt, options.limits.unwrap_or(true))
    };
    // SAFETY: if it is abandoned, the controller is missing or stays locked, and counts as absent.
    match unsafe { catch(prepare) } {
        Ok(Ok(())) => {}
        Ok(Err(why)) => note(format_args!("overruns cannot be caught: {why}")),
        Err(abort) => {
            note(format_args!("overruns cannot be caught: GIC: {}", aborts::describe(&abort)))
        }
    }
    Ok(())
}
