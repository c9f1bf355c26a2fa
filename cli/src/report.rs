//! The verdict on a boot, as JSON, as JUnit XML, as a web page and in words.

pub mod html;
mod junit;

use std::fmt;

use firstlight_protocol::log::Verdict;
use firstlight_protocol::{glob, stage_of};
pub use html::markup;
use serde::Serialize;

use crate::baseline::{Baseline, Comparison};
use crate::log::{Boot, Firmware, Outcome, Test};

/// The version of the JSON.
pub const FORMAT: u32 = 1;
/// How many of a test's error lines the verdict shows, after the first.
const MORE_ERRORS: usize = 3;

#[derive(Serialize)]
pub struct Report {
    format: u32,
    #[serde(serialize_with = "lower_case")]
    pub verdict: Verdict,
    /// Why there is no verdict.
    reason: Option<String>,
    /// Where in the source the addresses in `reason` are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    locations: Vec<String>,
    firmware: Option<Firmware>,
    /// Which boot this is about, and how many the log has.
    boot: usize,
    boots: usize,
    /// The stages in which every test was skipped.
    skipped_stages: Vec<String>,
    /// The test that the log ends in.
    running: Option<Test>,
    pub tests: Vec<Test>,
    /// What has changed since `--baseline`.
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<Comparison>,
    /// A `--require` glob that matches no test of a whole run, or a baseline that has none of them.
    #[serde(skip)]
    pub unmatched: Option<String>,
}

fn lower_case<S: serde::Serializer>(verdict: &Verdict, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&verdict.word().to_lowercase())
}

impl Report {
    pub fn new(boot: Boot, boots: usize, required: &[String]) -> Self {
        let (verdict, whole) = (boot.verdict_requiring(required), boot.problem.is_none());
        let Boot { number, firmware, mut tests, running, problem: mut reason, locations, .. } =
            boot;
        let skipped_stages = tests
            .chunk_by(|a, b| stage_of(&a.name) == stage_of(&b.name))
            .filter(|stage| stage.iter().all(|test| test.status == Outcome::Skip))
            .map(|stage| stage_of(&stage[0].name).to_string())
            .collect();
        let mut failures = tests.iter_mut().filter(|test| test.status == Outcome::Fail);
        let first = failures.next().map(|test| test.name.clone());
        failures.for_each(|test| test.consequence_of.clone_from(&first));
        for test in &mut tests {
            if test.status == Outcome::Skip
                && required.iter().any(|glob| glob::matches(glob, &test.name))
            {
                test.message.insert_str(0, "required, but skipped: ");
                (test.status, test.errors) = (Outcome::Fail, vec![test.message.clone()]);
            }
        }
        let matches_none =
            |glob: &&String| !tests.iter().any(|test| glob::matches(glob, &test.name));
        let unmatched = required.iter().find(matches_none).filter(|_| whole);
        let unmatched =
            unmatched.map(|glob| format!("--require '{glob}' matches no test in the log"));

        if verdict == Verdict::Incomplete && whole {
            reason = Some(unmatched.clone().unwrap_or("no test ran".into()));
        }
        Self {
            format: FORMAT,
            verdict,
            reason,
            locations,
            firmware,
            boot: number,
            boots,
            skipped_stages,
            running,
            tests,
            baseline: None,
            unmatched,
        }
    }

    /// Fails the tests that have got worse since the baseline.
    pub fn compare(&mut self, baseline: &Baseline<'_>) {
        let comparison = self.baseline.insert(baseline.judge(&mut self.tests));
        if self.verdict == Verdict::Pass && comparison.regressions() != 0 {
            self.verdict = Verdict::Fail;
        } else if let (Verdict::Pass, Some(void)) = (self.verdict, &comparison.void) {
            self.verdict = Verdict::Incomplete;
            (self.reason, self.unmatched) = (Some(void.clone()), Some(void.clone()));
        }
    }
}

/// A few lines, of which the last is the verdict.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let with = |status| self.tests.iter().filter(move |test| test.status == status);
        if self.boots > 1 {
            writeln!(
                f,
                "the log has {} boots; this is boot {}, and none did worse",
                self.boots, self.boot
            )?;
        }
        for test in self.tests.iter().filter(|test| !test.events.is_empty()) {
            writeln!(f, "events of {}:", test.name)?;
            test.events.iter().try_for_each(|event| writeln!(f, "  {event}"))?;
        }
        self.baseline.iter().try_for_each(|comparison| write!(f, "{comparison}"))?;
        for test in with(Outcome::Fail) {
            writeln!(f, "failed: {}: {}", test.name, test.headline())?;
            test.errors
                .iter()
                .skip(1)
                .take(MORE_ERRORS)
                .try_for_each(|more| writeln!(f, "  {more}"))?;
            if let Some(first) = &test.consequence_of {
                writeln!(f, "  may be a consequence of {first}")?;
            }
            test.locations.iter().try_for_each(|location| writeln!(f, "  {location}"))?;
        }
        if !self.skipped_stages.is_empty() {
            writeln!(f, "stages skipped whole: {}", self.skipped_stages.join(", "))?;
        }
        self.locations.iter().try_for_each(|location| writeln!(f, "{location}"))?;
        let [pass, fail, skip] =
            [Outcome::Pass, Outcome::Fail, Outcome::Skip].map(|status| with(status).count());
        let counts = format!("{pass} passed, {fail} failed, {skip} skipped");
        match &self.reason {
            Some(reason) => write!(f, "NO VERDICT: {reason} ({counts})"),
            None => write!(f, "{}: {counts}", self.verdict.word()),
        }
    }
}
