//! The log's way to the UART. It takes no lock and runs no exclusive instruction, so it works after
//! a fault anywhere, and before the MMU is on.

use alloc::boxed::Box;
use core::fmt::{self, Arguments, Display, Write};
use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use firstlight_boot::this_core::BootCore;
use firstlight_boot::without_interrupts;
use firstlight_protocol::log::Line;
use firstlight_uarts::Console;

use crate::time::keep_alive;

/// How often to ask a UART before going on without it. Counted, because the timer is untested.
const MAX_POLLS: u32 = 5_000_000;

static CONSOLE: AtomicPtr<BootCore<Box<dyn Console>>> = AtomicPtr::new(core::ptr::null_mut());
static MID_LINE: AtomicBool = AtomicBool::new(false);
static BEGUN_AHEAD: AtomicBool = AtomicBool::new(false);

/// Has the log go to this UART from now on.
pub(crate) fn set_uart(uart: Box<dyn Console>) {
    CONSOLE.store(Box::into_raw(Box::new(BootCore::new(uart))), Ordering::Release);
}

/// The log's UART, if it has one and this is the boot core.
pub(crate) fn uart() -> Option<&'static dyn Console> {
    // SAFETY: it is null, or points to a box that is never freed.
    unsafe { CONSOLE.load(Ordering::Acquire).as_ref() }?.get().map(Box::as_ref)
}

fn wait(condition: impl Fn() -> bool) {
    (0..MAX_POLLS).find(|_| condition());
}

struct Uart(&'static dyn Console);

impl Write for Uart {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            wait(|| self.0.has_room());
            self.0.send(byte);
        }
        Ok(())
    }
}

/// Writes text, and returns once it has left the UART: whatever comes next may hang the chip.
pub(crate) fn print(text: impl Display) {
    let Some(uart) = uart() else { return };
    keep_alive();
    without_interrupts(|| {
        // A fault in a `Display` implementation leaves its line unfinished.
        let unfinished = if MID_LINE.load(Ordering::Relaxed) { "\r\n" } else { "" };
        MID_LINE.store(true, Ordering::Relaxed);
        let result = write!(Uart(uart), "{unfinished}{text}");
        MID_LINE.store(result.is_err(), Ordering::Relaxed);
        wait(|| uart.is_idle());
    });
}

/// Writes one line of the log.
pub(crate) fn write(line: Line<'_, Arguments<'_>>) {
    print(format_args!("{line}\r\n"));
}

/// Writes a log's first line, unless [`begin_ahead`] has just done that.
pub(crate) fn begin() {
    match BEGUN_AHEAD.load(Ordering::Relaxed) {
        true => BEGUN_AHEAD.store(false, Ordering::Relaxed),
        false => write(Line::Version),
    }
}

/// Writes the next log's first line now.
pub(crate) fn begin_ahead() {
    write(Line::Version);
    BEGUN_AHEAD.store(true, Ordering::Relaxed);
}

/// Logs something about the board that belongs to no test.
pub(crate) fn note(text: impl Display) {
    write(Line::Comment(format_args!("note {text}")));
}

/// The next key that was pressed, if any was.
pub(crate) fn key() -> Option<u8> {
    uart()?.receive()
}
