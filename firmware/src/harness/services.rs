//! Starts the services: time, the other cores, watchdogs and interrupts.

use firstlight_boot::layout;
use firstlight_boot::recovery::{catch, take_pending_serrors};
use firstlight_platform::Board;
use firstlight_protocol::options::Options;

use super::watchdog;
use crate::cause::harness::GicUnusable;
use crate::console::note;
use crate::time::{self, alarm};
use crate::{config, cores, hal, interrupts, pmu};

/// Sets up what every test relies on. Only time is essential; the rest is noted if it is missing.
#[inline(never)]
pub(crate) fn start(
    board: Board<'static>,
    entry_level: u8,
    options: &Options<'_>,
) -> Result<(), time::NoTime> {
    time::initialise(board, options.stretch.unwrap_or(1))?;
    if let Some(abort) = take_pending_serrors() {
        note(format_args!("pending from before the image started: {abort}"));
    }
    if config::HAS_LOADER
        && let Some(from) = firstlight_boot::tree::moved_from()
    {
        let image = layout::image();
        note(format_args!(
            "the loader's device tree at {from:#x} overlapped the image at {:#x}-{:#x}, and was moved",
            image.start, image.end
        ));
    }
    cores::discover(board, entry_level);
    watchdog::discover(board);
    pmu::overflow::discover(board);
    let prepare = || -> hal::Result<()> {
        interrupts::initialise(
            board.gic().ok_or(GicUnusable { reason: "the device tree has no GIC" })?,
            entry_level == 3,
        )?;
        let interrupt = board.virtual_timer().ok_or(GicUnusable {
            reason: "the device tree gives the virtual timer no interrupt",
        })?;
        alarm::initialise(
            interrupt.id,
            || interrupts::enable(interrupt),
            options.limits.unwrap_or(true),
        )
    };
    // SAFETY: if it is abandoned, the controller is missing or stays locked, and counts as absent.
    match unsafe { catch(prepare) } {
        Ok(Ok(())) => {}
        Ok(Err(why)) => note(format_args!("overruns cannot be caught: {why}")),
        Err(abort) => note(format_args!("overruns cannot be caught: GIC: {abort}")),
    }
    Ok(())
}
