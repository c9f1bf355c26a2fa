//! Bring-up firmware for AArch64. An image is a `no_std`, `no_main` crate that links this library; the
//! tests and drivers that it registers join the built-in ones. `examples/port` is a whole one.
//!
//! | To write | Import | Start at |
//! |---|---|---|
//! | A test | [`prelude`] | [`register_test!`], [`Context`] |
//! | A driver | [`hal::prelude`] | [`register_driver!`], and the trait of its [`hal::Role`] |
//!
//! [`time`], [`interrupts`], [`dma`], [`memory`] and [`cores`] serve both, and that is all that a port
//! needs. [`pmu`] and [`kernels`] are for measuring code, and [`drivers`] is for tests of firstlight's
//! own NPU.
//!
//! A driver makes the built-in tests of its role run on your chip. This one is enough for
//! `power.voltages`:
//!
//! ```no_run
//! use firstlight_firmware::hal::prelude::*;
//!
//! struct Monitor(&'static ReadOnly<u32>);
//!
//! register_driver!(&["acme,voltage-monitor"], Role::Power(new));
//!
//! fn new(device: &Powered<'_>) -> Result<Box<dyn Power>> {
//!     // SAFETY: the device has this one register.
//!     Ok(Box::new(Monitor(unsafe { device.registers(0)? })))
//! }
//!
//! impl Power for Monitor {
//!     fn rails(&self) -> &[Rail] {
//!         &[Rail { name: "vdd", millivolts: 760..=840 }]
//!     }
//!
//!     fn millivolts(&mut self, _rail: usize) -> Result<u32> {
//!         Ok(self.0.get())
//!     }
//! }
//! ```
//!
//! The feature `first-silicon` gives the build for 256 KiB of SRAM, with only the stages up to `ddr`.
//!
//! # Layers
//!
//! The modules form layers. Each uses only its own and those above it in this list.
//!
//! 1. `config`, `outcome`: what this build has, and how a test or a driver call ends.
//! 2. [`time`], [`memory`], [`dma`], [`cores`], [`interrupts`], `console`, `trace`: services, which
//!    know no test, driver or PMU.
//! 3. [`pmu`], [`kernels`]: counting, and INT8 products on the CPU.
//! 4. [`hal`]: the traits that drivers implement.
//! 5. `harness`: runs tests and recovers from them. It knows no chip and no stage.
//! 6. [`drivers`]: a module for each chip.
//! 7. [`stages`]: the tests.
//! 8. `shell`, `entry`: they put the layers together.

#![no_std]
#![doc(test(attr(no_std, no_main, deny(warnings), allow(dead_code))))]
#![warn(unreachable_pub)]

extern crate alloc;
// Lets a test use the same paths inside this crate and outside it.
extern crate self as firstlight_firmware;

#[cfg_attr(feature = "first-silicon", path = "config/first_silicon.rs")]
mod config;
mod console;
pub mod cores;
pub mod dma;
pub mod drivers;
mod entry;
pub mod hal;
mod harness;
pub mod interrupts;
pub mod kernels;
pub mod memory;
mod outcome;
pub mod pmu;
mod shell;
pub mod stages;
pub mod time;
mod trace;

pub use firstlight_platform::Board;
use firstlight_protocol::CRC;
pub use firstlight_protocol::options::Options;
pub use firstlight_protocol::{Number, Stage, cause, causes};
#[doc(hidden)]
pub use harness::FIRSTLIGHT_TESTS;
pub use harness::{Context, Part, Test};
pub use outcome::{Outcome, Stop};

/// What a test's file needs.
pub mod prelude {
    pub use crate::{Context, Outcome, Part, Stage, Test, causes, ensure, register_test, skip};
}

/// What the macros use of other crates.
#[doc(hidden)]
pub mod private {
    pub use alloc::format;

    pub use linkme;
}
