//! Empties an earlier run's report before the command line is known to be valid. A slip on the command
//! line may have put another file's name there, so this looks at what the file holds.

use std::fs::File;
use std::io;
use std::path::Path;

use super::destination::{Destination, Identity};
use crate::input;

/// Room for a loader's text before a log.
const HEAD_BYTES: u64 = 1 << 20;

/// The start of a file, or nothing if it cannot be read.
fn head(path: &Path) -> String {
    let bytes = File::open(path).and_then(|file| input::up_to(file, HEAD_BYTES));
    input::text(&bytes.unwrap_or_default()).into_owned()
}

/// Whether this is the start of a JSON report, a fault matrix, a JUnit file, a page or a table of ours.
fn is_report(head: &str) -> bool {
    [
        ("{\n  \"format\": ", "\n  \"verdict\": "),
        ("{\n  \"format\": ", "\n  \"passed\": "),
        ("<?xml", " name=\"firstlight\""),
        ("<!DOCTYPE html>", "<title>firstlight: "),
        ("log,verdict,serial_number,", ",first_failure,"),
    ]
    .iter()
    .any(|(start, mark)| head.starts_with(start) && head.contains(mark))
}

pub(super) fn holds_report(path: &Path) -> bool {
    is_report(&head(path))
}

/// Empties a regular file, if there is one. A log stays until the report takes its place.
pub(crate) fn empty_unless_log(path: &Path) -> io::Result<()> {
    let head = head(path);
    let is_log = head.contains("TAP version 13") && !is_report(&head);
    if path.exists() && !is_log { File::create(path).map(drop) } else { Ok(()) }
}

/// Empties a regular file that holds a report, unless it is also one of the `others`.
pub(crate) fn empty_if_report<'a>(path: &Path, others: impl IntoIterator<Item = &'a Path>) {
    if let Ok(Destination::File(path)) = Destination::of(path)
        && !others.into_iter().any(|other| Identity::of(other) == Identity::of(&path))
        && is_report(&head(&path))
    {
        // The command is being refused already, with a better reason.
        let _ = File::create(path);
    }
}
