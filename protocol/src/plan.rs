//! Which tests run, in what order, and which ones a failure stops.

use alloc::vec;
use alloc::vec::Vec;

use crate::checkpoint::Mark;
use crate::options::Options;
use crate::{glob, insert_sorted, stage_of};

/// What a test says about its place in the run.
#[derive(Clone, Copy, Debug)]
pub struct Registration<'a> {
    /// Its stage, a dot, and its own name.
    pub name: &'a str,
    /// The place of its stage, once it has one. Lower ranks run first.
    pub rank: Option<u16>,
    /// The tests that it cannot run without.
    pub needs: &'a [&'a str],
    /// The tests that cannot run without it, and do not say so themselves.
    pub needed_by: &'a [&'a str],
    /// Only its exact name chooses it.
    pub only_by_name: bool,
    /// Without the `full` option, only its exact name chooses it.
    pub only_in_full: bool,
}

/// A test on this board. One that runs on several devices has an entry for each.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// The test.
    pub test: &'a Registration<'a>,
    /// Its name in the log, with the device if there are several.
    pub name: &'a str,
    /// This board has no such test. Needs and globs may name it, and it is in no plan.
    pub is_absent: bool,
    /// The bit of the device that it tests, if there are several in that role, or else 0.
    pub device: u64,
    /// The bits of the devices that it relies on. It needs a test only on those.
    pub relies_on: u64,
}

impl Entry<'_> {
    fn matches(&self, glob: &str) -> bool {
        glob::matches(glob, self.name) || glob::matches(glob, self.test.name)
    }

    fn matches_any(&self, globs: &[&str]) -> bool {
        globs.iter().any(|glob| self.matches(glob))
    }

    fn depends_on(&self, other: &Self) -> bool {
        other.device & !self.relies_on == 0
            && (self.test.needs.contains(&other.test.name)
                || other.test.needed_by.contains(&self.test.name))
    }
}

/// Why there is no plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum PlanError<'a> {
    #[error("two stages are named {0}")]
    DuplicateStage(&'a str),
    #[error("two tests are named {0}")]
    Duplicate(&'a str),
    #[error("{0} needs {1}, which is not a test")]
    UnknownNeed(&'a str, &'a str),
    #[error("{0} is needed by {1}, which is not a test")]
    UnknownDependant(&'a str, &'a str),
    #[error("{0} cannot be placed: it needs a test of a later stage, or its needs form a circle")]
    Order(&'a str),
    #[error("{0} '{1}' matches no test")]
    Unmatched(&'static str, &'a str),
}

/// Why a test that could run does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Skipped<'a> {
    /// The `skip` option names it.
    #[error("left out by the skip option")]
    ByOption,
    /// It needs this test, directly or through others, and this test failed or was left out.
    #[error("needs {0}")]
    Needs(&'a str),
}

/// The tests of one run, in order, and what has become of them so far.
#[derive(Debug)]
pub struct Plan<'a> {
    entries: &'a [Entry<'a>],
    options: &'a Options<'a>,
    order: Vec<usize>,
    /// For each entry, the failed or left-out test that keeps others from relying on it.
    blocked_by: Vec<Option<&'a Entry<'a>>>,
    first_failure: Option<&'a str>,
    /// For each entry, whether it has passed or failed.
    has_run: Vec<bool>,
}

/// Orders every entry by stage, then needs, then name.
fn order<'a>(entries: &[Entry<'a>]) -> Result<Vec<usize>, PlanError<'a>> {
    let mut waiting = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        insert_sorted(&mut waiting, index, |&it| (entries[it].test.rank, entries[it].name));
        let stage = stage_of(entry.name);
        for other in &entries[..index] {
            if other.name == entry.name
                || (other.test.name == entry.test.name && other.device.min(entry.device) == 0)
            {
                return Err(PlanError::Duplicate(entry.test.name));
            } else if other.test.rank != entry.test.rank && stage_of(other.name) == stage {
                return Err(PlanError::DuplicateStage(stage));
            }
        }
        let is_unknown = |test: &&&str| !entries.iter().any(|other| other.test.name == **test);
        if let Some(need) = entry.test.needs.iter().find(is_unknown) {
            return Err(PlanError::UnknownNeed(entry.test.name, need));
        }
        if let Some(dependant) = entry.test.needed_by.iter().find(is_unknown) {
            return Err(PlanError::UnknownDependant(entry.test.name, dependant));
        }
    }
    let mut order = Vec::new();
    while let Some(&first) = waiting.first() {
        let has_to_wait =
            |test: usize| waiting.iter().any(|&other| entries[test].depends_on(&entries[other]));
        let stage = |test: usize| stage_of(entries[test].name);
        let mut of_stage = waiting.iter().copied().take_while(|&test| stage(test) == stage(first));
        let ready = of_stage.find(|&test| !has_to_wait(test));
        let ready = ready.ok_or(PlanError::Order(entries[first].name))?;
        order.push(ready);
        waiting.retain(|&test| test != ready);
    }
    Ok(order)
}

