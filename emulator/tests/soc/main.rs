//! The SoC on a host of the tests' own, without QEMU.

mod bench;
mod faults;
mod npu;
mod order;
