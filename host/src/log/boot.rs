//! One boot's lines, checked against each other. A log that does not add up is never a pass.

use std::collections::HashSet;

use firstlight_protocol::cause::Logged;
use firstlight_protocol::checkpoint::{self, Checkpoint, Mark};
use firstlight_protocol::log::{Line, Status, Totals, Verdict};
use serde::{Deserialize, Serialize};

use super::{Coverage, Layer, OtherErrors, Outcome, Runs, Test};

const MAX_TESTS: usize = 100_000;
const MAX_METRICS: usize = 10_000;
const MAX_EVENTS: usize = 256;
/// How many untested devices a boot may name, and how many things that it did not do.
const MAX_NAMED: usize = 1000;
/// The longest that the boot options may be, in bytes.
const MAX_OPTIONS: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Firmware {
    pub version: String,
    pub build: String,
    pub board: String,
    pub entry: String,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Boot {
    /// Its place in the log, from 1.
    pub number: usize,
    pub firmware: Option<Firmware>,
    pub serial_number: Option<String>,
    pub tests: Vec<Test>,
    pub running: Option<Test>,
    /// Why it has no verdict of its own.
    pub problem: Option<String>,
    /// Where in the source the addresses in `problem` are.
    pub locations: Vec<String>,
    /// What the firmware had against its options.
    pub refusal: Option<String>,
    /// What it was asked for and did not do.
    pub incomplete: Vec<String>,
    /// The boot options as `KEY=VALUE` words, if the log states them.
    pub options: Option<Vec<String>>,
    pub coverage: Coverage,
    /// The devices that have a driver, and that no test used.
    pub untested: Vec<String>,
    /// Why it is not the image's that it should be.
    pub wrong_build: Option<String>,
    /// With the `watchdog` option: the run's progress, as far as the log has come.
    pub checkpoint: Option<Checkpoint>,
    /// These two are about the whole log, and only the boot that decides its verdict has them.
    pub other_errors: OtherErrors,
    pub runs: Runs,
    /// The first damage to its lines.
    pub(super) damage: Option<String>,
    plan: Option<usize>,
    /// The number of the latest result. It differs from their count if a line was lost.
    last_number: usize,
    names: HashSet<String>,
    totals: Totals,
    over: bool,
}

impl Boot {
    pub(super) fn new(number: usize) -> Self {
        Self { number, ..Self::default() }
    }

    /// Stands for a log without any boot.
    pub(super) fn missing(cause: &str) -> Self {
        Self { problem: Some(Self::no_output(cause)), ..Self::default() }
    }

    /// The problem of a boot that had printed nothing when `cause` ended it.
    pub(crate) fn no_output(cause: &str) -> String {
        format!("{cause} before any output from the firmware")
    }

    /// How often the board was reset before this boot of its run.
    pub(crate) fn resets(&self) -> u8 {
        self.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.resets)
    }

    pub(crate) fn is_over(&self) -> bool {
        self.over
    }

    pub(crate) fn verdict(&self) -> Verdict {
        if self.problem.is_some() {
            Verdict::Incomplete
        } else {
            self.totals.verdict(self.incomplete.is_empty() && self.wrong_build.is_none())
        }
    }

    /// The tests that failed, and the running one if it has logged an error.
    pub(crate) fn failures(&self) -> impl Iterator<Item = &Test> {
        self.tests.iter().chain(&self.running).filter(|test| test.has_failed())
    }

    /// The values that the boot option with this key was given, a list's one by one.
    pub(crate) fn option(&self, key: &str) -> impl Iterator<Item = &str> {
        // The words are as the user wrote them: a switch may lack its value, and any may be quoted.
        let pairs = self.options.iter().flatten().map(|it| it.split_once('=').unwrap_or((it, "")));
        let values = pairs.filter(move |pair| pair.0 == key).map(|pair| pair.1.trim_matches('"'));
        values.flat_map(|list| list.split(','))
    }

    pub(super) fn damaged(&mut self, line: u64, why: &str) {
        let describe = || format!("the log is damaged at line {line}: {why:.200}");
        let damage = self.damage.get_or_insert_with(describe);
        self.problem.get_or_insert_with(|| damage.clone());
    }

    /// Notes that nothing more will come.
    pub(super) fn cut_off(&mut self, cause: &str) {
        if !self.over {
            self.problem.get_or_insert(match (&self.running, self.tests.last()) {
                (Some(test), _) => format!("{cause} while {:.80} was running", test.name),
                (None, Some(test)) => {
                    format!("{cause} after {:.80}, before the end of the run", test.name)
                }
                (None, None) => format!("{cause} before the first test"),
            });
        }
        if self.resets() != 0 && self.verdict() == Verdict::Pass {
            self.incomplete.push("the board was reset during the run".into());
        }
    }

    pub(super) fn take(&mut self, number: u64, line: Line<'_>) {
        self.over |= matches!(line, Line::End(..) | Line::Refusal(_) | Line::BailOut(_));
        if let Err(why) = self.follow(line) {
            self.damaged(number, &why);
        }
    }

    /// The test that a line is about. The error is for another that was running, and has no result.
    fn test(&mut self, name: &str) -> (&mut Test, Result<(), String>) {
        let mut in_order = Ok(());
        if let Some(mut lost) = self.running.take_if(|test| test.name != name) {
            in_order = Err(format!("{:.80} has no result", lost.name));
            // It ended, so it did not hang. Without its result, it must not count as passed.
            self.mark(self.last_number, if lost.has_failed() { Mark::Fail } else { Mark::Skip });
            self.last_number = self.last_number.saturating_add(1);
            if !lost.errors.is_empty() && self.tests.len() < MAX_TESTS {
                lost.status = Outcome::Fail;
                self.tests.push(lost);
            }
        }
        (self.running.get_or_insert_with(|| Test::named(name)), in_order)
    }

    /// Keeps what is left of an error line that cannot be read.
    pub(super) fn salvage(&mut self, text: &str) {
        self.running.get_or_insert_with(|| Test::named("firstlight.log")).log(text, true);
    }

    fn follow(&mut self, line: Line<'_>) -> Result<(), String> {
        let require = |holds: bool, why: &str| if holds { Ok(()) } else { Err(why.to_string()) };
        match line {
            Line::Plan(count) => {
                require(count <= MAX_TESTS, "the plan has more than 100,000 tests")?;
                require(self.plan.replace(count).is_none(), "there is a second plan")?;
            }
            Line::Header(header) => {
                let [version, build, board] =
                    [header.version, header.build, header.board].map(|it| format!("{it:.200}"));
                let firmware =
                    Firmware { version, build, board, entry: format!("EL{}", header.entry) };
                require(self.firmware.replace(firmware).is_none(), "there is a second header")?;
            }
            Line::Start(name) => {
                let again = self.running.is_some();
                let in_order = self.test(name).1;
                self.mark(self.last_number, Mark::Hung);
                in_order?;
                require(!again, &format!("{name:.80} starts twice"))?;
            }
            Line::Metric { test, name, value, unit } => {
                let (test, in_order) = self.test(test);
                in_order?;
                require(test.metrics.len() < MAX_METRICS, "a test has more than 10,000 metrics")?;
                test.measure(name, value, unit);
            }
            Line::Info(test, text) | Line::Error(test, text) => {
                let (test, in_order) = self.test(test);
                test.log(text, matches!(line, Line::Error(..)));
                in_order?;
            }
            Line::Result { number, test, status } => self.result(number, test, status)?,
            Line::End(word, totals) => {
                let (found, planned) = (self.totals, self.plan.ok_or("there is no plan")?);
                require(self.firmware.is_some(), "there is no header")?;
                require(self.running.is_none(), "the last test has no result")?;
                require(
                    self.tests.len() == planned,
                    &format!("{} results for a plan of {planned}", self.tests.len()),
                )?;
                require(
                    found == totals,
                    &format!("the end line says {totals}, and the results are {found}"),
                )?;
                let due = totals.verdict(self.incomplete.is_empty()).word();
                require(
                    word.word() == due,
                    &format!("the end line says {}, and the lines before it {due}", word.word()),
                )?;
            }
            Line::Refusal(why) => {
                self.refusal = Some(format!("{why:.1000}"));
                self.problem
                    .get_or_insert(format!("the firmware refused its options: {why:.1000}"));
            }
            Line::BailOut(why) => {
                self.problem.get_or_insert(format!("the firmware gave up: {why:.2000}"));
            }
            Line::Comment(text) if let Some((test, layer)) = Layer::parse(text) => {
                let (test, in_order) = self.test(test);
                in_order?;
                require(test.layers.len() < MAX_METRICS, "a test has more than 10,000 layers")?;
                test.add_layer(layer);
            }
            // The error line has failed the test already, so a stray cause changes no verdict.
            Line::Comment(text) if let Some(cause) = Logged::parse(text) => {
                if let Some(test) = self.running.as_mut().filter(|test| test.name == cause.test) {
                    test.add_cause(cause, text.len());
                }
            }
            Line::Comment(text) if text.split(' ').next() == Some("options") => {
                require(text.len() <= MAX_OPTIONS, "the options take more than 64 KiB")?;
                let words = text.split_whitespace().skip(1).map(String::from).collect();
                require(self.options.replace(words).is_none(), "the options are stated twice")?;
            }
            Line::Comment(text) if let Some(record) = text.strip_prefix(checkpoint::COMMENT) => {
                self.checkpoint = Checkpoint::parse(record).or(self.checkpoint.take());
            }
            Line::Comment(text) if let Some(name) = text.strip_prefix(checkpoint::EARLIER) => {
                let (test, in_order) = self.test(name);
                test.is_from_earlier_boot = true;
                in_order?;
            }
            Line::Comment(text) if let Some(number) = text.strip_prefix("serial ") => {
                self.serial_number = Some(format!("{number:.200}"));
            }
            Line::Comment(text) => {
                let test = self.running.as_mut().filter(|test| test.events.len() < MAX_EVENTS);
                if let (Some(test), Some(event)) = (test, text.strip_prefix("trace ")) {
                    test.events.push(format!("{event:.200}"));
                }
            }
            Line::Coverage { what, tested, present } => {
                self.coverage.state(what, tested, present)?
            }
            Line::Untested(device) => {
                require(self.untested.len() < MAX_NAMED, "over 1,000 devices are untested")?;
                self.untested.push(format!("{device:.200}"));
            }
            Line::Incomplete(why) => {
                require(self.incomplete.len() < MAX_NAMED, "over 1,000 things were not done")?;
                self.incomplete.push(format!("{why:.200}"));
            }
            Line::Version | Line::Listed(..) => {}
        }
        Ok(())
    }

    fn mark(&mut self, place: usize, mark: Mark) {
        self.checkpoint.iter_mut().for_each(|checkpoint| checkpoint.set(place, mark));
    }

    fn result(&mut self, number: usize, name: &str, status: Status<&str>) -> Result<(), String> {
        let follows_its_start = self.test(name).1;
        let mut test = self.running.take().unwrap_or_default();
        if self.tests.len() == MAX_TESTS {
            return Err("there are more than 100,000 results".into());
        }
        let hides_error = !test.errors.is_empty() && status != Status::Fail;
        test.status = match status {
            _ if hides_error => Outcome::Fail,
            Status::Pass => Outcome::Pass,
            Status::Fail => Outcome::Fail,
            Status::Skip(why) => {
                test.message = why.into();
                Outcome::Skip
            }
        };
        self.totals.add(&status);
        self.last_number = number;
        // The firmware's own mark stands for a result that it only repeats.
        if !test.is_from_earlier_boot {
            self.mark(number.saturating_sub(1), Mark::of(&status));
        }
        self.tests.push(test);
        if !self.names.insert(name.into()) {
            Err(format!("{name:.80} has two results"))
        } else if number != self.tests.len() {
            Err(format!("result {number} comes where {} should", self.tests.len()))
        } else if hides_error {
            Err(format!("{name:.80} has an error, and is ok"))
        } else {
            follows_its_start
        }
    }
}
