//! End-to-end tests: they boot the image through the `firstlight` command, and read its log.

mod cable;
mod command;
mod delta;
mod faults;
mod harness;
mod machines;
mod monitor;
mod partition;
mod reports;
mod support;
mod u_boot;
