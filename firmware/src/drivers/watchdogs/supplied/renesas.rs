//! The watchdog of Renesas's R-Car and RZ/G2. It counts up, and resets when it overflows.

use super::when_supplied;
use crate::hal::prelude::*;

register_bitfields![u8, Status [WRITE_PENDING 5, ENABLED 7]];

register_structs! {
    Registers {
        (0x0 => count: WriteOnly<u32>),
        (0x4 => status: ReadOnly<u8, Status::Register>),
        (0x5 => _rest),
        (0x8 => @END),
    }
}

/// The key in the upper half, and a count of 0. The loader's own starting count cannot be read.
const RESTART: u32 = 0x5a5a_0000;

register_driver!(&["renesas,rcar-gen3-wdt", "renesas,rcar-gen4-wdt"], Role::Watchdog(new));

fn new(device: &Powered<'_>) -> Result<Box<dyn Watchdog>> {
    // SAFETY: the node is compatible with this layout.
    when_supplied(device, || unsafe { device.registers::<Registers>(0) })
}

impl Watchdog for &Registers {
    fn is_running(&self) -> bool {
        self.status.is_set(Status::ENABLED)
    }

    fn feed(&self) {
        if !self.status.is_set(Status::WRITE_PENDING) {
            self.count.set(RESTART);
        }
    }
}
