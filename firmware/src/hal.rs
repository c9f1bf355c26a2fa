//! The narrow traits through which stages reach hardware.

mod accelerator;
mod ddr;
mod driver;
pub mod prelude;

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::any::Any;
use core::ops::RangeInclusive;
use core::time::Duration;

pub use accelerator::{JobCounts, MatmulEngine, check_loans};
pub use ddr::{ChannelRate, DdrController, Ecc, EccError};
#[doc(hidden)]
pub use driver::FIRSTLIGHT_DRIVERS;
pub(crate) use driver::roles_of;
pub use driver::{BadNode, Constructor, Driver, Powered, Role};
pub use firstlight_gemm::{Capabilities, Overflow, Shape};
pub use firstlight_memtest::Pins;
pub use firstlight_protocol::options::Tuning;

pub use firstlight_platform::{Device, Interrupt};

pub use firstlight_uarts::{Console, NoRate, Rate};

pub use crate::outcome::{Result, Unsupported};

fn unsupported<T>(why: &'static str) -> Result<T> {
    Err(Unsupported(why).into())
}

/// A supply rail.
#[derive(Clone, Debug)]
pub struct Rail {
    /// Its name, in `[a-z0-9_]`.
    pub name: &'static str,
    /// What it may carry.
    pub millivolts: RangeInclusive<u32>,
}

/// Trouble that a power controller has noticed.
#[derive(Clone, Copy, Debug)]
pub struct Alarm {
    /// What it is, such as "under-voltage".
    pub name: &'static str,
    /// Whether it is so now, and not only at some time since the board was switched on.
    pub now: bool,
}

/// The chip's temperature.
#[derive(Clone, Copy, Debug)]
pub struct Temperature {
    /// What it is.
    pub celsius: i32,
    /// What it has to stay below.
    pub limit: i32,
}

/// How far a power domain has come up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DomainState {
    /// It is off, or its supply has not settled.
    Unsettled,
    /// It is still isolated.
    Isolated,
    /// It is in reset.
    InReset,
    /// It is running.
    Running,
}

/// A power controller. A domain's ID is the cell that follows its phandle in `power-domains`.
pub trait Power: Any {
    /// Its rails, in the order that they have to come up.
    fn rails(&self) -> &[Rail];
    /// Measures a rail.
    fn millivolts(&mut self, rail: usize) -> Result<u32>;
    /// Switches a rail on, and waits until it is good.
    fn enable_rail(&mut self, _rail: usize) -> Result<()> {
        unsupported("the board's own firmware switches the rails on")
    }
    /// The alarms that are raised.
    fn alarms(&mut self) -> Result<Vec<Alarm>> {
        unsupported("the power controller has no alarm flags")
    }
    /// Measures the chip's temperature.
    fn temperature(&mut self) -> Result<Temperature> {
        unsupported("the power controller has no thermometer")
    }
    /// Powers a domain, and waits until it has settled. One that is on stays as it is.
    fn power_domain(&mut self, _domain: usize) -> Result<()> {
        unsupported("the power controller has no domains")
    }
    /// Takes a powered and clocked domain out of isolation, and then out of reset.
    fn release_domain(&mut self, _domain: usize) -> Result<()> {
        unsupported("the power controller has no domains")
    }
    /// How far a domain has come up. The harness asks after a bus error in it.
    fn domain_state(&mut self, _domain: usize) -> Result<DomainState> {
        unsupported("the power controller does not show the state of its domains")
    }
    /// A domain's reset, for the driver of the device in it to keep.
    fn reset_line(&self, _domain: usize) -> Option<Rc<dyn ResetLine>> {
        None
    }
}

/// The reset of a block that is powered and clocked.
pub trait ResetLine {
    /// Puts the block into reset, and waits until it is out again.
    fn pulse(&self) -> Result<()>;
}

/// A clock.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// Its name, in `[a-z0-9_]`.
    pub name: &'static str,
    /// What it should run at.
    pub hz: u64,
}

/// A clock controller. An output's index is the cell that follows its phandle in `clocks`.
pub trait Clocks: Any {
    /// Its outputs.
    fn outputs(&self) -> &[Clock];
    /// Measures an output against the reference, in hertz.
    fn measure(&mut self, output: usize) -> Result<u64>;
    /// Sets up an output's PLL, and waits until it has locked.
    fn lock(&mut self, _output: usize) -> Result<()> {
        unsupported("the board's own firmware locks the PLLs")
    }
    /// The oscillator that everything else comes from, and its hertz by the generic timer.
    fn measure_reference(&mut self) -> Result<(Clock, u64)> {
        unsupported("the clock controller cannot measure its reference")
    }
    /// Lets an output reach its block.
    fn ungate(&mut self, _output: usize) -> Result<()> {
        unsupported("the clock controller has no gates")
    }
    /// Keeps an output from its block.
    fn gate(&mut self, _output: usize) -> Result<()> {
        unsupported("the clock controller cannot close its gates")
    }
    /// Whether an output's gate is set to be open, and whether cycles get past it.
    fn look_past_gate(&mut self, _output: usize) -> Result<(bool, bool)> {
        unsupported("the clock controller cannot measure past its gates")
    }
    /// Whether an output's PLL was locked and has lost that. The harness asks after a failure.
    fn has_lost_lock(&mut self, _output: usize) -> bool {
        false
    }
}

/// A watchdog timer.
pub trait Watchdog {
    /// Whether it is counting down to a reset.
    fn is_running(&self) -> bool;
    /// Starts its time again. It is called up to once a millisecond, with interrupts masked, and only
    /// while the watchdog is running. One that has a window does nothing while that is closed.
    fn feed(&self);
    /// Has it reset the board when it is not fed for `timeout`, or for the nearest time that it can
    /// count. It may be running already. Only `--watchdog` and `--boots` lead here.
    fn start(&self, _timeout: Duration) {}
}
