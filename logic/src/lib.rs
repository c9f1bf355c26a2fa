//! The parts of the firmware that touch no hardware. They build for the host, and are tested there.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod arithmetic;
pub mod gemm;
pub mod memtest;
pub mod operator_case;
pub mod options;
pub mod schedule;
pub mod shell;
pub mod stacks;
pub mod summary;
pub mod syndrome;
pub mod training;
pub mod transfer;
