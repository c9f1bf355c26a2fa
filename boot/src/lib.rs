//! From reset to Rust: the arm64 Image header, relocation, the way down to EL1, the MMU, the
//! vectors, the heap, and recovery from an exception or a panic.
//!
//! Code runs at EL1 on SP_EL0. Exceptions run on SP_EL1, so a stack overflow can be reported.

#![no_std]
#![warn(unreachable_pub)]

extern crate alloc;

pub mod abort;
pub mod cache;
#[cfg_attr(feature = "first-silicon", path = "config/first_silicon.rs")]
mod config;
pub mod cores;
#[cfg(not(feature = "first-silicon"))]
pub mod efi;
mod entry;
mod exceptions;
pub mod heap;
mod hooks;
pub mod layout;
mod levels;
mod lock;
mod masks;
pub mod mmu;
pub mod recovery;
pub mod this_core;
pub mod tree;

pub use hooks::{Handover, Hooks, Interrupted};
pub use masks::{park, without_interrupts};

/// Gives an error its `Display` as its `Debug` too. A boxed error links both, and a derived `Debug`
/// brings in more formatting code than first silicon has room for.
#[macro_export]
macro_rules! debug_as_display {
    ($error:ty) => {
        impl core::fmt::Debug for $error {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                core::fmt::Display::fmt(self, f)
            }
        }
    };
}
