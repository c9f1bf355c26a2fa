//! The failures of a run as a person wants them: the root cause first, and what followed from it after.

use std::collections::HashSet;

use super::{Report, advice};
use crate::log::{Cause, Outcome, Test};

/// One test's failure.
pub struct Finding<'a> {
    /// The test.
    pub test: &'a Test,
    /// The error that says most about what is broken.
    pub error: &'a str,
    /// What to check next.
    pub advice: &'static str,
    /// The part that it names, unless it is only a symptom.
    part: Option<&'a str>,
}

/// All that went wrong in a run.
pub struct Findings<'a> {
    /// The first failure that names a part, or else the first of all.
    pub root: Finding<'a>,
    /// The failures that each name another part. They may be consequences all the same.
    pub others: Vec<Finding<'a>>,
    /// The rest.
    pub consequences: Vec<Finding<'a>>,
    /// How many tests could not run because of a failure.
    pub held_back: usize,
}

impl<'a> Finding<'a> {
    fn of(test: &'a Test) -> Self {
        let specific = test.causes.iter().find(|cause| !advice::is_symptom(cause));
        let sentence = |cause: &Cause| test.errors.get(cause.error?).map(String::as_str);
        Self {
            test,
            error: specific.and_then(sentence).unwrap_or(test.headline()),
            advice: specific
                .or(test.causes.first())
                .and_then(advice::about)
                .unwrap_or(advice::WITHOUT_A_CAUSE),
            part: specific.map(|cause| &*cause.part),
        }
    }

    /// The test's other errors.
    pub fn other_errors(&self) -> impl Iterator<Item = &'a str> {
        self.test
            .errors
            .iter()
            .map(String::as_str)
            .filter(|error| !std::ptr::eq(*error, self.error))
    }
}

impl Report {
    /// `None` if no test failed, and the log ends in none.
    pub fn findings(&self) -> Option<Findings<'_>> {
        let mut all = Vec::from_iter(self.failures().map(Finding::of));
        if all.is_empty() {
            let test = self.running.as_ref()?;
            all.push(Finding {
                test,
                error: "it began, and did not end",
                advice: advice::AFTER_A_HANG,
                part: None,
            });
        }
        let root = all.remove(all.iter().position(|it| it.part.is_some()).unwrap_or(0));
        let mut parts = HashSet::from([root.part, None]);
        let (others, consequences) = all.into_iter().partition(|it| parts.insert(it.part));
        let failed = HashSet::<_>::from_iter(self.failures().map(|test| &*test.name));
        let is_held_back = |test: &&Test| {
            test.status == Outcome::Skip && test.needs().is_some_and(|it| failed.contains(it))
        };
        Some(Findings {
            root,
            others,
            consequences,
            held_back: self.tests.iter().filter(is_held_back).count(),
        })
    }
}
