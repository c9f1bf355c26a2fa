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
pub mod instruction;
mod operands;
pub mod registers;
pub mod rules;

/// The contract's major version. Software must refuse a device with any other.
pub const VERSION_MAJOR: u32 = 1;
/// The contract's minor version. A later one only adds to an earlier one.
pub const VERSION_MINOR: u32 = 0;

/// What the NPU's `ID` register reads: "FNPU" in memory order.
pub const NPU_ID: u32 = u32::from_le_bytes(*b"FNPU");

/// The rows, columns and depth of one tile of the MAC array.
pub const TILE: u32 = 16;
/// How many tiles the array multiplies in a cycle.
pub const TILES_PER_CYCLE: u32 = 2;
/// The array's peak, in multiply-accumulates a cycle.
pub const PEAK_MACS: u32 = TILE.pow(3) * TILES_PER_CYCLE;
/// DDR's bandwidth: how many aligned bytes it moves in ten of the NPU's cycles.
pub const DDR_BYTES_IN_TEN_CYCLES: u64 = 512;
/// How many elements the vector engine reads in a cycle.
pub const VECTOR_LANES: u32 = 64;
/// The size of one column's parameters for `requant`: bias, multiplier and exponent, as INT32.
pub const CHANNEL_BYTES: u32 = 12;
/// The size of the instruction memory, in bytes.
pub const ICCM_BYTES: u32 = 64 << 10;
/// The size of the NPU's SRAM, in bytes.
pub const SRAM_BYTES: u32 = 2 << 20;
/// How many equal, contiguous banks the SRAM has.
pub const SRAM_BANKS: u32 = 16;
/// How many regions of system memory a job can name.
pub const REGIONS: usize = 8;
/// The highest event ID. 0 stands for no event.
const LAST_EVENT: u32 = 1024;
