//! The hardware/software contract of firstlight's SoC, which `docs/hsi.md` describes: its
//! registers, the NPU's instructions, their rules, and their assembler.

#![no_std]
#![forbid(unsafe_code)]
#![warn(unreachable_pub)]

pub mod assembler;
mod encoding;
pub mod extension;
pub mod fault;
pub mod footprint;
pub mod geometry;
pub mod instruction;
mod operands;
pub mod registers;
mod row_operands;
pub mod rules;

pub use geometry::Geometry;

/// The contract's major version. Software must refuse a device with any other.
pub const VERSION_MAJOR: u32 = 1;
/// The contract's minor version. A later one only adds to an earlier one.
pub const VERSION_MINOR: u32 = 1;

/// What the NPU's `ID` register reads: "FNPU" in memory order.
pub const NPU_ID: u32 = u32::from_le_bytes(*b"FNPU");

/// DDR's bandwidth: how many aligned bytes it moves in ten of the NPU's cycles.
pub const DDR_BYTES_IN_TEN_CYCLES: u64 = 512;
/// How many elements the vector engine reads in a cycle.
pub const VECTOR_LANES: u32 = 64;
/// The size of one column's parameters for `requant`: bias, multiplier and exponent, as INT32.
pub const CHANNEL_BYTES: u32 = 12;
/// How many regions of system memory a job can name.
pub const REGIONS: usize = 8;
/// The highest event ID. 0 stands for no event.
pub const LAST_EVENT: u32 = 1024;
