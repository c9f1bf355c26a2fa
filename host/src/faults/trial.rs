//! Boots with one fault or none, and what came of them.

use std::num::NonZero;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use anyhow::{Context, Result};
use firstlight_emulator::faults::{Defect, Fault};
use firstlight_protocol::log::Verdict;
use serde::Serialize;

use super::expected;
use crate::image::Image;
use crate::log::{Cause, Outcome};
use crate::notice::tell;
use crate::qemu::Machine;
use crate::report::Report;
use crate::run::Run;

pub(crate) struct Trial {
    pub fault: Option<Fault>,
    pub seed: u64,
    pub blind: Option<Target>,
}

/// What a blind fault hits.
pub(crate) struct Target {
    pub name: String,
    /// Whether a healthy run has a value there that the fault would change.
    pub exercised: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Finding {
    /// The first test to fail names the part, or the hung bus is blamed on the right test.
    Named,
    /// A test fails.
    Detected,
    Missed,
    NoVerdict,
    /// A healthy chip passes.
    Clean,
    FalseAlarm,
}

impl Finding {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Named => "named",
            Self::Detected => "detected",
            Self::Missed => "MISSED",
            Self::NoVerdict => "NO VERDICT",
            Self::Clean => "clean",
            Self::FalseAlarm => "FALSE ALARM",
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Row {
    /// Its spec, or none for a healthy chip.
    pub fault: Option<String>,
    /// What to give `firstlight run` to see it again.
    pub arguments: String,
    pub finding: Finding,
    /// The first test to fail, or the one that the log ends in.
    pub test: Option<String>,
    /// The sentence of its cause, or why the boot has no verdict.
    pub diagnosis: String,
    /// The cause that names the fault, or else that test's first.
    pub cause: Option<Cause>,
    /// The tests that failed after it.
    pub consequences: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exercised: Option<bool>,
    /// The whole plan.
    #[serde(skip)]
    pub plan: Vec<String>,
}

impl Trial {
    pub(crate) fn of(fault: Fault, seed: u64) -> Self {
        Self { fault: Some(fault), seed, blind: None }
    }

    pub(crate) fn healthy(seed: u64) -> Self {
        Self { fault: None, seed, blind: None }
    }

    fn arguments(&self) -> Vec<String> {
        let mut words = vec!["--seed".into(), self.seed.to_string()];
        if let Some(fault) = self.fault {
            words.extend(["--fault".into(), fault.to_string()]);
        }
        words
    }

    pub(crate) fn boot(&self, trace: Option<&Path>) -> Result<Report> {
        let (faults, trace) = (Vec::from_iter(self.fault), trace.map(Path::to_path_buf));
        let machine = Machine { seed: self.seed, faults, trace, ..Machine::default() };
        let run = Run::new(machine, Image::load(None)?);
        let report = run.start().and_then(|session| session.follow(|_| Ok(())));
        report.with_context(|| format!("`run {}`", self.arguments().join(" ")))
    }

    fn row(&self, report: Report) -> Row {
        let mut failures = report.tests.iter().filter(|test| test.status == Outcome::Fail);
        let first = failures.next().or(report.running.as_ref());
        let errors = first.map_or(&[][..], |test| &test.errors);
        let defect = self.fault.map(|fault| fault.defect);
        let causes = first.map_or(&[][..], |test| &test.causes);
        let naming = defect.and_then(|it| causes.iter().find(|cause| expected::names(cause, it)));
        let cause = naming.or(causes.first());
        let finding = match (defect, report.verdict) {
            (None, Verdict::Pass) => Finding::Clean,
            (None, Verdict::Fail) => Finding::FalseAlarm,
            (Some(_), Verdict::Pass) => Finding::Missed,
            (Some(_), Verdict::Fail) if naming.is_some() => Finding::Named,
            (Some(_), Verdict::Fail) => Finding::Detected,
            (Some(Defect::BusHang {}), _)
                if first.is_some_and(|test| test.name == "npu.identity") =>
            {
                Finding::Named
            }
            _ => Finding::NoVerdict,
        };
        Row {
            fault: self.fault.map(|fault| fault.to_string()),
            arguments: self.arguments().join(" "),
            finding,
            test: first.map(|test| test.name.clone()),
            diagnosis: errors
                .get(cause.and_then(|cause| cause.error).unwrap_or(0))
                .or(report.reason.as_ref())
                .cloned()
                .unwrap_or_default(),
            cause: cause.cloned(),
            consequences: failures.map(|test| test.name.clone()).collect(),
            target: self.blind.as_ref().map(|target| target.name.clone()),
            exercised: self.blind.as_ref().map(|target| target.exercised),
            plan: report.tests.iter().map(|test| test.name.clone()).collect(),
        }
    }
}

/// Boots them all, `jobs` at a time, and reports each on standard error as it ends.
pub(crate) fn run_all(trials: &[Trial], jobs: NonZero<usize>) -> Result<Vec<Row>> {
    let (next, done, total) = (AtomicUsize::new(0), AtomicUsize::new(0), trials.len());
    let one = || {
        let index = next.fetch_add(1, Relaxed);
        let trial = trials.get(index)?;
        let row = trial.boot(None).map(|report| trial.row(report));
        match &row {
            Ok(row) => tell!(
                "[{}/{total}] {}: {}",
                done.fetch_add(1, Relaxed) + 1,
                row.arguments,
                row.finding.word()
            ),
            Err(_) => next.store(total, Relaxed),
        }
        Some((index, row))
    };
    let mut rows = thread::scope(|scope| {
        let workers = Vec::from_iter(
            (0..jobs.get()).map(|_| scope.spawn(|| Vec::from_iter(std::iter::from_fn(one)))),
        );
        Vec::from_iter(
            workers.into_iter().flat_map(|worker| worker.join().expect("a worker does not panic")),
        )
    });
    rows.sort_by_key(|(index, _)| *index);
    rows.into_iter().map(|(_, row)| row).collect()
}
