//! Standard output, in colour where it is a terminal.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use firstlight_protocol::log::{Line, Status};

use crate::log::Seen;
use crate::report::Report;

/// Prints a line. A reader that has left, such as `head`, does not change the verdict.
pub fn print_line(text: impl Display) -> Result<()> {
    match writeln!(anstream::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Prints a line of a live log, so that the results stand out.
pub fn show(seen: Seen<'_>) -> Result<()> {
    let (text, style) = match seen {
        Seen::Ours(text, Line::Result { status: Status::Pass, .. }) => {
            (text, AnsiColor::Green.on_default())
        }
        Seen::Ours(text, Line::Result { status: Status::Skip(_), .. }) => {
            (text, AnsiColor::Yellow.on_default())
        }
        Seen::Ours(text, Line::Result { .. } | Line::Error(..) | Line::BailOut(_)) => {
            (text, AnsiColor::Red.on_default())
        }
        Seen::Ours(text, Line::Start(_) | Line::Metric { .. }) => (text, Style::new().dimmed()),
        Seen::Ours(text, _) | Seen::Other(text) => (text, Style::new()),
    };
    print_line(format_args!("{style}{text}{style:#}"))
}

/// Prints the verdict after a live log: as comments, so that the whole output is still TAP.
pub fn as_comments(report: &Report) -> Result<()> {
    report.to_string().lines().try_for_each(|line| print_line(format_args!("# {line}")))
}
