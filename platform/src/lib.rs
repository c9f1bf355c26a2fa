//! What a device tree says about a board. The firmware and the host run the same code.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod board;
mod device;
mod memory;

pub use board::{BadTree, Board, Gic, NoConsole};
pub use device::{Device, Interrupt};
pub use memory::subtract;
