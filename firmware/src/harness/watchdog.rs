//! Feeds the watchdogs that the loader left running, and starts one on request. They are fed on signs
//! of life, not from an interrupt, so that they still end a real hang.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::{Cell, UnsafeCell};
use core::fmt::Display;

use firstlight_boot::recovery::{catch, take_pending_serrors};
use firstlight_boot::this_core::BootCore;
use firstlight_boot::{heap, park, without_interrupts};
use firstlight_platform::{Board, Device};
use spin::Once;

use crate::config;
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

/// Finds them again, after something may have started or stopped one.
pub(crate) fn rediscover(board: Board<'static>) {
    // That may also have gated one, which must not be fed during the search.
    set_running(Vec::new());
    set_running(heap::kept(|| find_running(board, &|_| ())));
}

fn set_running(watchdogs: Vec<Box<dyn Watchdog>>) {
    let Some(running) = RUNNING.get().and_then(BootCore::get) else { return };
    // SAFETY: the list is only borrowed within `feed` and `any_running`, which do not call this.
    without_interrupts(|| unsafe { *running.watchdogs.get() = watchdogs });
}

/// Gives `timeout` to a watchdog: one that is running, or else the first that starts. Returns its name.
fn start(board: Board<'static>, timeout: Duration) -> Option<&'static str> {
    let first = |must_be_running: bool| {
        board.find_map(|node| {
            let start = |dog: &dyn Watchdog| {
                if !must_be_running || dog.is_running() {
                    without_interrupts(|| dog.start(timeout));
                }
            };
            examine(board, node, &start, &|_| ()).map(|_| node.name())
        })
    };
    first(true).or_else(|| first(false))
}

/// Has a watchdog reset the board if the firmware hangs for `timeout`. Returns whether there is one.
pub(super) fn arm(board: Board<'static>, timeout: Duration) -> bool {
    let name = start(board, timeout);
    rediscover(board);
    name.inspect(|name| note(format_args!("{name} will reset the board after a hang"))).is_some()
}

/// Lets a watchdog run out. It returns if there is none.
pub(super) fn reset_board(board: Board<'static>) {
    if start(board, Duration::from_secs(1)).is_some() {
        park()
    }
}

fn find_running(board: Board<'static>, say: &dyn Fn(&dyn Display)) -> Vec<Box<dyn Watchdog>> {
    let mut running = Vec::new();
    board.for_each(|node| running.extend(examine(board, node, &|_| (), say)));
    if !running.is_empty() {
        time::on_keep_alive(feed);
    }
    running
}

/// The driver of a node's watchdog, if that is running after `prepare`.
fn examine(
    board: Board<'static>,
    node: &Device<'static>,
    prepare: &dyn Fn(&dyn Watchdog),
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
            new(&Powered { board, node, reset: None }).map(|dog| {
                if config::RESUMES {
                    prepare(&*dog);
                }
                dog.is_running().then_some(dog)
            })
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
