//! End-to-end tests: they boot the image through the `firstlight` command, and read its log.

mod boards;
mod boot;
mod cable;
mod command;
mod delta;
mod driver;
mod faults;
mod harness;
mod html;
mod kernels;
mod machines;
mod matrix;
mod memory;
mod monitor;
mod operators;
mod partition;
mod pmu;
mod profile;
mod programs;
mod reports;
mod rig;
mod shell;
mod simulation;
mod support;
mod u_boot;
