//! `--baseline`: compares a run with an earlier JSON report.

mod comparison;
mod run_kind;
#[cfg(test)]
mod tests;
mod threshold;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use comparison::Change;
pub(crate) use comparison::{Comparison, Regression};
use firstlight_protocol::{glob, is_name, selects, without_device};
use run_kind::RunKind;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Number;
pub use threshold::Threshold;

use super::FORMAT;
use crate::input;
use crate::log::{Boot, Coverage, Firmware, Outcome, Test};

const MAX_BYTES: u64 = 64 << 20;
/// The firmware's reason for a test that `--skip` names.
const LEFT_OUT: &str = "left out by the skip option";
/// The built-in tests that no wildcard chooses.
const ONLY_BY_NAME: [&str; 2] = ["op.exec", "model.infer"];

/// What is read of a report. Those of the first release have neither options nor coverage.
#[derive(Deserialize)]
struct StoredReport {
    firmware: Option<Firmware>,
    options: Option<Vec<String>>,
    coverage: Option<Coverage>,
    tests: Vec<StoredTest>,
}

#[derive(Deserialize)]
struct StoredTest {
    name: String,
    #[serde(default)]
    status: Outcome,
    #[serde(default)]
    message: String,
    #[serde(default, deserialize_with = "metrics")]
    metrics: BTreeMap<String, Number>,
}

/// Reads each metric as a 64-bit integer or a finite float. `defmt-decoder` turns on `serde_json`'s
/// `arbitrary_precision`, with which a bare [`Number`] is text of any length and magnitude.
fn metrics<'de, D: Deserializer<'de>>(json: D) -> Result<BTreeMap<String, Number>, D::Error> {
    let bounded = |(name, number): (String, Number)| {
        let whole = number.as_u64().map(Number::from).or(number.as_i64().map(Number::from));
        let number = whole.or(number.as_f64().and_then(Number::from_f64));
        Ok((name, number.ok_or(D::Error::custom("number out of range"))?))
    };
    BTreeMap::deserialize(json)?.into_iter().map(bounded).collect()
}

pub(crate) struct Baseline {
    /// What the report tells of its run, without the tests that were skipped.
    run: Boot,
    thresholds: Vec<Threshold>,
}

fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        // The parser's message quotes the value that it stopped at, however long that is.
        let (message, line) = (error.to_string(), error.line());
        let what = message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what);
        anyhow!("it is not a report that --json wrote: line {line}: {what:.100}")
    })
}

impl Baseline {
    pub(crate) fn load(path: &Path, thresholds: &[Threshold]) -> Result<Self> {
        let read = || Self::parse(&input::read(path, MAX_BYTES)?, thresholds);
        read().with_context(|| format!("cannot use the baseline {}", path.display()))
    }

    fn parse(bytes: &[u8], thresholds: &[Threshold]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let text = input::text(bytes);
        let Versioned { format } = from_json(&text)?;
        ensure!(format == FORMAT, "it has format {format}, and this firstlight reads {FORMAT}");
        let StoredReport { firmware, options, coverage, tests } = from_json(&text)?;
        let metrics = || tests.iter().flat_map(|test| test.metrics.keys());
        ensure!(metrics().next().is_some(), "it has no metrics");
        for name in tests.iter().map(|test| &test.name).chain(metrics()) {
            ensure!(is_name(name), "'{}' is no name", format!("{name:.40}").escape_debug());
        }
        for pattern in thresholds.iter().filter_map(|threshold| threshold.metrics.as_ref()) {
            let matched = metrics().any(|name| glob::matches(pattern, name));
            ensure!(matched, "--threshold '{pattern}' matches none of its metrics");
        }
        let ran = tests.into_iter().filter(|test| test.status != Outcome::Skip);
        let tests = ran.map(|StoredTest { name, status, message, metrics }| Test {
            name,
            status,
            message,
            metrics,
            ..Test::default()
        });
        let mut run = Boot::default();
        (run.firmware, run.options) = (firmware, options);
        (run.coverage, run.tests) = (coverage.unwrap_or_default(), tests.collect());
        Ok(Self { run, thresholds: thresholds.into() })
    }

