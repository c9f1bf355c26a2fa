//! What each of the NPU's custom instructions did.

use std::fmt::{self, Formatter};

use super::markup::{badge, count, grouped, section, table, text};
use crate::log::Test;

/// The extensions that a test has counts of.
fn names(test: &Test) -> impl Iterator<Item = &str> {
    test.metrics.keys().filter_map(|metric| metric.strip_prefix("ext.")?.strip_suffix(".runs"))
}

/// Writes nothing for a run that had none.
pub(crate) fn write(f: &mut Formatter<'_>, tests: &[&Test]) -> fmt::Result {
    let rows = tests.iter().flat_map(|test| names(test).map(move |name| (name, test)));
    let rows = Vec::from_iter(rows.map(|(name, test)| {
        let figure =
            |what| count(test, &format!("ext.{name}.{what}")).map(grouped).unwrap_or_default();
        [
            vec![text(name), text(&test.name), badge(test.status)],
            ["runs", "cycles", "good", "bad"].map(figure).into(),
        ]
        .concat()
    }));
    let headings = [
        "Extension",
        "Test",
        "Result",
        "Instructions",
        "Modelled cycles",
        "Good vectors right",
        "Bad ones refused",
    ];
    match rows.is_empty() {
        true => Ok(()),
        false => section(f, "extensions", "Extensions", |f| table(f, &headings, rows)),
    }
}
