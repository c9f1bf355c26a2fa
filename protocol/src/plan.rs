//! Which tests run, in what order, and which ones a failure stops.

use alloc::vec;
use alloc::vec::Vec;
use core::fmt;

use crate::options::Options;
use crate::{STAGES, glob, insert_sorted, is_name, stage_of};

/// What the scheduler knows about a test.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// Its stage, a dot, and its own name.
    pub name: &'a str,
    /// The tests that it cannot run without.
    pub needs: &'a [&'a str],
    /// The tests that cannot run without it, and do not say so themselves.
    pub needed_by: &'a [&'a str],
    /// Only its exact name chooses it.
    pub only_by_name: bool,
}

impl Entry<'_> {
    fn depends_on(&self, other: &Self) -> bool {
        self.needs.contains(&other.name) || other.needed_by.contains(&self.name)
    }
}

/// Why there is no plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum PlanError<'a> {
    #[error(
        "the test name '{0}' is not STAGE.NAME in [a-z0-9_.], with one of the stages{stages}",
        stages = stages()
    )]
    Name(&'a str),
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

fn stages() -> impl fmt::Display {
    fmt::from_fn(|f| STAGES.iter().try_for_each(|stage| write!(f, " {stage}")))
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
    blocked_by: Vec<Option<&'a str>>,
    first_failure: Option<&'a str>,
    /// For each entry, whether it has passed or failed.
    has_run: Vec<bool>,
}

fn any_matches(globs: &[&str], name: &str) -> bool {
    globs.iter().any(|glob| glob::matches(glob, name))
}

/// An entry that has no place in the order yet.
#[derive(Clone, Copy)]
struct Waiting {
    stage: usize,
    index: usize,
}

/// Orders every entry by stage, then needs, then name.
fn order<'a>(entries: &[Entry<'a>]) -> Result<Vec<usize>, PlanError<'a>> {
    let mut waiting = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let stage = STAGES.iter().position(|stage| *stage == stage_of(entry.name));
        let stage = stage
            .filter(|&stage| is_name(entry.name) && entry.name.len() > STAGES[stage].len() + 1);
        let stage = stage.ok_or(PlanError::Name(entry.name))?;
        insert_sorted(&mut waiting, Waiting { stage, index }, |it| {
            (it.stage, entries[it.index].name)
        });
        let count = |name| entries.iter().filter(|other| other.name == name).count();
        if count(entry.name) > 1 {
            return Err(PlanError::Duplicate(entry.name));
        }
        if let Some(need) = entry.needs.iter().find(|need| count(need) == 0) {
            return Err(PlanError::UnknownNeed(entry.name, need));
        }
        if let Some(dependant) = entry.needed_by.iter().find(|test| count(test) == 0) {
            return Err(PlanError::UnknownDependant(entry.name, dependant));
        }
    }
    let mut order = Vec::new();
    while let Some(&first) = waiting.first() {
        let has_to_wait =
            |test: &Entry<'_>| waiting.iter().any(|other| test.depends_on(&entries[other.index]));
        let mut of_stage = waiting.iter().take_while(|other| other.stage == first.stage);
        let ready = of_stage.find(|test| !has_to_wait(&entries[test.index]));
        let ready = ready.ok_or(PlanError::Order(entries[first.index].name))?.index;
        order.push(ready);
        waiting.retain(|test| test.index != ready);
    }
    Ok(order)
}

