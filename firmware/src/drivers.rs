//! The built-in drivers. Each registers itself by its `compatible` strings.

#[cfg(any(feature = "emulated-soc", not(feature = "first-silicon")))]
mod clocks;
#[cfg(any(feature = "emulated-soc", not(feature = "first-silicon")))]
mod ddr;
#[cfg(not(feature = "first-silicon"))]
mod mailbox;
#[cfg(not(feature = "first-silicon"))]
pub mod npu;
#[cfg(any(feature = "emulated-soc", not(feature = "first-silicon")))]
mod power;
#[cfg(not(feature = "first-silicon"))]
mod raspberry_pi;
mod watchdogs;
