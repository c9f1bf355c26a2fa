//! The `firstlight` command: boots the firmware under QEMU or on a board, and judges its log.

// The macros that print would panic on a closed stream, and pass control characters on.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod bench;
mod board;
mod check;
mod commands;
mod exec;
mod faults;
mod files;
mod flags;
mod infer;
mod profile;
mod run;
mod shell;
mod terminal;
mod view;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};
use commands::Arguments;
use firstlight_host::{notice, output};
use terminal::USAGE;

fn main() -> ExitCode {
    notice::set_sink(terminal::print_notice);
    let words = Vec::from_iter(std::env::args_os());
    let status = match Arguments::command().try_get_matches_from(&words) {
        Ok(matches) => output::begin(&files::named_by(&matches))
            .and_then(|()| Arguments::from_arg_matches(&matches)?.subcommand.dispatch()),
        Err(error) => explain_usage(&error, &words),
    };
    let status = status.unwrap_or_else(|error| {
        terminal::print_failure(format_args!("firstlight: {error:#}"));
        USAGE
    });
    // An output that could not be written takes a pass away, and leaves any other status as it is.
    ExitCode::from(if output::finish() || status != 0 { status } else { USAGE })
}

/// Prints the help or the version that was asked for, or what is wrong with the command line.
fn explain_usage(error: &clap::Error, words: &[OsString]) -> Result<u8> {
    if !error.use_stderr() {
        // These quote no input. Nothing can be done about a closed stream.
        let _ = error.print();
        return Ok(0);
    }
    files::empty_old_reports(words);
    terminal::print_failure(error.render());
    Ok(USAGE)
}
