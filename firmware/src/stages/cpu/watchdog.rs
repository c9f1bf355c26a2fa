//! The reference SoC's watchdog: it has to count down, and to start again when it is fed.

use firstlight_hsi::registers::watchdog::{COMPATIBLE, Control, KEY, Watchdog as Registers};
use tock_registers::interfaces::{Readable, Writeable};

use crate::cause::cpu::{WatchdogNotCounting, WatchdogNotFed};
use crate::prelude::*;
use crate::time::{Duration, Instant, idle_briefly};

/// If the test is abandoned, the harness does not know to feed it, so this outlasts most runs.
const TIMEOUT_MS: u32 = 3_600_000;
const WAIT_US: u32 = 200;

register_test!(
    Test::new("cpu.watchdog", watchdog)
        .about("Checks that the watchdog counts down, and starts again when it is fed")
        .on(&[Part::Compatible(COMPATIBLE)])
        .only_if_present()
);

fn watchdog(t: &Context<'_>) -> Outcome {
    let node = t.node(COMPATIBLE)?;
    // SAFETY: the node is compatible with this layout.
    let dog: &Registers = unsafe { t.switch_on(&node)?.registers(0)? };
    let was_running = dog.CONTROL.is_set(Control::ENABLE);
    if !was_running {
        dog.TIMEOUT.set(TIMEOUT_MS);
        dog.CONTROL.write(Control::ENABLE::SET);
    }
    // Sleeping would have the harness feed it.
    let (first, end) = (dog.LEFT.get(), Instant::after(Duration::from_micros(WAIT_US.into())));
    while Instant::now() < end {
        idle_briefly();
    }
    let waited = dog.LEFT.get();
    dog.FEED.set(KEY);
    let fed = dog.LEFT.get();
    if !was_running {
        dog.CONTROL.write(Control::ENABLE::CLEAR);
    }
    ensure!(
        waited < first,
        WatchdogNotCounting { before_us: first, after_us: waited, waited_us: WAIT_US }
    );
    ensure!(fed > waited, WatchdogNotFed { before_us: waited, after_us: fed });
    Ok(())
}
