//! The log's way to the UART. It takes no lock, so it works after a fault anywhere.

use alloc::boxed::Box;
use core::fmt::{self, Arguments, Write};
use core::sync::atomic::{AtomicBool, Ordering};

use firstlight_boot::without_interrupts;
use firstlight_protocol::log::Line;
use spin::Once;

use crate::hal::Console;

/// How often to ask a UART before going on without it. Counted, because the timer is untested.
const PATIENCE: u32 = 5_000_000;

static CONSOLE: Once<Box<dyn Console>> = Once::new();
static MID_LINE: AtomicBool = AtomicBool::new(false);

pub fn install(console: Box<dyn Console>) {
    CONSOLE.call_once(|| console);
}

fn wait(condition: impl Fn() -> bool) {
    (0..PATIENCE).find(|_| condition());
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

/// Writes one line, and returns once it has left the UART: whatever comes next may hang the chip.
pub fn write(line: Line<'_, Arguments<'_>>) {
    let Some(console) = CONSOLE.get() else { return };
    without_interrupts(|| {
        // A fault in a `Display` implementation leaves its line unfinished.
        let unfinished = if MID_LINE.swap(true, Ordering::Relaxed) { "\r\n" } else { "" };
        let result = write!(Uart(&**console), "{unfinished}{line}\r\n");
        MID_LINE.store(result.is_err(), Ordering::Relaxed);
        wait(|| console.is_idle());
    });
}
