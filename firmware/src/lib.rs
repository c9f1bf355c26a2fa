//! Bring-up firmware for AArch64. An image is a `no_main` crate that links this library; the tests
//! and drivers that it registers join the built-in ones.

#![no_std]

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
pub mod kernels;
pub mod memory;
pub mod pmu;
mod shell;
mod stages;
pub mod time;
mod trace;
mod watchdog;

use firstlight_protocol::CRC;
pub use harness::{Context, Outcome, Part, Stop, Test};

/// What a test's file needs.
pub mod prelude {
    pub use crate::{Context, Outcome, Part, Test, ensure, register_test, skip};
}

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
