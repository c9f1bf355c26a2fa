//! The pieces that the page's sections share.

use std::fmt::{self, Formatter};

use firstlight_protocol::log::Verdict;

use crate::log::{Outcome, Test};
use crate::report::junit::legal;
use crate::report::stage::StageResult;
use crate::report::stamp::Stamp;

const STYLE: &str = include_str!("style.css");

/// Begins a page, and leaves its header open.
pub(crate) fn begin(f: &mut Formatter<'_>, class: &str, title: &str) -> fmt::Result {
    writeln!(
        f,
        r#"<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"/>
<meta name="viewport" content="width=device-width, initial-scale=1"/>
<title>firstlight: {title}</title>
<style>{STYLE}</style></head><body>
<header class="{class}"><h1>firstlight: {title}</h1>"#
    )
}

/// Makes text from the log safe in an element or an attribute.
pub(crate) fn text(raw: &str) -> String {
    quick_xml::escape::escape(legal(raw)).into_owned()
}

/// A metric as a count. One that is negative, fractional or beyond 64 bits is none.
pub(crate) fn count(test: &Test, metric: &str) -> Option<u64> {
    test.metrics.get(metric)?.as_u64()
}

/// With commas between the thousands.
pub(crate) fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}\u{a0}%", 100.0 * share)
}

/// The word for an outcome, which is also the class that colours it.
pub(crate) fn word(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Pass => "pass",
        Outcome::Fail => "fail",
        Outcome::Skip => "skip",
        Outcome::Running => "unfinished",
    }
}

pub(crate) fn badge(outcome: Outcome) -> String {
    format!(r#"<span class="badge {0}">{0}</span>"#, word(outcome))
}

pub(crate) fn stage_badge(result: StageResult) -> String {
    format!(r#"<span class="badge {0}">{0}</span>"#, result.word())
}

/// The class that colours a verdict, and the words for it.
pub(crate) fn verdict(verdict: Verdict) -> (&'static str, &'static str) {
    match verdict {
        Verdict::Pass => ("pass", verdict.word()),
        Verdict::Fail => ("fail", verdict.word()),
        Verdict::Incomplete => ("unfinished", "NO VERDICT"),
    }
}

/// The date and the labels.
pub(crate) fn stamp(f: &mut Formatter<'_>, stamp: &Stamp) -> fmt::Result {
    let labels = stamp.labels.iter().map(|(key, value)| format!(" {key}: {value}."));
    note(f, &text(&format!("Report of {}.{}", stamp.date, String::from_iter(labels))))
}

/// A bar of coloured parts, each a class, a start and a length in shares of the whole.
pub(crate) fn bar<'a>(parts: impl IntoIterator<Item = (&'a str, f64, f64)>) -> String {
    let parts = parts.into_iter().map(|(class, start, length)| {
        let [start, end] = [start, start + length].map(|share| 100.0 * share.clamp(0.0, 1.0));
        format!(
            r#"<rect class="{class}" x="{start:.2}%" width="{:.2}%" height="100%"/>"#,
            end - start
        )
    });
    format!(r#"<svg class="bar" aria-hidden="true">{}</svg>"#, String::from_iter(parts))
}

pub(crate) fn note(f: &mut Formatter<'_>, markup: &str) -> fmt::Result {
    writeln!(f, r#"<p class="note">{markup}</p>"#)
}

pub(crate) fn section(
    f: &mut Formatter<'_>,
    id: &str,
    title: &str,
    body: impl FnOnce(&mut Formatter<'_>) -> fmt::Result,
) -> fmt::Result {
    writeln!(f, r#"<section id="{id}"><h2>{title}</h2>"#)?;
    body(f)?;
    writeln!(f, "</section>")
}

/// Headings and cells are markup. A row that is short of cells leaves the last columns empty.
pub(crate) fn table(
    f: &mut Formatter<'_>,
    headings: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> fmt::Result {
    write!(f, r#"<div class="scroll"><table><thead><tr>"#)?;
    headings.iter().try_for_each(|heading| write!(f, "<th>{heading}</th>"))?;
    writeln!(f, "</tr></thead><tbody>")?;
    for mut row in rows {
        row.resize(headings.len(), String::new());
        writeln!(f, "<tr><td>{}</td></tr>", row.join("</td><td>"))?;
    }
    writeln!(f, "</tbody></table></div>")
}
