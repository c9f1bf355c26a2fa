//! Tells a core from an emulator that counts instructions, by how it behaves.

use core::arch::asm;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

use firstlight_boot::without_interrupts;

use crate::time::Instant;

/// What a report has to say when [`is_emulated`].
pub(crate) const MEANINGLESS_CPI: &str =
    "cycles are an emulator's virtual time, so CPI means nothing";

/// Enough of the timer's ticks that reading it does not matter.
const TICKS: u64 = 256;

/// The ticks that a chain of this operation takes, at best.
macro_rules! chain {
    ($operation:literal) => {
        |rounds: u64| {
            let once = |_| {
                let start = Instant::now();
                // SAFETY: changes only the registers that it declares, and the flags.
                unsafe {
                    asm!("0: .rept 8", concat!($operation, " {x}, {x}, {one}"), ".endr",
                         "subs {left}, {left}, #1", "b.ne 0b", x = inout(reg) u64::MAX => _,
                         one = in(reg) 1_u64, left = inout(reg) rounds => _, options(nostack));
                }
                Instant::now().0 - start.0
            };
            (0..3).map(once).min().unwrap_or_default()
        }
    };
}

/// Whether a division takes no longer than an addition, as under QEMU's `-icount` and on no silicon.
/// Then cycles are only virtual time, and cycles per instruction mean nothing.
pub fn is_emulated() -> bool {
    const UNKNOWN: u8 = 2;
    static ANSWER: AtomicU8 = AtomicU8::new(UNKNOWN);
    if ANSWER.load(Relaxed) == UNKNOWN {
        let (additions, divisions) = (chain!("add"), chain!("udiv"));
        // A profile's interrupts would be timed too.
        without_interrupts(|| {
            let mut rounds = 256;
            while additions(rounds) < TICKS && rounds < 1 << 20 {
                rounds *= 2;
            }
            ANSWER.store((4 * divisions(rounds) < 5 * additions(rounds)).into(), Relaxed);
        });
    }
    ANSWER.load(Relaxed) == 1
}
