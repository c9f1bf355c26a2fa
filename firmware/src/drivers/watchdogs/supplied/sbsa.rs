//! The generic watchdog of Arm's Server Base System Architecture (SBSA).

use super::when_supplied;
use crate::hal::prelude::*;
use crate::time::ticks;

register_bitfields![u32,
    Status [ENABLED 0],
    Identity [ARCHITECTURE OFFSET(16) NUMBITS(4) []],
];

register_structs! {
    ControlFrame {
        (0x000 => status: ReadWrite<u32, Status::Register>),
        (0x004 => _reserved),
        /// Ticks of the system counter until the first signal, and again until the reset.
        (0x008 => offset: WriteOnly<u32>),
        /// From architecture version 1 on, 16 more bits of that.
        (0x00c => offset_high: WriteOnly<u32>),
        (0x010 => _compare),
        (0xfcc => identity: ReadOnly<u32, Identity::Register>),
        (0xfd0 => @END),
    }
}

register_driver!(&["arm,sbsa-gwdt"], Role::Watchdog(new));

struct Sbsa {
    control: &'static ControlFrame,
    refresh: &'static WriteOnly<u32>,
}

fn new(device: &Powered<'_>) -> Result<Box<dyn Watchdog>> {
    // SAFETY: the node's `reg` has the control frame, and then the refresh frame.
    when_supplied(device, || unsafe {
        Ok(Sbsa { control: device.registers(0)?, refresh: device.registers(1)? })
    })
}

impl Watchdog for Sbsa {
    fn is_running(&self) -> bool {
        self.control.status.is_set(Status::ENABLED)
    }

    fn feed(&self) {
        self.refresh.set(0);
    }

    fn start(&self, timeout: Duration) {
        let is_wide = self.control.identity.read(Identity::ARCHITECTURE) >= 1;
        let offset = ticks(timeout / 2).min((1 << if is_wide { 48 } else { 32 }) - 1);
        if is_wide {
            self.control.offset_high.set((offset >> 32) as u32);
        }
        self.control.offset.set((offset & 0xffff_ffff) as u32);
        self.control.status.write(Status::ENABLED::SET);
    }
}
