//! The `firstlight` command: boots the firmware under QEMU, and judges its log.

mod args;
mod cache;
mod check;
mod image;
mod judge;
mod log;
mod probe;
mod qemu;
mod report;
mod run;
mod terminal;

use std::process::ExitCode;

use args::{Arguments, Subcommand};
use clap::Parser;

/// The exit status for wrong usage, bad input or missing set-up. `clap` uses the same.
const USAGE: u8 = 2;

fn main() -> ExitCode {
    let status = match Arguments::parse().subcommand {
        Subcommand::Setup => {
            qemu::setup().and_then(|path| terminal::print_line(path.display())).map(|()| 0)
        }
        Subcommand::Run(arguments) => run::run(&arguments),
        Subcommand::Probe { trees } => probe::probe(&trees),
        Subcommand::Check { log, judging } => check::check(&log, &judging),
    };
    ExitCode::from(status.unwrap_or_else(|error| {
        eprintln!("firstlight: {error:#}");
        USAGE
    }))
}
