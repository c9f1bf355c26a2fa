//! The differences between a run and its baseline.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde_json::Number;

/// How many tests the verdict names for each reason. The reports name them all.
const MAX_NAMES: usize = 8;

/// A metric that is not as it was.
#[derive(Serialize)]
pub(crate) struct Change {
    pub test: String,
    pub metric: String,
    pub before: Number,
    /// None if it is no longer reported.
    pub after: Option<Number>,
    /// None too if it was 0.
    pub percent: Option<f64>,
    pub regression: bool,
}

/// A test that ran on one side only.
#[derive(Serialize)]
pub(crate) struct NotCompared {
    pub test: String,
    pub reason: &'static str,
    pub regression: bool,
}

/// A test that fails because of the baseline.
pub(crate) struct Regression {
    pub test: String,
    pub why: String,
}

#[derive(Default, Serialize)]
pub(crate) struct Comparison {
    /// How many metrics were compared.
    pub compared: usize,
    pub changes: Vec<Change>,
    pub not_compared: Vec<NotCompared>,
    /// Why the comparison proves nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub void: Option<String>,
    #[serde(skip)]
    pub regressions: Vec<Regression>,
}

impl Comparison {
    pub(super) fn leave_out(&mut self, test: &str, reason: &'static str) {
        self.not_compared.push(NotCompared { test: test.into(), reason, regression: false });
    }

    /// Notes a test that should have run. It has a reason for its `skip`, or is not in the plan.
    pub(super) fn miss(&mut self, test: &str, skip: Option<&str>) {
        let how = if skip.is_some() { "is now skipped" } else { "is no longer in the plan" };
        let why = format!("it passed in the baseline, and {how}");
        self.regressions.push(Regression { test: test.into(), why });
        let reason = "chosen, and not run";
        self.not_compared.push(NotCompared { test: test.into(), reason, regression: true });
    }

    /// Its counts, in one line.
    pub(crate) fn summary(&self) -> String {
        let (compared, changed) = (self.compared, self.changes.len());
        let worse = self.changes.iter().filter(|change| change.regression).count();
        let left_out = self.not_compared.len();
        let tests = if left_out == 1 { "test" } else { "tests" };
        format!(
            "{compared} metrics compared, {changed} changed, {worse} past the threshold; \
             {left_out} {tests} not compared"
        )
    }

    /// The tests that were not compared, by the reason.
    pub(crate) fn left_out(&self) -> BTreeMap<&str, Vec<&str>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        self.not_compared
            .iter()
            .for_each(|it| groups.entry(it.reason).or_default().push(&*it.test));
        groups
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { metric, before, after, percent, .. } = self;
        match after {
            Some(after) => write!(f, "{metric:.80} went from {before} to {after}")?,
            None => write!(f, "{metric:.80} was {before}, and is not reported")?,
        }
        percent.map_or(Ok(()), |percent| write!(f, " ({percent:+.2} %)"))
    }
}

/// Whole lines.
impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for change in &self.changes {
            writeln!(f, "changed: {:.80}: {change}", change.test)?;
        }
        for (reason, tests) in self.left_out() {
            let names = Vec::from_iter(tests.iter().take(MAX_NAMES).map(|it| format!("{it:.80}")));
            write!(f, "not compared ({reason}): {}", names.join(", "))?;
            match tests.len() - names.len() {
                0 => writeln!(f)?,
                more => writeln!(f, " and {more} more")?,
            }
        }
        writeln!(f, "baseline: {}", self.summary())
    }
}
