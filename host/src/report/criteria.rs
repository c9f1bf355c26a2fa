//! What the user asks of a boot besides its own verdict: `--require` and `--baseline`.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use firstlight_protocol::log::Verdict;
use firstlight_protocol::selects;

use super::baseline::{Baseline, Comparison, Threshold};
use crate::log::{Boot, Outcome, Reader, Test};

#[derive(Default)]
pub(crate) struct Criteria {
    required: Vec<String>,
    baseline: Option<Baseline>,
}

impl Criteria {
    pub(crate) fn load(
        required: &[String],
        baseline: Option<&Path>,
        thresholds: &[Threshold],
    ) -> Result<Arc<Self>> {
        let baseline = baseline.map(|path| Baseline::load(path, thresholds)).transpose()?;
        Ok(Arc::new(Self { required: required.into(), baseline }))
    }

    /// A reader that holds every boot of a log to these, and to the `build` if there is one.
    pub(crate) fn reader(self: &Arc<Self>, build: Option<String>) -> Reader {
        let criteria = Arc::clone(self);
        Reader::new(move |boot| criteria.verdict(boot), build)
    }

    /// A log that is cut or damaged has no verdict, whatever it lacks.
    pub(super) fn verdict(&self, boot: &Boot) -> Verdict {
        let comparison = self.compare(boot).unwrap_or_default();
        let is_skipped = |test: &Test| test.status == Outcome::Skip && self.requires(test);
        if boot.problem.is_some() {
            Verdict::Incomplete
        } else if boot.tests.iter().any(is_skipped) || !comparison.regressions.is_empty() {
            Verdict::Fail
        } else if self.unmatched(boot).is_some() || comparison.void.is_some() {
            boot.verdict().max(Verdict::Incomplete)
        } else {
            boot.verdict()
        }
    }

    pub(super) fn compare(&self, boot: &Boot) -> Option<Comparison> {
        self.baseline.as_ref().map(|baseline| baseline.compare(boot))
    }

    fn requires(&self, test: &Test) -> bool {
        self.required.iter().any(|glob| selects(glob, &test.name))
    }

    /// The message for a `--require` glob that matches no test of a whole run.
    pub(super) fn unmatched(&self, boot: &Boot) -> Option<String> {
        let matches_none = |glob: &&String| !boot.tests.iter().any(|it| selects(glob, &it.name));
        let glob = self.required.iter().find(matches_none).filter(|_| boot.problem.is_none())?;
        Some(format!("--require '{glob}' matches no test in the log"))
    }

    /// Fails the required tests that were skipped, once for each cause. The others that it held
    /// back stay skipped, as consequences of that failure.
    pub(super) fn fail_required(&self, tests: &mut [Test]) {
        // For a test that others may need, the failure that stands for it.
        let mut failures = HashMap::<String, String>::new();
        for test in tests {
            if test.status == Outcome::Skip && self.requires(test) {
                let cause = test.needs().unwrap_or(&test.name).to_string();
                test.consequence_of = failures.get(&cause).cloned();
                if test.consequence_of.is_none() {
                    let why =
                        format!("required, but skipped: {}", std::mem::take(&mut test.message));
                    test.fail(&why);
                    failures.insert(cause, test.name.clone());
                }
            }
            if test.status == Outcome::Fail {
                failures.insert(test.name.clone(), test.name.clone());
            }
        }
    }
}
