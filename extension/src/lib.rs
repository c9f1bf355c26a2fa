//! A custom instruction for firstlight's emulated NPU, in safe Rust. Build it as a `cdylib`.
//!
//! ```
//! use firstlight_extension::{Access, Call, Description, Extension, Refusal, Vector, export};
//!
//! struct Reverse;
//!
//! impl Extension for Reverse {
//!     const DESCRIPTION: Description = Description {
//!         uuid: 0x7c1f_0b52_93aa_4e61_8d07_5be2_c4f8_1a39,
//!         name: "reverse",
//!         version: [1, 0, 0],
//!         attributes: firstlight_extension::PARALLEL,
//!         max_sram: 1 << 16,
//!         max_cycles: 1 << 10,
//!         buffers: &[(c"from", Access::Read), (c"to", Access::Write)],
//!         parameters: &[],
//!         vectors: &[
//!             Vector::new(c"three", Ok(()), &[], &[&[1, 2, 3], &[3, 2, 1]]),
//!             Vector::new(c"no room", Err(Refusal::Overflow), &[], &[&[1, 2, 3], &[0]]),
//!         ],
//!     };
//!     type Context = ();
//!
//!     fn verify(call: &Call<'_>) -> Result<(), Refusal> {
//!         let [from, to, ..] = &call.buffers;
//!         if from.len() <= to.len() { Ok(()) } else { Err(Refusal::Overflow) }
//!     }
//!
//!     fn cycles(call: &Call<'_>, _: &()) -> u64 {
//!         4 + call.buffers[0].len().div_ceil(64) as u64
//!     }
//!
//!     fn execute(call: Call<'_>, _: &mut ()) {
//!         let [from, to, ..] = call.buffers;
//!         from.reverse();
//!         to[..from.len()].copy_from_slice(from);
//!     }
//! }
//!
//! export!(Reverse);
//! ```

#![warn(unreachable_pub)]

pub mod abi;
mod glue;

use std::ffi::CStr;

use abi::{BUFFERS, PARAMETERS};
#[doc(hidden)]
pub use glue::descriptor;

/// An attribute: only a job that was started as privileged may use it.
pub const PRIVILEGED: u16 = 1;
/// An attribute: the other engines work beside it. Without this, it runs alone.
pub const PARALLEL: u16 = 2;
/// An attribute: after it has run, the job waits while the firmware does a second half.
pub const HYBRID: u16 = 4;

/// One custom instruction. A panic in any of its functions faults the job.
pub trait Extension {
    /// Its name, operands, limits and self-tests.
    const DESCRIPTION: Description;
    /// What [`verify`](Self::verify) hands on to the rest of one execution. It is put on a 64-byte
    /// boundary, and counts towards the context quota.
    type Context: Copy;

    /// Checks the operands, before every execution.
    fn verify(call: &Call<'_>) -> Result<Self::Context, Refusal>;
    /// How many of the NPU's cycles it takes.
    fn cycles(call: &Call<'_>, context: &Self::Context) -> u64;
    /// Computes the results.
    fn execute(call: Call<'_>, context: &mut Self::Context);
}

/// What the assembler, the device and the firmware know of an extension.
pub struct Description {
    /// Its UUID, which no other extension may have.
    pub uuid: u128,
    /// Its mnemonic: up to 32 bytes, a letter and then `a-z`, `0-9` and `_`.
    pub name: &'static str,
    /// Its major, minor and patch version.
    pub version: [u16; 3],
    /// Any of [`PRIVILEGED`], [`PARALLEL`] and [`HYBRID`].
    pub attributes: u16,
    /// The most bytes that one instruction's buffers have together.
    pub max_sram: u32,
    /// The most cycles that one instruction takes.
    pub max_cycles: u32,
    /// The name and access of each buffer: up to four. In assembly, NAME is one's address and NAME_bytes its size.
    pub buffers: &'static [(&'static CStr, Access)],
    /// The names of its INT32 parameters: up to seven.
    pub parameters: &'static [&'static CStr],
    /// Its self-tests, of which at least one is accepted.
    pub vectors: &'static [Vector],
}

/// How an instruction uses a buffer.
#[derive(Clone, Copy)]
pub enum Access {
    /// The instruction reads it.
    Read = 1,
    /// The instruction writes it.
    Write = 2,
    /// A hybrid's CPU half writes it.
    CpuWrite = 3,
}

/// Why an instruction is refused. The job's `FAULT_CODE` has the number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// EINVAL: an operand makes no sense.
    Invalid = 22,
    /// EOVERFLOW: a result would not fit its buffer or its type.
    Overflow = 75,
}

/// The operands of one execution.
pub struct Call<'a> {
    /// Copies of its ranges of SRAM. Only those with [`Access::Write`] are copied back.
    pub buffers: [&'a mut [u8]; BUFFERS],
    /// Its parameters.
    pub parameters: [i32; PARAMETERS],
}

/// A self-test, which the firmware's `ext` stage runs on the device.
#[repr(transparent)]
pub struct Vector(abi::FlVector);

/// Exports an [`Extension`]. A library has one.
#[macro_export]
macro_rules! export {
    ($extension:ty) => {
        #[unsafe(export_name = "firstlight_extension")]
        static FIRSTLIGHT_EXTENSION: $crate::abi::FlExtension = $crate::descriptor::<$extension>();
    };
}
