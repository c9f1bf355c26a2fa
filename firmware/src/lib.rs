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

#![no_std]
#![doc(test(attr(no_std, no_main, deny(warnings), allow(dead_code))))]
#![cfg_attr(
    feature = "first-silicon",
    allow(dead_code, unused_imports, unused_macros, reason = "later stages are what use them")
)]

extern crate alloc;
// Lets a test use the same paths inside this crate and outside it.
extern crate self as firstlight_firmware;

mod console;
pub mod cores;
pub mod dma;
pub mod drivers;
pub mod hal;
mod harness;
pub mod interrupts;
#[cfg(not(feature = "first-silicon"))]
pub mod kernels;
pub mod memory;
pub mod pmu;
#[cfg(not(feature = "first-silicon"))]
mod shell;
mod stages;
pub mod time;
mod trace;
mod watchdog;

pub use firstlight_platform::Board;
use firstlight_protocol::CRC;
pub use firstlight_protocol::Number;
pub use firstlight_protocol::options::Options;
pub use harness::{Context, Outcome, Part, Stop, Test};

/// What a test's file needs.
pub mod prelude {
    pub use crate::{Context, Outcome, Part, Test, ensure, register_test, skip};
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/porting.md")]
struct Porting;

#[doc(hidden)]
pub mod private {
    pub use alloc::format;

    pub use linkme;

    pub use crate::hal::FIRSTLIGHT_DRIVERS;
    pub use crate::harness::FIRSTLIGHT_TESTS;
}

/// A physical address as the CPU's pointers hold it. The map is an identity map.
#[expect(clippy::cast_possible_truncation, reason = "pointers have 64 bits here")]
const fn cpu_address(physical: u64) -> usize {
    physical as usize
}

const fn cpu_range(physical: &core::ops::Range<u64>) -> core::ops::Range<usize> {
    cpu_address(physical.start)..cpu_address(physical.end)
}
