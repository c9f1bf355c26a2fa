//! The SoC on a host of the tests' own, without QEMU.

mod bench;
mod cache;
mod compiled;
mod debug;
mod faults;
mod npu;
mod operators;
mod order;
mod timing;
mod trace;
