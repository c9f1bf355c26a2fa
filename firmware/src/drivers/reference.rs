//! The reference SoC, which the emulator models and `docs/soc.md` describes. Its NPU has a module of
//! its own.

mod clocks;
mod ddr;
mod power;
#[cfg(not(feature = "first-silicon"))]
mod watchdog;
