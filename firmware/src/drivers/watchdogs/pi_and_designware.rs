//! The watchdogs of the Raspberry Pi and of DesignWare, which the first-silicon build has too.

use alloc::boxed::Box;

use tock_registers::interfaces::{Readable, Writeable};
use tock_registers::registers::{ReadOnly, WriteOnly};
use tock_registers::{register_bitfields, register_structs};

use super::supply::{self, Supply};
use crate::hal::{Powered, Result, Role, Watchdog};
use crate::{config, register_driver};

register_bitfields![u32,
    PiReset [FULL_RESET 5],
    PiCountdown [TICKS OFFSET(0) NUMBITS(20) [], PASSWORD OFFSET(24) NUMBITS(8) [Valid = 0x5a]],
    DesignWareControl [ENABLED 0],
];

register_structs! {
    Pi {
        (0x00 => _power),
        (0x1c => reset: ReadOnly<u32, PiReset::Register>),
        (0x20 => _reset_status),
        (0x24 => countdown: WriteOnly<u32, PiCountdown::Register>),
        (0x28 => @END),
    },
    DesignWare {
        (0x00 => control: ReadOnly<u32, DesignWareControl::Register>),
        (0x04 => _period),
        (0x0c => restart: WriteOnly<u32>),
        (0x10 => @END),
    }
}

const DESIGNWARE_RESTART: u32 = 0x76;

register_driver!(
    &["brcm,bcm2835-pm-wdt", "brcm,bcm2835-pm", "brcm,bcm2712-pm"],
    Role::Watchdog(new::<Pi>)
);
register_driver!(&["snps,dw-wdt"], Role::Watchdog(designware));

/// Many chips have this block, and Altera's loaders leave it running. So it is asked even if its
/// clock controller is unknown, and left alone only behind a gate that is seen to be closed.
fn designware(device: &Powered<'_>) -> Result<Box<dyn Watchdog>> {
    if config::WATCHDOG_GATES && supply::of(device)? >= Supply::Gated {
        return Err(supply::GATED.into());
    }
    new::<DesignWare>(device)
}

fn new<R: 'static>(device: &Powered<'_>) -> Result<Box<dyn Watchdog>>
where
    &'static R: Watchdog,
{
    // SAFETY: each layout above is registered for the nodes that are compatible with it.
    Ok(Box::new(unsafe { device.registers::<R>(0)? }))
}

impl Watchdog for &Pi {
    fn is_running(&self) -> bool {
        self.reset.is_set(PiReset::FULL_RESET)
    }

    fn feed(&self) {
        // The longest time, which is just under 16 seconds.
        self.countdown.write(PiCountdown::PASSWORD::Valid + PiCountdown::TICKS::SET);
    }
}

impl Watchdog for &DesignWare {
    fn is_running(&self) -> bool {
        self.control.is_set(DesignWareControl::ENABLED)
    }

    fn feed(&self) {
        self.restart.set(DESIGNWARE_RESTART);
    }
}
