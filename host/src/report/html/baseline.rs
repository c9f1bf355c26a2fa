//! What has changed since `--baseline`, and what could not be compared.

use std::fmt::{self, Formatter};

use super::markup::{badge, note, table, text};
use crate::log::Outcome;
use crate::report::baseline::Comparison;

pub(crate) fn write(f: &mut Formatter<'_>, comparison: &Comparison) -> fmt::Result {
    note(f, &text(&comparison.summary()))?;
    comparison.void.iter().try_for_each(|why| writeln!(f, "<p><b>{}</b></p>", text(why)))?;
    if !comparison.changes.is_empty() {
        let rows = comparison.changes.iter().map(|change| {
            vec![
                text(&change.test),
                text(&change.metric),
                change.before.to_string(),
                change.after.as_ref().map_or("not reported".into(), ToString::to_string),
                change.percent.map(|it| format!("{it:+.2}\u{a0}%")).unwrap_or_default(),
                if change.regression { badge(Outcome::Fail) } else { String::new() },
            ]
        });
        table(f, &["Test", "Metric", "Before", "After", "Change", "Regression"], rows)?;
    }
    comparison.left_out().into_iter().try_for_each(|(reason, tests)| {
        writeln!(f, "<p><b>Not compared ({reason}):</b> {}</p>", text(&tests.join(", ")))
    })
}
