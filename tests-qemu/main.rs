//! End-to-end tests: they boot the image through the `firstlight` command, and read its log.

mod boards;
mod boot;
mod cable;
mod command;
mod delta;
mod faults;
mod harness;
mod machines;
mod memory;
mod monitor;
mod partition;
mod programs;
mod reports;
mod rig;
mod shell;
mod simulation;
mod support;
mod u_boot;
