//! What the tests of one stage come to.

use firstlight_protocol::stage_of;
use serde::Serialize;

use crate::log::{Outcome, Test};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum StageResult {
    Pass,
    /// Nothing went wrong in it, but it skipped half of its tests or more.
    Partial,
    Skip,
    /// The log ends in it.
    Unfinished,
    Fail,
}

impl StageResult {
    pub(crate) fn of(tests: &[&Test]) -> Self {
        let count = |outcome| tests.iter().filter(|test| test.status == outcome).count();
        match (count(Outcome::Pass), count(Outcome::Skip)) {
            _ if tests.iter().any(|test| test.has_failed()) => Self::Fail,
            _ if count(Outcome::Running) != 0 => Self::Unfinished,
            (0, _) => Self::Skip,
            (passed, skipped) if skipped >= passed => Self::Partial,
            _ => Self::Pass,
        }
    }

    /// The word for it, which is also the class that colours it.
    pub(crate) fn word(self) -> &'static str {
        ["pass", "partial", "skip", "unfinished", "fail"][self as usize]
    }
}

/// Each stage's name and tests.
pub(crate) fn by_stage<'a>(
    tests: &'a [&'a Test],
) -> impl Iterator<Item = (&'a str, &'a [&'a Test])> {
    let stages = tests.chunk_by(|a, b| stage_of(&a.name) == stage_of(&b.name));
    stages.map(|stage| (stage_of(&stage[0].name), stage))
}
