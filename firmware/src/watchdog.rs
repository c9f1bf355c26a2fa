//! Keeps a watchdog that the loader left running from resetting the board. It is fed on signs of
//! life, not from an interrupt, so that it still ends a real hang.

use alloc::boxed::Box;
use alloc::vec::Vec;

use firstlight_boot::recovery::catch;
use firstlight_platform::{Board, Device};
use spin::Once;

use crate::console::note;
use crate::cores::BootCore;
use crate::hal::{self, Powered, Role, Watchdog};
use crate::harness::aborts;

static RUNNING: Once<BootCore<Vec<Box<dyn Watchdog>>>> = Once::new();

/// Finds the watchdogs that are running, and warns of those that it cannot ask.
pub fn discover(board: Board<'static>) {
    let mut running = Vec::new();
    board.for_each(|node| running.extend(examine(board, node)));
    RUNNING.call_once(|| BootCore::new(running));
}

fn examine(board: Board<'static>, node: &Device<'static>) -> Option<Box<dyn Watchdog>> {
    let name = node.name();
    let warn = |why: &dyn core::fmt::Display| {
        note(format_args!(
            "{name} cannot be serviced, and will reset the board if the loader left it running: {why}"
        ));
    };
    let new = hal::roles_of(node)
        .find_map(|role| if let Role::Watchdog(new) = role { Some(new) } else { None });
    let Some(new) = new else {
        if name.starts_with("watchdog") || name.starts_with("wdt") {
            warn(&"it has no driver");
        }
        return None;
    };
    // SAFETY: an abort leaks no more than the driver.
    match unsafe {
        catch(|| {
            new(&Powered { board, node, reset: None }).map(|dog| dog.is_running().then_some(dog))
        })
    } {
        Ok(Ok(dog)) => {
            return dog.inspect(|_| note(format_args!("{name} is running, and will be serviced")));
        }
        Ok(Err(why)) => warn(&why),
        Err(abort) => warn(&aborts::describe(&abort)),
    }
    None
}

fn running() -> &'static [Box<dyn Watchdog>] {
    RUNNING.get().and_then(BootCore::get).map_or(&[], Vec::as_slice)
}

pub fn feed() {
    running().iter().for_each(|dog| dog.feed());
}

pub fn any_running() -> bool {
    !running().is_empty()
}
