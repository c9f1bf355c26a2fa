//! firstlight on Acme's chip. The library brings the boot code and the tests, and finds these
//! drivers by the `compatible` strings of the device tree.

#![no_std]
#![no_main]

mod ddr;
#[cfg(not(feature = "first-silicon"))]
mod matmul;
mod pcie;
mod power;
mod uart;