impl<'a> Plan<'a> {
    /// Chooses and orders the tests. The order of `entries` makes no difference.
    pub fn new(entries: &'a [Entry<'a>], options: &'a Options<'a>) -> Result<Self, PlanError<'a>> {
        let order = order(entries)?;
        let Options { only, skip, force, .. } = options;
        for (option, globs) in [("only", only), ("skip", skip), ("force", force)] {
            let matches_none = |glob| !entries.iter().any(|entry| glob::matches(glob, entry.name));
            if let Some(glob) = globs.iter().find(|glob| matches_none(glob)) {
                return Err(PlanError::Unmatched(option, glob));
            }
        }
        // Going backwards meets each test after all those that need it.
        let mut chosen = Vec::<usize>::new();
        for index in order.into_iter().rev() {
            let entry @ Entry { name, only_by_name, .. } = &entries[index];
            let matched = if *only_by_name {
                only.contains(name)
            } else {
                only.is_empty() || any_matches(only, name)
            };
            let is_needed = options.implied_tests().any(|implied| implied == *name)
                || chosen.iter().any(|&later| entries[later].depends_on(entry));
            if matched || is_needed {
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
        let entry @ Entry { name, .. } = self.entries[index];
        if self.is_left_out(index) {
            self.blocked_by[index] = Some(name);
            return Err(Skipped::ByOption);
        }
        let mut needed = self.order.iter().filter(|&&i| entry.depends_on(&self.entries[i]));
        let cause = needed.find_map(|&i| self.blocked_by[i]);
        self.blocked_by[index] = cause.filter(|_| !any_matches(&self.options.force, name));
        self.blocked_by[index].map_or(Ok(()), |cause| Err(Skipped::Needs(cause)))
    }

    /// Whether the `skip` option names a test.
    pub fn is_left_out(&self, index: usize) -> bool {
        any_matches(&self.options.skip, self.entries[index].name)
    }

    /// Whether a test has passed or failed.
    pub fn has_run(&self, index: usize) -> bool {
        self.has_run[index]
    }

    /// Whether any test that matches `glob` has passed or failed.
    pub fn has_run_any(&self, glob: &str) -> bool {
        let mut entries = self.entries.iter().zip(&self.has_run);
        entries.any(|(entry, &has_run)| has_run && glob::matches(glob, entry.name))
    }

    /// Notes that a test passed.
    pub fn passed(&mut self, index: usize) {
        self.has_run[index] = true;
    }

    /// Notes that a test failed.
    pub fn failed(&mut self, index: usize) {
        self.has_run[index] = true;
        self.blocked_by[index] = Some(self.entries[index].name);
        self.first_failure.get_or_insert(self.entries[index].name);
    }

    /// The test that failed first, if any has.
    pub fn first_failure(&self) -> Option<&'a str> {
        self.first_failure
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn entry(name: &'static str, needs: &'static [&'static str]) -> Entry<'static> {
        Entry { name, needs, needed_by: &[], only_by_name: false }
    }

    const SUITE: [Entry; 6] = [
        entry("npu.dma", &["ddr.bus"]),
        entry("ddr.bus", &["ddr.train"]),
        entry("cpu.timer", &[]),
        entry("ddr.train", &["power.rails"]),
        entry("cpu.identity", &[]),
        entry("power.rails", &[]),
    ];

    fn run(suite: &[Entry], bootargs: &str, failing: &str, absent: &str) -> Vec<String> {
        let (options, _) = Options::parse(["", bootargs]);
        let mut plan = Plan::new(suite, &options).unwrap();
        let mut lines = Vec::new();
        for index in plan.order().to_vec() {
            let name = suite[index].name;
            if name == absent {
                continue;
            }
            match plan.admit(index) {
                Ok(()) => lines.push(name.to_string()),
                Err(held) => lines.push(format!("{name}: {held}")),
            }
            if name == failing {
                plan.failed(index);
            }
        }
        lines
    }

    #[test]
    fn a_test_can_say_that_another_needs_it() {
        let vendor = Entry { needed_by: &["npu.any"], ..entry("npu.vendor", &[]) };
        let suite = [entry("npu.any", &[]), vendor];
        assert_eq!(run(&suite, "firstlight.only=npu.any", "", ""), ["npu.vendor", "npu.any"]);
        assert_eq!(run(&suite, "", "npu.vendor", ""), ["npu.vendor", "npu.any: needs npu.vendor"]);
        let error = Plan::new(&suite[1..], &Options::default()).unwrap_err().to_string();
        assert_eq!(error, "npu.vendor is needed by npu.any, which is not a test");
    }

    #[test]
    fn order_comes_from_stage_needs_and_name_not_from_registration() {
        let expected =
            ["power.rails", "cpu.identity", "cpu.timer", "ddr.train", "ddr.bus", "npu.dma"];
        let mut suite = SUITE;
        for _ in 0..suite.len() {
            suite.rotate_left(1);
            assert_eq!(run(&suite, "", "", ""), expected);
        }
    }

    #[test]
    fn only_brings_in_what_is_needed() {
        let lines = run(&SUITE, "firstlight.only=*.bus", "", "");
        assert_eq!(lines, ["power.rails", "ddr.train", "ddr.bus"]);
    }

    #[test]
    fn a_failure_is_named_all_the_way_down() {
        let lines = run(&SUITE, "firstlight.only=npu.*", "ddr.train", "");
        assert_eq!(lines[2..], ["ddr.bus: needs ddr.train", "npu.dma: needs ddr.train"]);
    }

    #[test]
    fn a_test_without_hardware_passes_no_failure_on() {
        let lines = run(&SUITE, "firstlight.only=npu.*", "power.rails", "ddr.train");
        assert_eq!(lines, ["power.rails", "ddr.bus", "npu.dma"]);
    }

    #[test]
    fn skip_holds_back_dependants_and_force_lets_them_run() {
        let skip = "firstlight.only=npu.* firstlight.skip=ddr.train";
        let lines = run(&SUITE, skip, "", "");
        assert_eq!(
            lines[1..3],
            ["ddr.train: left out by the skip option", "ddr.bus: needs ddr.train"]
        );
        let lines = run(&SUITE, &format!("{skip} firstlight.force=ddr.bus"), "", "");
        assert_eq!(lines[2..], ["ddr.bus", "npu.dma"]);
    }

    #[test]
    fn a_suite_that_cannot_be_planned_is_refused() {
        let options = Options::default();
        for (suite, expected) in [
            (vec![entry("gpu.x", &[])], PlanError::Name("gpu.x")),
            (vec![entry("cpu", &[])], PlanError::Name("cpu")),
            (vec![entry("cpu.X", &[])], PlanError::Name("cpu.X")),
            (vec![entry("cpu.x", &[]); 2], PlanError::Duplicate("cpu.x")),
            (vec![entry("cpu.x", &["cpu.y"])], PlanError::UnknownNeed("cpu.x", "cpu.y")),
            (vec![entry("cpu.x", &["cpu.x"])], PlanError::Order("cpu.x")),
            (vec![entry("cpu.x", &["ddr.y"]), entry("ddr.y", &[])], PlanError::Order("cpu.x")),
        ] {
            assert_eq!(Plan::new(&suite, &options).unwrap_err(), expected);
        }
        let (options, _) = Options::parse(["", "firstlight.force=cpu.*,dram.*"]);
        let error = Plan::new(&SUITE, &options).unwrap_err();
        assert_eq!(error.to_string(), "force 'dram.*' matches no test");
    }
}
