//! The top of the page: the root cause, what to check next, what was covered, and on what.

use std::fmt::{self, Formatter};

use super::markup::{self, note, text};
use crate::report::summary::tally;
use crate::report::{Finding, Findings, Report};

/// A heading at the side, and the markup that it is about.
fn entry(f: &mut Formatter<'_>, heading: &str, markup: &str) -> fmt::Result {
    writeln!(f, "<dt>{heading}</dt><dd>{markup}</dd>")
}

fn paragraphs<T: AsRef<str>>(lines: impl IntoIterator<Item = T>) -> String {
    lines.into_iter().map(|line| format!("<p>{}</p>", text(line.as_ref()))).collect()
}

fn folded(summary: &str, markup: &str) -> String {
    if markup.is_empty() {
        String::new()
    } else {
        // Only the latest browsers can open a fold for print.
        format!(
            r#"<details><summary>{summary}</summary>{markup}</details><div class="printed"><p>{summary}</p>{markup}</div>"#
        )
    }
}

fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

fn write_findings(f: &mut Formatter<'_>, findings: &Findings<'_>) -> fmt::Result {
    let Findings { root, others, consequences, held_back } = findings;
    let name = text(&root.test.name);
    let mut cause = format!(r#"<p class="cause">{name}: {}</p>"#, text(root.error));
    cause += &paragraphs(&root.test.locations);
    cause += &folded(
        &counted(root.other_errors().count(), "more error"),
        &paragraphs(root.other_errors()),
    );
    let line =
        |it: &Finding<'_>| format!("<p><b>{}</b>: {}</p>", text(&it.test.name), text(it.error));
    let advised =
        others.iter().map(|it| format!(r#"{}<p class="note">{}</p>"#, line(it), text(it.advice)));
    let later = counted(others.len() + consequences.len(), "other failure");
    let rest = String::from_iter(advised.chain(consequences.iter().map(line)));
    cause += &folded(&format!("{later}, which may be a consequence of {name}"), &rest);
    if *held_back != 0 {
        cause += &format!(r#"<p class="note">{} could not run.</p>"#, counted(*held_back, "test"));
    }
    entry(f, "Root cause", &cause)?;
    let repeat = format!("<p>To repeat it alone, give <code>--only {name}</code>.</p>");
    entry(f, "Check next", &(paragraphs([root.advice]) + &repeat))
}

pub(super) fn write(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    writeln!(f, "<p>{}</p><dl>", tally(report.tests.iter().chain(&report.running)))?;
    if let Some(why) = report.reason.as_ref().or(report.unmatched.as_ref()) {
        entry(f, "Why", &paragraphs([why].into_iter().chain(&report.locations)))?;
    }
    report.findings().iter().try_for_each(|findings| write_findings(f, findings))?;
    let lists = [
        (
            "Other boots",
            paragraphs(report.other_errors.lines().map(|line| format!("Error in {line}"))),
        ),
        ("Incomplete", paragraphs(report.not_done())),
        ("Baseline", paragraphs(report.baseline.iter().map(|comparison| comparison.summary()))),
        (
            "Coverage",
            paragraphs([report.coverage_in_words()].into_iter().chain(report.skipped_in_words())),
        ),
    ];
    lists
        .iter()
        .filter(|it| !it.1.is_empty())
        .try_for_each(|(heading, markup)| entry(f, heading, markup))?;
    writeln!(f, "</dl>")?;
    write_circumstances(f, report)
}

fn write_circumstances(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    if let Some(firmware) = &report.firmware {
        let [board, entry, version, build] =
            [&firmware.board, &firmware.entry, &firmware.version, &firmware.build]
                .map(|field| text(field));
        note(f, &format!("{board}, entered at {entry}. Firmware {version}, build {build}."))?;
    }
    if let Some(number) = &report.serial_number {
        note(f, &format!("Serial number {}.", text(number)))?;
    }
    if let Some(options) = report.options.as_ref().filter(|options| !options.is_empty()) {
        note(f, &format!("Options: {}", text(&options.join(" "))))?;
    }
    markup::stamp(f, &report.stamp)?;
    if !report.runs.is_single() {
        let Report { boot, boots, .. } = report;
        note(f, &format!("This is boot {boot} of {boots} in the log, and none did worse."))?;
    }
    report.resets_in_words().iter().try_for_each(|words| note(f, &format!("The run {words}.")))?;
    writeln!(f, r#"<p class="signature"><span>Checked by</span><span>Date</span></p>"#)
}