    pub(crate) fn compare(&self, boot: &Boot) -> Comparison {
        let mut found = Comparison::default();
        if let Some(how) = RunKind::of(&self.run).differences(&RunKind::of(boot)) {
            found.void = Some(format!("the baseline is from another kind of run: {how}"));
            let names = self.run.tests.iter().map(|test| &test.name);
            names.for_each(|name| found.leave_out(name, "another kind of run"));
            return found;
        }

        let logged = HashMap::<_, _>::from_iter(boot.tests.iter().map(|it| (&*it.name, it)));
        let mut has_chosen = false;
        for earlier in &self.run.tests {
            match logged.get(&*earlier.name) {
                Some(test) if test.status != Outcome::Skip => {
                    has_chosen |= is_matched(boot, &test.name);
                    self.compare_metrics(earlier, test, &mut found);
                }
                test => match self.why_not_run(earlier, test.copied(), &logged, boot) {
                    Some(why_not_run) => found.leave_out(&earlier.name, why_not_run),
                    None => found.miss(&earlier.name, test.map(|test| &*test.message)),
                },
            }
        }
        let known = HashSet::<_>::from_iter(self.run.tests.iter().map(|test| &test.name));
        let ran = boot.tests.iter().filter(|test| test.status != Outcome::Skip);
        ran.filter(|test| !known.contains(&test.name))
            .for_each(|test| found.leave_out(&test.name, "not run in the baseline"));
        found.void = match (found.compared, has_chosen) {
            (0, _) => Some("the baseline has no metric of any test that ran".into()),
            (_, false) => {
                Some("the baseline has none of the chosen tests, only those that they need".into())
            }
            _ => None,
        };
        found
    }

    /// Why it is no regression that a test of the baseline did not run. `skipped` is its result, if
    /// it was in the plan.
    fn why_not_run(
        &self,
        earlier: &Test,
        skipped: Option<&Test>,
        logged: &HashMap<&str, &Test>,
        boot: &Boot,
    ) -> Option<&'static str> {
        let root = skipped.map(|test| *test.needs().and_then(|it| logged.get(it)).unwrap_or(&test));
        match root {
            _ if boot.option("skip").any(|it| selects(it, &earlier.name)) => Some("not chosen"),
            Some(root) if root.status == Outcome::Fail => Some("held back by a failure"),
            Some(root) if root.message == LEFT_OUT => Some("not chosen"),
            None if boot.problem.is_some() => Some("not reached"),
            None if boot.options.is_none() => Some("not in the plan"),
            None if !self.is_chosen(boot, &earlier.name) => Some("not chosen"),
            _ if earlier.status != Outcome::Pass => Some("not passed in the baseline"),
            _ => None,
        }
    }

    /// Whether the boot's `only` option asks for a test that is not in its plan.
    fn is_chosen(&self, boot: &Boot, name: &str) -> bool {
        // A test that the baseline's run named in full may be one that no wildcard chooses.
        let is_named =
            |boot: &Boot| boot.option("only").any(|it| it == name || it == without_device(name));
        let needs_name = ONLY_BY_NAME.contains(&without_device(name)) || is_named(&self.run);
        match needs_name {
            true => is_named(boot),
            false => is_matched(boot, name),
        }
    }

    fn compare_metrics(&self, earlier: &Test, test: &Test, found: &mut Comparison) {
        for (metric, before) in &earlier.metrics {
            let after = test.metrics.get(metric).cloned();
            found.compared += 1;
            let value = |number: &Number| number.as_f64().unwrap_or_default();
            let (old, new) = (value(before), after.as_ref().map(value));
            if new == Some(old) {
                continue;
            }
            let percent = new.map(|new| 100.0 * (new - old) / old.abs());
            let worse_by = percent.map_or(f64::INFINITY, |it| threshold::worse_by(metric, it));
            let past = threshold::limit(&self.thresholds, metric).filter(|&it| worse_by > it);
            let change = Change {
                test: test.name.clone(),
                metric: metric.clone(),
                before: before.clone(),
                after,
                percent: percent.filter(|it| it.is_finite()),
                regression: past.is_some(),
            };
            let why = past.map(|limit| format!("{change}, past the threshold of {limit} %"));
            found.regressions.extend(why.map(|why| Regression { test: test.name.clone(), why }));
            found.changes.push(change);
        }
    }
}

/// Whether the boot's `only` option matches a test, as it does if there is none.
fn is_matched(boot: &Boot, name: &str) -> bool {
    let mut globs = boot.option("only").peekable();
    globs.peek().is_none() || globs.any(|glob| selects(glob, name))
}
