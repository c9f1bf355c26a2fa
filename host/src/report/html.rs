//! The report as one web page, with no script and no outside resource. It is well-formed XML too.

mod baseline;
mod coverage;
mod extensions;
mod job;
mod layers;
pub(crate) mod markup;
mod memory;
mod roofline;
mod stages;
mod stalls;
mod training;

use std::fmt::{self, Formatter};

use super::Report;
use super::summary::tally;
use job::Job;
use markup::{note, section, table, text};

struct Page<'a>(&'a Report);

impl Report {
    pub(crate) fn to_html(&self) -> String {
        Page(self).to_string()
    }
}

impl fmt::Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = self.0;
        let tests = Vec::from_iter(report.tests.iter().chain(&report.running));
        let jobs = Vec::from_iter(tests.iter().copied().filter_map(Job::of));
        let (class, verdict) = markup::verdict(report.verdict);
        markup::begin(f, class, verdict)?;
        write_summary(f, report)?;
        writeln!(f, "</header>")?;
        memory::write_repairs(f, report)?;
        if !report.runs.is_single() {
            section(f, "runs", "Runs", |f| write_runs(f, report))?;
        }
        section(f, "stages", "Stages", |f| stages::write(f, &tests))?;
        if let Some(comparison) = &report.baseline {
            section(f, "baseline", "Baseline", |f| baseline::write(f, comparison))?;
        }
        section(f, "training", "DDR training windows", |f| training::write(f, &tests))?;
        memory::write_speed(f, &tests)?;
        section(f, "roofline", "Roofline", |f| roofline::write(f, &jobs))?;
        if !jobs.is_empty() {
            section(f, "stalls", "Stalls of the matrix engine", |f| stalls::write(f, &jobs))?;
        }
        if tests.iter().any(|test| !test.layers.is_empty()) {
            section(f, "layers", "Layers", |f| layers::write(f, &tests))?;
        }
        section(f, "coverage", "Operator coverage", |f| coverage::write(f, &tests))?;
        extensions::write(f, &tests)?;
        writeln!(f, "</body></html>")
    }
}

fn write_runs(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    writeln!(f, "<p>{}</p>", report.runs.verdicts())?;
    let rows = report.runs.troubled().map(|(test, counts)| {
        let numbers = [counts.ran, counts.failed, counts.cut_off].map(|count| count.to_string());
        [text(test)].into_iter().chain(numbers).collect()
    });
    let rows = Vec::from_iter(rows);
    if rows.is_empty() { Ok(()) } else { table(f, &["Test", "Ran", "Failed", "Cut off"], rows) }
}

fn write_summary(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    for why in
        report.reason.as_ref().or(report.unmatched.as_ref()).into_iter().chain(&report.locations)
    {
        writeln!(f, "<p><b>{}</b></p>", text(why))?;
    }
    for why in report.not_done() {
        writeln!(f, "<p><b>Incomplete:</b> {}</p>", text(why))?;
    }
    writeln!(f, "<p>{}</p>", tally(report.tests.iter().chain(&report.running)))?;
    writeln!(f, "<p>Coverage: {}</p>", text(&report.coverage_in_words()))?;
    if let Some(comparison) = &report.baseline {
        writeln!(f, "<p>Baseline: {}</p>", text(&comparison.summary()))?;
    }
    for test in report.failures() {
        let after =
            test.consequence_of.as_ref().map(|first| format!(" (may be a consequence of {first})"));
        let [name, error, after] =
            [&test.name, test.headline(), &after.unwrap_or_default()].map(text);
        writeln!(f, "<p><b>{name}</b>: {error}{after}</p>")?;
    }
    if let Some(firmware) = &report.firmware {
        let [board, entry, version, build] =
            [&firmware.board, &firmware.entry, &firmware.version, &firmware.build]
                .map(|field| text(field));
        writeln!(
            f,
            r#"<p class="note">{board}, entered at {entry}. Firmware {version}, build {build}.</p>"#
        )?;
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
    report.other_errors.lines().try_for_each(|line| writeln!(f, "<p>Error in {}</p>", text(&line)))
}
