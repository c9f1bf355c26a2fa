//! The report as one web page, with no script and no outside resource. It is well-formed XML too.

mod baseline;
mod coverage;
mod extensions;
mod job;
mod layers;
pub(crate) mod markup;
mod memory;
mod opening;
mod roofline;
mod stages;
mod stalls;
mod training;

use std::fmt::{self, Formatter};

use super::Report;
use job::Job;
use markup::{section, table, text};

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
        opening::write(f, report)?;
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
