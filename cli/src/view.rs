//! How `run`, `monitor` and `flash` show a run: for a person on a terminal, and otherwise as TAP.

mod ending;
mod progress;
mod stages;

use std::io::IsTerminal;

use anyhow::Result;
use clap::Args;
use firstlight_host::log::InputLine;
use firstlight_host::report::Report;
use firstlight_protocol::log::Verdict;

use self::stages::Stages;
use crate::terminal::{as_comments, conclude, show};

#[derive(Args)]
pub(crate) struct Showing {
    /// Print the raw log, on a terminal too
    #[arg(long)]
    pub tap: bool,
}

pub(crate) struct View(Option<Stages>);

impl Showing {
    /// `wants_the_log` is for flags whose results are only there.
    pub(crate) fn begin(&self, wants_the_log: bool) -> View {
        let can_draw = std::io::stdout().is_terminal()
            && std::env::var_os("TERM").is_some_and(|it| it != "dumb");
        View((can_draw && !self.tap && !wants_the_log).then(Stages::new))
    }
}

impl View {
    pub(crate) fn show(&mut self, seen: InputLine<'_>) -> Result<()> {
        match &mut self.0 {
            // The run goes on to its reports. Printing the verdict meets the same error, and tells of it.
            Some(stages) => stages.take(&seen).or(Ok(())),
            None => show(seen),
        }
    }

    /// Gives the verdict, and returns the exit status.
    pub(crate) fn conclude(self, report: &Report) -> Result<u8> {
        match self.0 {
            Some(stages) => {
                let has_passed = report.verdict == Verdict::Pass;
                conclude(report, |report| {
                    stages.finish(has_passed).and_then(|()| ending::print(report))
                })
            }
            None => conclude(report, as_comments),
        }
    }
}
