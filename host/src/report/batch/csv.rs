//! A batch as CSV, with a row for each log.

use std::collections::{BTreeSet, HashMap};
use std::io;

use super::outliers::Name;
use super::{Batch, BoardResult};

/// The most figures that get a column.
const MAX_FIGURES: usize = 1000;
const COLUMNS: [&str; 16] = [
    "log",
    "verdict",
    "serial_number",
    "board",
    "build",
    "options",
    "passed",
    "failed",
    "skipped",
    "memory_tested",
    "memory_present",
    "first_failure",
    "cause",
    "problem",
    "outliers",
    "rework",
];

/// A cell that no spreadsheet takes for a formula, and that has no control character.
fn text(raw: &str) -> String {
    let plain = raw.replace(char::is_control, "?");
    let is_formula = |piece: &str| {
        piece
            .trim_start_matches([' ', '"'])
            .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    // In some countries a spreadsheet splits at semicolons, and then ignores the quotes around them.
    let pieces =
        plain.split(';').map(|it| format!("{}{it}", if is_formula(it) { "'" } else { "" }));
    Vec::from_iter(pieces).join(";")
}

fn number(value: Option<impl ToString>) -> String {
    value.map_or(String::new(), |value| value.to_string())
}

impl Batch {
    /// The cells under [`COLUMNS`].
    fn cells(&self, index: usize, board: &BoardResult) -> Vec<String> {
        let first = board.failures.first();
        let cause =
            first.and_then(|it| it.causes.first()).map(|it| format!("{} {}", it.part, it.kind));
        let outliers = &self.outliers[self.outliers.partition_point(|it| it.board < index)..];
        let outliers =
            outliers.iter().take_while(|it| it.board == index).map(|it| it.name.to_string());
        let optional = |value: Option<&String>| text(value.map_or("", String::as_str));
        vec![
            text(&board.log),
            text(&board.verdict.word().to_lowercase()),
            optional(board.serial_number.as_ref()),
            text(board.model()),
            optional(board.firmware.as_ref().map(|firmware| &firmware.build)),
            optional(board.options.as_ref().map(|options| options.join(" ")).as_ref()),
            board.passed.to_string(),
            board.failed.to_string(),
            board.skipped.to_string(),
            number(board.coverage.memory.map(|memory| memory.tested)),
            number(board.coverage.memory.map(|memory| memory.present)),
            optional(first.map(|failure| &failure.test)),
            optional(cause.as_ref()),
            optional(first.map(|failure| &failure.error).or(board.reason.as_ref())),
            text(&Vec::from_iter(outliers).join(" ")),
            text(&board.rework.join(". ")),
        ]
    }

    pub(crate) fn to_csv(&self) -> io::Result<Vec<u8>> {
        let names = self.boards.iter().flat_map(|board| &board.figures).map(|figure| &figure.name);
        let names = Vec::from_iter(BTreeSet::from_iter(names).into_iter().take(MAX_FIGURES));
        let (stamp_keys, stamp_values): (Vec<_>, Vec<_>) = self.stamp.properties().unzip();
        let stamp = || stamp_values.iter().map(|value| text(value));

        let headings = COLUMNS.into_iter().map(String::from).chain(stamp_keys);
        let headings = headings.chain(self.stages.iter().map(|stage| format!("stage.{stage}")));
        let headings = headings.chain(names.iter().map(ToString::to_string));
        let mut rows = vec![Vec::from_iter(headings.map(|heading| text(&heading)))];
        for (index, board) in self.boards.iter().enumerate() {
            let values: HashMap<&Name, f64> =
                board.figures.iter().map(|it| (&it.name, it.value)).collect();
            let stage = |name| text(board.stages.get(name).map_or("", |result| result.word()));
            let mut row = self.cells(index, board);
            row.extend(stamp().chain(self.stages.iter().map(stage)));
            row.extend(names.iter().map(|name| number(values.get(name))));
            rows.push(row);
        }
        for unreadable in &self.unreadable {
            let cell = |column| match column {
                "log" => text(&unreadable.log),
                "verdict" => text("unreadable"),
                "problem" => text(&unreadable.error),
                _ => String::new(),
            };
            let mut row = Vec::from_iter(COLUMNS.into_iter().map(cell).chain(stamp()));
            row.resize(rows[0].len(), String::new());
            rows.push(row);
        }
        let mut writer = csv::Writer::from_writer(Vec::new());
        rows.iter().try_for_each(|row| writer.write_record(row))?;
        writer.into_inner().map_err(csv::IntoInnerError::into_error)
    }
}
