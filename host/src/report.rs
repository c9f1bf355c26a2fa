//! The verdict on a boot, as JSON, as JUnit XML, as a web page and in words.

mod advice;
mod bad_pages;
mod baseline;
mod batch;
mod criteria;
mod ddr_map;
mod findings;
pub(crate) mod html;
mod junit;
mod stage;
mod stamp;
mod summary;

use std::collections::{BTreeMap, HashMap};

pub use baseline::Threshold;
use baseline::{Comparison, Regression};
pub use batch::Batch;
pub(crate) use batch::{BoardResult, Unreadable};
pub(crate) use criteria::Criteria;
pub(crate) use ddr_map::DdrMap;
use ddr_map::Rework;
pub use findings::{Finding, Findings};
use firstlight_protocol::log::Verdict;
use firstlight_protocol::{STAGES, stage_of};
pub(crate) use html::markup;
use serde::Serialize;
pub use stamp::Label;
pub(crate) use stamp::Stamp;

use crate::log::{Boot, Coverage, Firmware, OtherErrors, Outcome, Runs, Test};

/// The version of the JSON.
const FORMAT: u32 = 1;

/// The verdict on a log, with each test's result. It displays as a summary for the terminal.
#[derive(Serialize)]
pub struct Report {
    format: u32,
    /// The verdict, under the user's criteria.
    #[serde(serialize_with = "lower_case")]
    pub verdict: Verdict,
    /// Why there is no verdict.
    pub(crate) reason: Option<String>,
    /// Where in the source the addresses in `reason` are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    locations: Vec<String>,
    /// What was asked for and not done. With a failure, it is no longer the `reason`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    incomplete: Vec<String>,
    #[serde(flatten)]
    pub(crate) stamp: Stamp,
    firmware: Option<Firmware>,
    serial_number: Option<String>,
    options: Option<Vec<String>>,
    #[serde(serialize_with = "if_stated")]
    coverage: Coverage,
    untested: Vec<String>,
    /// Which boot this is about, and how many the log has.
    boot: usize,
    boots: usize,
    /// After how many resets its run carried on.
    resets: u8,
    #[serde(skip_serializing_if = "Runs::is_single")]
    runs: Runs,
    #[serde(flatten)]
    other_errors: OtherErrors,
    /// The stages in which every test was skipped.
    skipped_stages: Vec<String>,
    /// The test that the log ends in.
    pub(crate) running: Option<Test>,
    /// The tests that have a result, in the log's order.
    pub tests: Vec<Test>,
    /// The seconds that each test took, if a board was being watched.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    durations: BTreeMap<String, f64>,
    /// A device-tree node that keeps Linux out of the pages with bad cells.
    #[serde(skip_serializing_if = "Option::is_none")]
    reserved_memory: Option<String>,
    /// The DRAM packages that the causes point to, by `--ddr-map`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rework: Vec<Rework>,
    /// What has changed since `--baseline`.
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<Comparison>,
    /// A `--require` glob that matches no test of a whole run, or a baseline that does not suit it.
    #[serde(skip)]
    pub unmatched: Option<String>,
    /// Whether the log runs undamaged from its first line to its last.
    #[serde(skip)]
    pub log_is_whole: bool,
}

fn lower_case<S: serde::Serializer>(verdict: &Verdict, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&verdict.word().to_lowercase())
}

fn if_stated<S: serde::Serializer>(coverage: &Coverage, serializer: S) -> Result<S::Ok, S::Error> {
    coverage.is_stated().then_some(coverage).serialize(serializer)
}

impl Report {
    /// The boot options that were in force, each as `KEY=VALUE`.
    pub fn options(&self) -> &[String] {
        self.options.as_deref().unwrap_or_default()
    }

