//! The built-in drivers, with a module for each chip. Each registers itself by its `compatible` strings.

#[cfg(not(feature = "first-silicon"))]
pub mod npu;
#[cfg(not(feature = "first-silicon"))]
mod raspberry_pi;
#[cfg(any(feature = "emulated-soc", not(feature = "first-silicon")))]
mod reference;
pub(crate) mod register_maps;
#[cfg(not(feature = "first-silicon"))]
pub(crate) mod rk3588;
mod watchdogs;
