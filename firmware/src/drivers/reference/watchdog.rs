//! The reference SoC's watchdog.

use firstlight_hsi::registers::watchdog::{COMPATIBLE, Control, KEY, Watchdog as Registers};

use crate::hal::prelude::*;

register_driver!(&[COMPATIBLE], Role::Watchdog(new));

fn new(device: &Powered<'_>) -> Result<Box<dyn Watchdog>> {
    // SAFETY: the node is compatible with this layout.
    Ok(Box::new(unsafe { device.registers::<Registers>(0)? }))
}

impl Watchdog for &Registers {
    fn is_running(&self) -> bool {
        self.CONTROL.is_set(Control::ENABLE)
    }

    fn feed(&self) {
        self.FEED.set(KEY);
    }

    fn start(&self, timeout: Duration) {
        self.TIMEOUT.set(timeout.as_millis().try_into().unwrap_or(u32::MAX));
        self.CONTROL.write(Control::ENABLE::SET);
        self.feed();
    }
}
