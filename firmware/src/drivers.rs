//! The built-in drivers. Each registers itself by its `compatible` strings.

mod clocks;
mod ddr;
pub mod npu;
mod pl011;
mod power;
