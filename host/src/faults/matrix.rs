//! The detection matrix, and what it adds up to.

use std::collections::BTreeSet;
use std::fmt;

use firstlight_protocol::{selects, without_device};
use serde::Serialize;

use super::blind;
use super::trial::{Finding, Row};

/// The version of the JSON.
const FORMAT: u32 = 1;
/// The percentage of faults whose part has to be named.
const MIN_NAMED_PERCENT: usize = 95;
/// The tests that no fault of a hardware model should fail first: those of QEMU's own cores, and those
/// that build on simpler tests of the same hardware.
const NEVER_FIRST: [&str; 7] =
    ["cpu.*", "pmu.*", "matmul.cpu_*", "matmul.sustained", "op.*", "model.*", "ext.instructions"];

/// What the suite found in each boot of a campaign.
#[derive(Serialize)]
pub struct Matrix {
    format: u32,
    /// Whether the targets are met. Blind mode has only one: that every boot has a verdict.
    pub passed: bool,
    pub(super) rates: Vec<Rate>,
    /// The tests of the SoC that no fault failed first.
    pub(super) never_first: Vec<String>,
    pub(super) rows: Vec<Row>,
}

#[derive(Serialize)]
pub(super) struct Rate {
    name: String,
    count: usize,
    of: usize,
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ref name, count, of } = *self;
        write!(f, "{name}: {count} of {of} ({:.1} %)", 100.0 * count as f64 / of as f64)
    }
}

impl Row {
    /// The fault, and for a blind one what it hit.
    pub(super) fn title(&self) -> String {
        match (&self.fault, &self.target, self.observable) {
            (Some(fault), Some(target), Some(false)) => {
                format!("{fault} ({target}, not observable)")
            }
            (Some(fault), Some(target), _) => format!("{fault} ({target})"),
            (Some(fault), ..) => fault.clone(),
            (None, ..) => format!("none ({})", self.arguments),
        }
    }
}

impl Matrix {
    pub(super) fn new(rows: Vec<Row>) -> Self {
        use Finding::*;
        let rate = |name: &str, among: &dyn Fn(&Row) -> bool, findings: &[Finding]| {
            let rows = rows.iter().filter(|row| among(row));
            Rate {
                name: name.into(),
                of: rows.clone().count(),
                count: rows.filter(|row| findings.contains(&row.finding)).count(),
            }
        };
        let catalogued = |row: &Row| row.fault.is_some() && row.target.is_none();
        let is_of = |row: &Row, kind| {
            row.fault.as_ref().is_some_and(|it| it.split(':').next() == Some(kind))
        };
        let is_observable = |row: &Row| row.observable == Some(true);
        let mut rates = vec![
            rate("detected", &catalogued, &[Named, Detected]),
            rate("right part named", &catalogued, &[Named]),
            rate("false alarms", &|row| row.fault.is_none(), &[FalseAlarm]),
            rate("without a verdict", &|_| true, &[NoVerdict]),
            rate("blind faults detected", &|row| row.target.is_some(), &[Detected]),
            rate("observable blind faults detected", &is_observable, &[Detected]),
        ];
        for (kind, name) in blind::KINDS {
            rates.push(rate(name, &|row| is_of(row, kind), &[Detected]));
            let name = format!("observable {name}");
            rates.push(rate(&name, &|row| is_of(row, kind) && is_observable(row), &[Detected]));
        }
        let is_exercised = |row: &Row| is_of(row, "blind.register") && row.exercised == Some(true);
        rates.push(rate("stuck bits that a run exercises", &is_exercised, &[Detected]));
        let [detected, named, alarms, undecided] = [0, 1, 2, 3].map(|index| &rates[index]);
        let passed = detected.count == detected.of
            && 100 * named.count >= MIN_NAMED_PERCENT * named.of
            && alarms.count + undecided.count == 0;
        let planned = rows.iter().filter(|row| catalogued(row)).flat_map(|row| &row.plan);
        // Our NPU has simpler tests of its own, which come ahead of those that any accelerator gets.
        let has_ours = |test: &str| {
            let device = &test[without_device(test).len()..];
            rows.iter()
                .flat_map(|row| &row.plan)
                .any(|it| it.strip_suffix(device) == Some("npu.identity"))
        };
        let mut never_first = BTreeSet::from_iter(
            planned.filter(|test| !NEVER_FIRST.iter().any(|glob| selects(glob, test))),
        );
        never_first.retain(|test| !(selects("matmul.engine*", test) && has_ours(test)));
        never_first.retain(|&test| {
            let mut firsts = rows.iter().filter(|row| catalogued(row)).flat_map(|row| &row.test);
            !firsts.any(|first| first == test || without_device(first) == test)
        });
        Self {
            format: FORMAT,
            passed,
            rates: rates.into_iter().filter(|rate| rate.of != 0).collect(),
            never_first: never_first.into_iter().cloned().collect(),
            rows,
        }
    }

    /// The rows that say something: a healthy chip that passes is only counted.
    pub(super) fn shown(&self) -> impl Iterator<Item = &Row> + Clone {
        self.rows.iter().filter(|row| row.finding != Finding::Clean)
    }

    pub(super) fn summary(&self) -> impl Iterator<Item = String> {
        let never_first = (!self.never_first.is_empty())
            .then(|| format!("never the first to fail here: {}", self.never_first.join(", ")));
        never_first.into_iter().chain(self.rates.iter().map(Rate::to_string))
    }

    pub(super) fn verdict(&self) -> &'static str {
        if self.passed { "PASS" } else { "FAIL" }
    }
}

impl fmt::Display for Matrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wide = self.shown().map(|row| row.title().len()).max().unwrap_or(0);
        let cells = |row: &Row| {
            [
                row.title(),
                row.finding.word().into(),
                row.test.clone().unwrap_or_default(),
                row.diagnosis.clone(),
            ]
        };
        let headings = (wide != 0)
            .then(|| ["fault", "result", "first failing test", "diagnosis"].map(String::from));
        for [fault, result, test, diagnosis] in headings.into_iter().chain(self.shown().map(cells))
        {
            writeln!(
                f,
                "{}",
                format!("{fault:<wide$}  {result:<11}  {test:<20}  {diagnosis}").trim_end()
            )?;
        }
        self.summary().try_for_each(|line| writeln!(f, "{line}"))?;
        f.write_str(self.verdict())
    }
}