    pub(crate) fn new(boot: Boot, boots: usize, criteria: &Criteria) -> Self {
        let (verdict, baseline) = (criteria.verdict(&boot), criteria.compare(&boot));
        let (log_is_whole, resets) = (boot.problem.is_none(), boot.resets());
        let void = baseline.as_ref().and_then(|comparison| comparison.void.clone());
        let unmatched =
            criteria.unmatched(&boot).or(void.filter(|_| boot.verdict() != Verdict::Incomplete));
        let incomplete = Vec::from_iter(boot.wrong_build.into_iter().chain(boot.incomplete));
        // A log that is damaged or incomplete is the reason, whatever the criteria say.
        let own_reason = boot.problem.or((!incomplete.is_empty()).then(|| incomplete.join("; ")));
        let unmatched = unmatched.filter(|_| own_reason.is_none() || verdict == Verdict::Fail);
        let reason = own_reason.or(unmatched.clone()).unwrap_or("no test ran".into());

        let mut tests = boot.tests;
        let skipped_stages = tests
            .chunk_by(|a, b| stage_of(&a.name) == stage_of(&b.name))
            .filter(|stage| stage.iter().all(|test| test.status == Outcome::Skip))
            .map(|stage| stage_of(&stage[0].name).to_string())
            .collect();
        let mut running = boot.running;
        let erring = running.iter_mut().filter(|test| !test.errors.is_empty());
        let mut failures = tests.iter_mut().filter(|it| it.status == Outcome::Fail).chain(erring);
        let first = failures.next().map(|test| test.name.clone());
        failures.for_each(|test| test.consequence_of.clone_from(&first));
        criteria.fail_required(&mut tests);
        baseline.iter().for_each(|comparison| fail_regressions(&mut tests, comparison));
        let timed = tests.iter().chain(&running).filter_map(|it| Some((&it.name, it.duration?)));
        let durations = timed.map(|(name, time)| (name.clone(), time.as_millis() as f64 / 1000.0));
        Self {
            format: FORMAT,
            verdict,
            reason: (verdict == Verdict::Incomplete).then_some(reason),
            locations: boot.locations,
            incomplete,
            stamp: Stamp::default(),
            firmware: boot.firmware,
            serial_number: boot.serial_number,
            options: boot.options,
            coverage: boot.coverage,
            untested: boot.untested,
            boot: boot.number,
            boots,
            resets,
            runs: boot.runs,
            durations: durations.collect(),
            other_errors: boot.other_errors,
            skipped_stages,
            reserved_memory: bad_pages::node(tests.iter().chain(&running)),
            rework: Vec::new(),
            running,
            tests,
            baseline,
            unmatched,
            log_is_whole,
        }
    }

    pub(crate) fn name_packages(&mut self, map: &DdrMap) {
        self.rework = map.reworks(self.failures());
    }

    /// The tests that failed, and the one that the log ends in if it has logged an error.
    fn failures(&self) -> impl Iterator<Item = &Test> {
        self.tests.iter().chain(&self.running).filter(|test| test.has_failed())
    }

    /// What was asked for and not done, unless the verdict's reason says it already.
    fn not_done(&self) -> impl Iterator<Item = &String> {
        let is_reason = |why: &&String| self.reason.as_ref().is_some_and(|it| it.contains(*why));
        self.incomplete.iter().filter(move |why| !is_reason(why))
    }
}

/// Fails the tests that are worse than in the baseline. One that has vanished joins its stage.
fn fail_regressions(tests: &mut Vec<Test>, comparison: &Comparison) {
    let mut places: HashMap<_, _> = tests.iter().map(|test| test.name.clone()).zip(0..).collect();
    let logged = tests.len();
    for Regression { test: name, why } in &comparison.regressions {
        let place = *places.entry(name.clone()).or_insert_with(|| {
            tests.push(Test::named(name));
            tests.len() - 1
        });
        tests[place].fail(why);
    }
    if tests.len() > logged {
        // A port may have stages of its own, so the order is the log's. A built-in stage that has
        // vanished as a whole goes ahead of the next built-in one.
        let built_in = |stage: &str| STAGES.iter().position(|it| *it == stage);
        let mut starts = HashMap::new();
        for (at, test) in tests[..logged].iter().enumerate() {
            starts.entry(stage_of(&test.name).to_string()).or_insert(at);
        }
        let next_start =
            |rank: usize| STAGES[rank..].iter().find_map(|it| starts.get(*it).copied());
        tests.sort_by_cached_key(|test| {
            let stage = stage_of(&test.name);
            let start = starts.get(stage).copied().or_else(|| next_start(built_in(stage)?));
            (start.unwrap_or(logged), built_in(stage).unwrap_or(STAGES.len()), stage.to_string())
        });
    }
}
