//! A batch's report for the terminal, of which the last line is the verdict.

use std::fmt::{self, Formatter};

use super::Batch;
use crate::report::markup;
use crate::report::stage::StageResult;

/// How many logs are named for one cause.
const MAX_NAMED: usize = 10;
/// A longer cell pushes the rest of its row to the right, and does not widen the column.
const MAX_COLUMN: usize = 48;

/// Text that cannot forge a line or a column.
fn on_one_line(text: &str) -> String {
    text.replace(char::is_control, "?")
}

fn cell(result: Option<&StageResult>) -> &'static str {
    match result {
        None => "-",
        Some(StageResult::Fail) => "FAIL",
        Some(StageResult::Unfinished) => "CUT",
        Some(StageResult::Partial) => "part",
        Some(other) => other.word(),
    }
}

impl Batch {
    fn write_table(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let has_numbers = self.boards.iter().any(|board| board.serial_number.is_some());
        let row = |log: &str, number: &str, stages: Vec<&str>, verdict: &str| {
            let cells = [log].into_iter().chain(has_numbers.then_some(number)).chain(stages);
            Vec::from_iter(cells.chain([verdict]).map(on_one_line))
        };
        let headings =
            row("log", "serial", self.stages.iter().map(String::as_str).collect(), "verdict");
        let boards = self.boards.iter().map(|board| {
            let stages = self.stages.iter().map(|stage| cell(board.stages.get(stage))).collect();
            let number = board.serial_number.as_deref().unwrap_or("-");
            row(&board.log, number, stages, markup::verdict(board.verdict).1)
        });
        let rows = Vec::from_iter([headings].into_iter().chain(boards));
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
        let widths = (0..rows[0].len()).map(|column| width(column).unwrap_or(0).min(MAX_COLUMN));
        let widths = Vec::from_iter(widths);
        rows.iter().try_for_each(|row| {
            let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
            writeln!(f, "{}", String::from_iter(cells).trim_end())
        })
    }

    fn write_causes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for groups in self.causes.chunk_by(|a, b| a.symptom.is_later == b.symptom.is_later) {
            let is_later = groups[0].symptom.is_later;
            let title =
                if is_later { "later failures, which may be consequences" } else { "causes" };
            writeln!(f, "\n{title}:")?;
            for group in groups {
                let (count, symptom) = (group.logs.len(), on_one_line(&group.symptom.to_string()));
                let named = on_one_line(&group.logs[..count.min(MAX_NAMED)].join(", "));
                let more =
                    count.checked_sub(MAX_NAMED + 1).map(|it| format!(" and {} more", it + 1));
                writeln!(f, "  {count} x {symptom}: {named}{}", more.unwrap_or_default())?;
                if !is_later {
                    writeln!(f, "      {}", on_one_line(&group.example))?;
                }
            }
        }
        Ok(())
    }
}

fn write_list(
    f: &mut Formatter<'_>,
    title: &str,
    lines: impl Iterator<Item = String>,
) -> fmt::Result {
    let mut lines = lines.peekable();
    if lines.peek().is_some() {
        writeln!(f, "\n{title}:")?;
    }
    lines.try_for_each(|line| writeln!(f, "  {}", on_one_line(&line)))
}

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_table(f)?;
        self.write_causes(f)?;
        let reworks =
            self.boards.iter().flat_map(|board| board.rework.iter().map(|it| (&board.log, it)));
        write_list(f, "rework", reworks.map(|(log, rework)| format!("{log}: {rework}")))?;
        write_list(f, "outliers", self.outliers.iter().map(|it| format!("{}: {it}", it.log)))?;
        write_list(
            f,
            "unreadable",
            self.unreadable.iter().map(|it| format!("{}: {}", it.log, it.error)),
        )?;
        write!(f, "\n{}: {}", markup::verdict(self.verdict).1, self.tally())
    }
}
