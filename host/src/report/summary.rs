//! The report as a few lines for the terminal, of which the last is the verdict.

use std::fmt;

use super::Report;
use crate::log::{Outcome, Test};

/// How much of one error is shown, in characters.
const MAX_ERROR: usize = 1000;

/// How many of the tests ended in each way.
pub(crate) fn tally<'a>(tests: impl Iterator<Item = &'a Test> + Clone) -> String {
    let with = |status| tests.clone().filter(|test| test.status == status).count();
    let failed = tests.clone().filter(|test| test.has_failed()).count();
    format!("{} passed, {failed} failed, {} skipped", with(Outcome::Pass), with(Outcome::Skip))
}

impl Report {
    /// What the run did after a hang, if it carried on.
    pub(super) fn resets_in_words(&self) -> Option<String> {
        let plural = if self.resets == 1 { "" } else { "s" };
        (self.resets != 0).then(|| format!("carried on after {} reset{plural}", self.resets))
    }

    pub(super) fn skipped_in_words(&self) -> Option<String> {
        let stages = self.skipped_stages.join(", ");
        (!stages.is_empty()).then(|| format!("stages skipped whole: {stages:.MAX_ERROR$}"))
    }

    pub(super) fn coverage_in_words(&self) -> String {
        match &self.untested[..] {
            [] => self.coverage.to_string(),
            devices => format!("{}; not tested: {}", self.coverage, devices.join(", ")),
        }
    }
}

fn write_failure(f: &mut fmt::Formatter<'_>, test: &Test) -> fmt::Result {
    writeln!(f, "failed: {:.80}: {:.MAX_ERROR$}", test.name, test.headline())?;
    test.later_errors().try_for_each(|error| writeln!(f, "  {error:.MAX_ERROR$}"))?;
    if let Some(first) = &test.consequence_of {
        writeln!(f, "  may be a consequence of {first:.80}")?;
    }
    test.locations.iter().try_for_each(|location| writeln!(f, "  {location}"))
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, true)
    }
}

impl Report {
    /// The summary without the failures and their events, for one who shows the [`findings`](Self::findings).
    pub fn without_failures(&self) -> impl fmt::Display {
        fmt::from_fn(|f| self.write(f, false))
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, with_failures: bool) -> fmt::Result {
        let Self { boot, boots, .. } = self;
        let tests = self.tests.iter().chain(&self.running);
        if !self.runs.is_single() && *boot != 0 {
            writeln!(f, "the log has {boots} boots; this is boot {boot}, and none did worse")?;
        }
        self.other_errors.lines().try_for_each(|line| writeln!(f, "failed in {line}"))?;
        for test in tests.clone().filter(|test| with_failures && !test.events.is_empty()) {
            writeln!(f, "events of {:.80}:", test.name)?;
            test.events.iter().try_for_each(|event| writeln!(f, "  {event}"))?;
        }
        self.baseline.iter().try_for_each(|comparison| write!(f, "{comparison}"))?;
        self.failures().filter(|_| with_failures).try_for_each(|test| write_failure(f, test))?;
        self.rework
            .iter()
            .try_for_each(|it| writeln!(f, "rework: {:.MAX_ERROR$}", it.to_string()))?;
        if let Some(node) = &self.reserved_memory {
            writeln!(f, "this node keeps Linux out of the bad pages:\n{node}")?;
        }
        let is_held_back = |it: &&Test| it.status == Outcome::Skip && it.consequence_of.is_some();
        if let count @ 1.. = tests.clone().filter(is_held_back).count() {
            writeln!(f, "required tests skipped as a consequence: {count}")?;
        }
        self.skipped_in_words().iter().try_for_each(|words| writeln!(f, "{words}"))?;
        self.resets_in_words().iter().try_for_each(|words| writeln!(f, "the run {words}"))?;
        if !self.runs.is_single() {
            self.runs.lines().try_for_each(|line| writeln!(f, "{line}"))?;
        }
        self.locations.iter().try_for_each(|location| writeln!(f, "{location}"))?;
        self.not_done().try_for_each(|why| writeln!(f, "incomplete: {why}"))?;
        writeln!(f, "coverage: {}", self.coverage_in_words())?;
        match &self.reason {
            Some(reason) => write!(f, "NO VERDICT: {reason} ({})", tally(tests)),
            None => write!(f, "{}: {}", self.verdict.word(), tally(tests)),
        }
    }
}
