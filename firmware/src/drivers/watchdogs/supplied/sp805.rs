//! Arm's SP805 watchdog.

use super::when_supplied;
use crate::hal::prelude::*;

register_bitfields![u32, Control [COUNTING 0, RESETS 1]];

register_structs! {
    Registers {
        (0x000 => _load),
        (0x008 => control: ReadOnly<u32, Control::Register>),
        /// Any write also reloads the counter.
        (0x00c => clear_interrupt: WriteOnly<u32>),
        (0x010 => _status),
        /// It reads 1 while the others ignore writes. Any value but the key locks them.
        (0xc00 => lock: ReadWrite<u32>),
        (0xc04 => @END),
    }
}

const KEY: u32 = 0x1acc_e551;

register_driver!(&["arm,sp805"], Role::Watchdog(new));

fn new(device: &Powered<'_>) -> Result<Box<dyn Watchdog>> {
    // SAFETY: the node is compatible with this layout.
    when_supplied(device, || unsafe { device.registers::<Registers>(0) })
}

impl Watchdog for &Registers {
    fn is_running(&self) -> bool {
        self.control.matches_all(Control::COUNTING::SET + Control::RESETS::SET)
    }

    fn feed(&self) {
        let was_locked = self.lock.get() & 1 != 0;
        self.lock.set(KEY);
        self.clear_interrupt.set(1);
        if was_locked {
            self.lock.set(1);
        }
    }
}
