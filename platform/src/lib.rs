//! What a device tree says about a board. The firmware and the host run the same code.

#![no_std]
#![forbid(unsafe_code)]
#![warn(unreachable_pub)]

extern crate alloc;

mod board;
mod console;
mod cores;
mod device;
mod early;
mod interrupts;
mod memory;
mod pmu;
mod ranges;
mod tree;
pub mod uefi;

pub use board::Board;
pub use console::{NoConsole, StdoutPath};
pub use cores::{Conduit, Core, Start};
pub use device::{Device, Interrupt};
pub use early::{BadWrites, EarlyWrite};
pub use interrupts::{Gic, Redistributors};
pub use memory::{Claim, free_pages};
pub use ranges::{bytes_in, union};
pub use tree::BadTree;