impl<'a> Plan<'a> {
    /// Chooses and orders the tests. The order of `entries` makes no difference.
    pub fn new(entries: &'a [Entry<'a>], options: &'a Options<'a>) -> Result<Self, PlanError<'a>> {
        let order = order(entries)?;
        let Options { only, skip, force, .. } = options;
        for (option, globs) in [("only", only), ("skip", skip), ("force", force)] {
            let matches_none = |glob| !entries.iter().any(|entry| entry.matches(glob));
            if let Some(glob) = globs.iter().find(|glob| matches_none(glob)) {
                return Err(PlanError::Unmatched(option, glob));
            }
        }
        // Going backwards meets each test after all those that need it.
        let mut chosen = Vec::<usize>::new();
        for index in order.into_iter().rev() {
            let entry @ Entry { name, test, .. } = &entries[index];
            let matched = if test.only_by_name || (test.only_in_full && !options.full) {
                only.contains(name) || only.contains(&entry.test.name)
            } else {
                only.is_empty() || entry.matches_any(only)
            };
            let is_needed = options.implied_tests().any(|implied| implied == entry.test.name)
                || chosen.iter().any(|&later| entries[later].depends_on(entry));
            if (matched || is_needed) && !entry.is_absent {
                chosen.push(index);
            }
        }
        chosen.reverse();
        let (blocked_by, has_run) = (vec![None; entries.len()], vec![false; entries.len()]);
        Ok(Self { entries, options, order: chosen, blocked_by, first_failure: None, has_run })
    }

    /// The chosen entries' indices, in the order that they run.
    pub fn order(&self) -> &[usize] {
        &self.order
    }

    /// Decides whether a test may run, now that its turn has come. Do not ask for one whose
    /// hardware the board lacks: that one blocks no other test.
    pub fn admit(&mut self, index: usize) -> Result<(), Skipped<'a>> {
        let entry = &self.entries[index];
        if self.is_left_out(index) {
            self.blocked_by[index] = Some(entry);
            return Err(Skipped::ByOption);
        }
        let mut needed = self.order.iter().filter(|&&i| entry.depends_on(&self.entries[i]));
        let cause = needed.find_map(|&i| self.blocked_by[i]);
        self.blocked_by[index] = cause.filter(|_| !entry.matches_any(&self.options.force));
        self.blocked_by[index].map_or(Ok(()), |cause| Err(Skipped::Needs(cause.name)))
    }

    /// For each place in the order, whether the test runs in a boot that follows a reset. The reset
    /// has undone the bring-up, so those that have `marks` run again if one that is still to come needs
    /// them. `is_lacking` says whether the board lacks an entry's hardware.
    pub fn after_reset(&self, marks: &[Mark], is_lacking: &dyn Fn(usize) -> bool) -> Vec<bool> {
        let entries = Vec::from_iter(self.order.iter().map(|&index| &self.entries[index]));
        let (mut blocks, mut can_run) = (Vec::<bool>::new(), Vec::new());
        for (place, (entry, &index)) in entries.iter().zip(&self.order).enumerate() {
            let has_bad_need = (0..place).any(|it| blocks[it] && entry.depends_on(entries[it]));
            let is_skipped = self.is_left_out(index)
                || (has_bad_need && !entry.matches_any(&self.options.force));
            let (mark, is_here) = (marks.get(place), !is_lacking(index));
            blocks.push(is_here && (is_skipped || mark.is_some_and(|mark| mark.is_failure())));
            can_run.push(is_here && !is_skipped && mark != Some(&Mark::Hung));
        }
        // A test whose hardware is missing still passes on what it needs.
        let mut is_wanted = vec![false; entries.len()];
        for (place, entry) in entries.iter().enumerate().rev() {
            let is_due = place >= marks.len()
                || self.options.implied_tests().any(|implied| implied == entry.test.name);
            let mut later = place + 1..entries.len();
            is_wanted[place] = (is_due && can_run[place])
                || later.any(|it| is_wanted[it] && entries[it].depends_on(entry));
        }
        is_wanted.into_iter().zip(can_run).map(|(wanted, can)| wanted && can).collect()
    }

    /// Whether the `skip` option names a test.
    pub fn is_left_out(&self, index: usize) -> bool {
        self.entries[index].matches_any(&self.options.skip)
    }

    /// Whether a test has passed or failed.
    pub fn has_run(&self, index: usize) -> bool {
        self.has_run[index]
    }

    /// Whether any test that matches `glob` has passed or failed.
    pub fn has_run_any(&self, glob: &str) -> bool {
        let mut entries = self.entries.iter().zip(&self.has_run);
        entries.any(|(entry, &has_run)| has_run && entry.matches(glob))
    }

    /// Notes that a test passed.
    pub fn passed(&mut self, index: usize) {
        self.has_run[index] = true;
    }

    /// Notes that a test failed.
    pub fn failed(&mut self, index: usize) {
        self.has_run[index] = true;
        self.blocked_by[index] = Some(&self.entries[index]);
        self.first_failure.get_or_insert(self.entries[index].name);
    }

    /// The test that failed first, if any has.
    pub fn first_failure(&self) -> Option<&'a str> {
        self.first_failure
    }
}

#[cfg(test)]
mod tests;
