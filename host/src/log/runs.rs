//! How the runs of a log went, and how often each test failed in them.

use std::collections::BTreeMap;

use firstlight_protocol::log::Verdict;
use serde::Serialize;

use super::{Boot, Outcome};

/// The most tests that are counted, which is as many as one boot may have.
const MAX_TESTS: usize = 100_000;

#[derive(Debug, Default, PartialEq, Serialize)]
pub(crate) struct Runs {
    pub count: usize,
    passed: usize,
    failed: usize,
    incomplete: usize,
    tests: BTreeMap<String, Counts>,
}

/// In how many runs a test did each of these things.
#[derive(Debug, Default, PartialEq, Serialize)]
pub(crate) struct Counts {
    pub ran: usize,
    pub failed: usize,
    /// It had logged no error when the run was cut off.
    pub cut_off: usize,
}

impl Runs {
    pub(super) fn add(&mut self, run: &Boot, verdict: Verdict) {
        self.count += 1;
        *match verdict {
            Verdict::Pass => &mut self.passed,
            Verdict::Fail => &mut self.failed,
            Verdict::Incomplete => &mut self.incomplete,
        } += 1;
        for test in run.tests.iter().chain(&run.running).filter(|it| it.status != Outcome::Skip) {
            let name = format!("{:.200}", test.name);
            if self.tests.len() < MAX_TESTS || self.tests.contains_key(&name) {
                let counts = self.tests.entry(name).or_default();
                counts.ran += 1;
                counts.failed += usize::from(test.has_failed());
                counts.cut_off +=
                    usize::from(!test.has_failed() && test.status == Outcome::Running);
            }
        }
    }

    /// Whether there is nothing to count.
    pub(crate) fn is_single(&self) -> bool {
        self.count <= 1
    }

    /// How the runs ended, in words.
    pub(crate) fn verdicts(&self) -> String {
        let Self { count, passed, failed, incomplete, .. } = self;
        format!("{count} runs: {passed} passed, {failed} failed, {incomplete} without a verdict")
    }

    /// The tests that did not always pass.
    pub(crate) fn troubled(&self) -> impl Iterator<Item = (&String, &Counts)> {
        self.tests.iter().filter(|(_, counts)| counts.failed + counts.cut_off != 0)
    }

    /// The verdicts, and a line for each of those tests.
    pub(crate) fn lines(&self) -> impl Iterator<Item = String> {
        let each = self.troubled().flat_map(|(test, &Counts { ran, failed, cut_off })| {
            let counts = [("failed", failed), ("was cut off", cut_off)].into_iter();
            let counts = counts.filter(|&(_, count)| count != 0);
            counts.map(move |(how, count)| format!("  {test:.80} {how} in {count} of {ran} runs"))
        });
        [self.verdicts()].into_iter().chain(each)
    }
}
