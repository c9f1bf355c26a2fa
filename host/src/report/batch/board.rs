//! What a batch keeps of one board's report. It is small, since there may be many thousands.

use std::collections::BTreeMap;

use firstlight_protocol::log::Verdict;
use serde::Serialize;

use super::outliers::Figure;
use crate::log::{Cause, Coverage, Firmware, Outcome, Test};
use crate::report::stage::{StageResult, by_stage};
use crate::report::{Report, if_stated, lower_case};

/// The most causes that are kept of one test. A bad DRAM may log hundreds.
const MAX_CAUSES: usize = 8;

#[derive(Serialize)]
pub(crate) struct BoardResult {
    pub(super) log: String,
    #[serde(serialize_with = "lower_case")]
    pub(super) verdict: Verdict,
    pub(super) reason: Option<String>,
    pub(super) firmware: Option<Firmware>,
    pub(super) serial_number: Option<String>,
    pub(super) options: Option<Vec<String>>,
    #[serde(serialize_with = "if_stated")]
    pub(super) coverage: Coverage,
    pub(super) passed: usize,
    pub(super) failed: usize,
    pub(super) skipped: usize,
    pub(super) stages: BTreeMap<String, StageResult>,
    pub(super) failures: Vec<Failure>,
    /// The test that the log ends in.
    pub(super) running: Option<String>,
    /// With `--ddr-map`, the packages to rework, in words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) rework: Vec<String>,
    #[serde(skip)]
    pub(super) figures: Vec<Figure>,
}

#[derive(Serialize)]
pub(super) struct Failure {
    pub test: String,
    /// Its first error.
    pub error: String,
    pub causes: Vec<Cause>,
    /// The error of each cause.
    #[serde(skip)]
    pub sentences: Vec<String>,
    pub consequence_of: Option<String>,
}

impl Failure {
    fn of(test: &Test) -> Self {
        let causes = Vec::from_iter(test.causes.iter().take(MAX_CAUSES).cloned());
        let sentence = |cause: &Cause| cause.error.map_or("", |at| &test.errors[at]);
        Self {
            test: format!("{:.80}", test.name),
            error: format!("{:.1000}", test.headline()),
            sentences: causes.iter().map(|cause| format!("{:.1000}", sentence(cause))).collect(),
            causes,
            consequence_of: test.consequence_of.clone(),
        }
    }
}

impl BoardResult {
    pub(crate) fn new(log: String, report: &Report) -> Self {
        let tests = Vec::from_iter(report.tests.iter().chain(&report.running));
        let count = |status| tests.iter().filter(|test| test.status == status).count();
        // A stage comes twice if a run was carried on, and then cut off.
        let mut stages = BTreeMap::<_, Vec<&Test>>::new();
        for (name, tests) in by_stage(&tests) {
            stages.entry(format!("{name:.20}")).or_default().extend(tests);
        }
        let stages = stages.into_iter().map(|(name, tests)| (name, StageResult::of(&tests)));
        let in_other_boots = report.other_errors.kept.iter().take(MAX_CAUSES).map(|it| Failure {
            test: it.test.clone(),
            error: format!("in boot {}: {}", it.boot, it.error),
            causes: Vec::new(),
            sentences: Vec::new(),
            consequence_of: None,
        });
        let has_failed = |name: &str| report.failures().any(|test| test.name == name);
        let in_other_boots = in_other_boots.filter(|failure| !has_failed(&failure.test));
        Self {
            log,
            verdict: report.verdict,
            reason: report.reason.clone(),
            firmware: report.firmware.clone(),
            serial_number: report.serial_number.clone(),
            options: report.options.clone(),
            coverage: report.coverage,
            passed: count(Outcome::Pass),
            failed: report.failures().count(),
            skipped: count(Outcome::Skip),
            stages: stages.collect(),
            failures: report.failures().map(Failure::of).chain(in_other_boots).collect(),
            running: report.running.as_ref().map(|test| format!("{:.80}", test.name)),
            rework: report.rework.iter().map(ToString::to_string).collect(),
            figures: tests.iter().flat_map(|test| Figure::all_of(test)).collect(),
        }
    }

    /// The device tree's name for it.
    pub(super) fn model(&self) -> &str {
        self.firmware.as_ref().map_or("", |firmware| &firmware.board)
    }

    /// Its first failure, or else why it has no verdict.
    pub(super) fn headline(&self) -> Option<String> {
        let failure = self.failures.first().map(|it| format!("{}: {}", it.test, it.error));
        failure.or(self.reason.clone())
    }
}
