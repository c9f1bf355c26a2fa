//! The emulated SoC: power, clocks, DDR and an NPU. Built as a shared library, it is a model for
//! the bridge in `qemu/`. As a Rust library it runs against any [`Host`].

#![deny(unsafe_code)]
#![warn(unreachable_pub)]

#[allow(unsafe_code)]
mod bridge;
mod bus;
#[cfg(test)]
mod c_header;
mod cache;
mod cast;
mod clocks;
mod config;
mod ddr;
#[allow(unsafe_code)]
pub mod extensions;
pub mod faults;
mod host;
pub mod map;
mod memory_bench;
mod npu;
#[allow(unsafe_code)]
mod observations;
mod power;
mod ram;
pub mod rk3588;
mod simd;
mod soc;
pub mod testbench;
pub mod trace;
mod watchdog;

pub use cache::Maintenance;
pub use config::{BadConfig, Config};
pub use host::{Access, BusError, Host};
pub use observations::Observations;
pub use simd::Simd;
pub use soc::Soc;
