//! Boots with one fault or none, and what came of them.

use std::num::NonZero;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use anyhow::{Context, Result};
use firstlight_emulator::faults::{Defect, Fault};
use firstlight_protocol::log::Verdict;
use serde::Serialize;

use super::naming;
use crate::image::Image;
use crate::log::Outcome;
use crate::notice::tell;
use crate::qemu::Machine;
use crate::report::Report;
use crate::run::Run;

pub struct Trial {
    pub fault: Option<Fault>,
    pub seed: u64,
    /// For a blind fault: what it hits, and whether a healthy run has a value that it would change.
    pub blind: Option<(String, bool)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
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
    pub fn word(self) -> &'static str {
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
pub struct Row {
    /// Its spec, or none for a healthy chip.
    pub fault: Option<String>,
    /// What to give `firstlight run` to see it again.
    pub arguments: String,
    pub finding: Finding,
    /// The first test to fail, or the one that the log ends in.
    pub test: Option<String>,
    pub diagnosis: String,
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
    pub fn of(fault: Fault, seed: u64) -> Self {
        Self { fault: Some(fault), seed, blind: None }
    }

    pub fn healthy(seed: u64) -> Self {
        Self { fault: None, seed, blind: None }
    }

    fn arguments(&self) -> Vec<String> {
        let mut words = vec!["--seed".into(), self.seed.to_string()];
        if let Some(fault) = self.fault {
            words.extend(["--fault".into(), fault.to_string()]);
        }
        words
    }

    pub fn boot(&self, trace: Option<&Path>) -> Result<Report> {
        let (faults, trace) = (Vec::from_iter(self.fault), trace.map(Path::to_path_buf));
        let machine = Machine { seed: self.seed, faults, trace, ..Machine::default() };
        let run = Run::new(machine, Image::load(None)?);
        let report = run.start().and_then(|session| session.follow(|_| Ok(())));
        report.with_context(|| format!("`run {}`", self.arguments().join(" ")))
    }

    fn judge(&self, ran: Report) -> Row {
        let mut failures = ran.tests.iter().filter(|test| test.status == Outcome::Fail);
        let first = failures.next().or(ran.running.as_ref());
        let errors = first.map_or(&[][..], |test| &test.errors);
        let defect = self.fault.map(|fault| fault.defect);
        let phrases = defect.map(naming::phrases).unwrap_or_default();
        let names_it = |line: &&String| {
            !phrases.is_empty() && phrases.iter().all(|words| line.contains(words))
        };
        let naming = errors.iter().find(names_it);
        let finding = match (defect, ran.verdict) {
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
            diagnosis: naming
                .or(errors.first())
                .or(ran.reason.as_ref())
                .cloned()
                .unwrap_or_default(),
            consequences: failures.map(|test| test.name.clone()).collect(),
            target: self.blind.as_ref().map(|(target, _)| target.clone()),
            exercised: self.blind.as_ref().map(|(_, exercised)| *exercised),
            plan: ran.tests.iter().map(|test| test.name.clone()).collect(),
        }
    }
}

/// Boots them all, `jobs` at a time, and reports each on standard error as it ends.
pub fn run_all(trials: &[Trial], jobs: NonZero<usize>) -> Result<Vec<Row>> {
    let (next, done, total) = (AtomicUsize::new(0), AtomicUsize::new(0), trials.len());
    let one = || {
        let index = next.fetch_add(1, Relaxed);
        let trial = trials.get(index)?;
        let row = trial.boot(None).map(|ran| trial.judge(ran));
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
