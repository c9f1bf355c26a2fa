//! The watchdog in the RTI block of TI's K3 chips. It counts down, and takes a feed only in the
//! last part of its time: an earlier one is a violation, like a missed one.

use super::when_supplied;
use crate::hal::prelude::*;

register_structs! {
    Registers {
        (0x00 => _timers),
        (0x90 => control: ReadOnly<u32>),
        (0x94 => preload: ReadOnly<u32>),
        (0x98 => _status),
        (0x9c => key: WriteOnly<u32>),
        (0xa0 => count: ReadOnly<u32>),
        (0xa4 => _reaction),
        (0xa8 => window: ReadOnly<u32>),
        (0xac => @END),
    }
}

const ENABLED: u32 = 0xa985_59da;
const KEYS: [u32; 2] = [0xe51a, 0xa35c];
/// The count starts at `preload`, shifted left by this.
const PRELOAD_SHIFT: u32 = 13;
/// The values of `window` for the whole time, and for its last half, quarter and so on.
const WINDOWS: [u32; 6] = [0x5, 0x50, 0x500, 0x5000, 0x5_0000, 0x50_0000];

register_driver!(&["ti,j7-rti-wdt"], Role::Watchdog(new));

fn new(device: &Powered<'_>) -> Result<Box<dyn Watchdog>> {
    when_supplied(device, || {
        // SAFETY: the node is compatible with this layout.
        let dog = unsafe { device.registers::<Registers>(0)? };
        let size = dog.window.get();
        ensure!(!dog.is_running() || dog.opens_at().is_some(), "its window size is {size:#x}");
        Ok(dog)
    })
}

impl Registers {
    /// The count below which the window is open.
    fn opens_at(&self) -> Option<u32> {
        let size = self.window.get();
        let halvings = WINDOWS.iter().position(|&known| known == size)?;
        Some((self.preload.get() & 0xfff).max(1) << PRELOAD_SHIFT >> halvings)
    }
}

impl Watchdog for &Registers {
    fn is_running(&self) -> bool {
        self.control.get() == ENABLED
    }

    fn feed(&self) {
        // An eighth of the window is left as a margin, since a feed at its very edge can count as early.
        if self.opens_at().is_some_and(|edge| self.count.get() < edge - edge / 8) {
            KEYS.into_iter().for_each(|key| self.key.set(key));
        }
    }
}
