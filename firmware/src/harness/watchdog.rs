//! Keeps a watchdog that the loader left running from resetting the board. It is fed on signs of
//! life, not from an interrupt, so that it still ends a real hang.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::{Cell, UnsafeCell};
use core::fmt::Display;

use firstlight_boot::recovery::{catch, take_pending_serrors};
use firstlight_boot::this_core::BootCore;
use firstlight_boot::{heap, without_interrupts};
use firstlight_platform::{Board, Device};
use spin::Once;

use crate::console::note;
use crate::hal::{self, Powered, Role, Watchdog};
use crate::time::{self, Duration, Instant};

/// The least time between two feeds. Signs of life come far more often, and a watchdog is a slow device.
const INTERVAL: Duration = Duration::from_millis(1);

type Watchdogs = [Box<dyn Watchdog>];

struct Running {
    /// Only changed between tests. It is no `RefCell`, whose borrow an abort would never end.
    watchdogs: UnsafeCell<Vec<Box<dyn Watchdog>>>,
    due: Cell<Instant>,
}

static RUNNING: Once<BootCore<Running>> = Once::new();

/// Finds the watchdogs that are running, and warns of those that it cannot ask.
pub(crate) fn discover(board: Board<'static>) {
    let watchdogs = UnsafeCell::new(find_running(board, &|text| note(format_args!("{text}"))));
    RUNNING.call_once(|| BootCore::new(Running { watchdogs, due: Cell::new(Instant::now()) }));
}

/// Finds them again, after a write from the shell that may have started or stopped one.
pub(crate) fn rediscover(board: Board<'static>) {
    let Some(running) = RUNNING.get().and_then(BootCore::get) else { return };
    // SAFETY: the list is only borrowed within `feed` and `any_running`, which do not call this.
    let set = |watchdogs| without_interrupts(|| unsafe { *running.watchdogs.get() = watchdogs });
    // The write may also have gated one, which must not be fed during the search.
    set(Vec::new());
    set(heap::kept(|| find_running(board, &|_| ())));
}

fn find_running(board: Board<'static>, say: &dyn Fn(&dyn Display)) -> Vec<Box<dyn Watchdog>> {
    let mut running = Vec::new();
    board.for_each(|node| running.extend(examine(board, node, say)));
    if !running.is_empty() {
        time::on_keep_alive(feed);
    }
    running
}

fn examine(
    board: Board<'static>,
    node: &Device<'static>,
    say: &dyn Fn(&dyn Display),
) -> Option<Box<dyn Watchdog>> {
    let name = node.name();
    let warn = |why: &dyn Display| {
        say(&format_args!(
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
            return dog.inspect(|_| say(&format_args!("{name} is running, and will be serviced")));
        }
        Ok(Err(why)) => warn(&why),
        Err(abort) => {
            // Any SError that came with it is not the first test's.
            take_pending_serrors();
            warn(&abort);
        }
    }
    None
}

/// The watchdogs that are running, if there are any, and when they are next fed.
fn running() -> Option<(&'static Watchdogs, &'static Cell<Instant>)> {
    let Running { watchdogs, due } = RUNNING.get()?.get()?;
    // SAFETY: only the boot core gets here, and no caller keeps the list over a call of `rediscover`.
    let watchdogs = unsafe { &*watchdogs.get() };
    (!watchdogs.is_empty()).then_some((watchdogs, due))
}

fn feed() {
    if let Some((watchdogs, due)) = running().filter(|(_, due)| Instant::now() >= due.get()) {
        // A wrong sequence of keys resets some chips, so no overrun may cut one short.
        without_interrupts(|| watchdogs.iter().for_each(|dog| dog.feed()));
        due.set(Instant::after(INTERVAL));
    }
}

pub(crate) fn any_running() -> bool {
    running().is_some()
}
