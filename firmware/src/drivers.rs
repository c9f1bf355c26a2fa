//! The built-in drivers. Each registers itself by its `compatible` strings.

mod clocks;
mod ddr;
mod mailbox;
pub mod npu;
mod power;
mod raspberry_pi;
mod watchdogs;
