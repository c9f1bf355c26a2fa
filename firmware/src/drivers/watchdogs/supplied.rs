//! The watchdogs that are touched only if it is certain that they have power and clocks.

mod armada;
mod imx;
mod plain;
mod renesas;
mod rti;
mod sbsa;
mod sp805;

use super::supply::{self, GATED, Supply};
use super::{read, register};
use crate::hal::prelude::*;

/// A watchdog that has no power, or no clock to count with.
struct Off;

impl Watchdog for Off {
    fn is_running(&self) -> bool {
        false
    }

    fn feed(&self) {}
}

/// Makes a driver with `new`, if it is certain that the device can be touched.
fn when_supplied<W: Watchdog + 'static>(
    device: &Powered<'_>,
    new: impl FnOnce() -> Result<W>,
) -> Result<Box<dyn Watchdog>> {
    match supply::of(device)? {
        Supply::On => Ok(Box::new(new()?)),
        Supply::Unknown(name) => Err(format!("there is no telling if {name} has it on").into()),
        Supply::Gated => Err(GATED.into()),
        Supply::Off => Ok(Box::new(Off)),
    }
}
