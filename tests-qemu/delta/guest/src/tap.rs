//! Flat TAP on the console, and the verdict as QEMU's exit status.

use crate::board::{self, Console};
use core::fmt::{Debug, Display, Write};
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

static CHECKS: AtomicU32 = AtomicU32::new(0);
static FAILED: AtomicBool = AtomicBool::new(false);

pub fn begin() {
    _ = writeln!(Console, "TAP version 13");
}

pub fn check<T: PartialEq + Debug>(name: impl Display, got: T, expected: T) {
    // Only core 0 reports, and Device memory need not support atomic updates.
    let number = CHECKS.load(Relaxed) + 1;
    CHECKS.store(number, Relaxed);
    if got == expected {
        _ = writeln!(Console, "ok {number} {name}");
    } else {
        FAILED.store(true, Relaxed);
        _ = writeln!(Console, "not ok {number} {name}");
        _ = writeln!(Console, "# in hex, got {got:x?}, expected {expected:x?}");
    }
}

pub fn finish() -> ! {
    _ = writeln!(Console, "1..{}", CHECKS.load(Relaxed));
    board::exit(FAILED.load(Relaxed).into())
}

#[panic_handler]
fn bail_out(info: &core::panic::PanicInfo) -> ! {
    _ = writeln!(Console, "Bail out! {}", info.message());
    board::exit(1)
}
