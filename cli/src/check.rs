//! `firstlight check`: the verdict of a saved log, or a report on many.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use firstlight_host::check;
use firstlight_protocol::log::Verdict;

use crate::flags::Reporting;
use crate::terminal::{USAGE, brief, conclude, print_line, tell};

#[derive(Args)]
pub(crate) struct Check {
    /// The log, or - for standard input. Several logs, or a folder of them, give a table of boards
    #[arg(id = "saved", value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,
    /// The image that the log has to be from, flat or ELF. An ELF file also gives a fault's line
    #[arg(long, value_name = "FILE")]
    image: Option<PathBuf>,
    #[command(flatten)]
    reporting: Reporting,
}

pub(crate) fn check(Check { logs, image, reporting }: &Check) -> Result<u8> {
    if let [log] = &logs[..]
        && !log.is_dir()
    {
        let report = check::check(log, image.as_deref(), &reporting.get(), |_| Ok(()))?;
        return conclude(&report, |report| print_line(brief(report)));
    }
    let batch = check::check_all(logs, image.as_deref(), &reporting.get())?;
    let status = batch.worst().map_or(USAGE, Verdict::exit_status);
    match print_line(brief(&batch)) {
        Err(error) if status != 0 => tell!("firstlight: {error:#}"),
        printed => printed?,
    }
    Ok(status)
}
