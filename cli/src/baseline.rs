//! `--baseline`: compares a run's metrics with those of an earlier JSON report.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use firstlight_protocol::glob;
use serde::{Deserialize, Serialize};
use serde_json::Number;

use crate::log::{Outcome, Test};
use crate::report::FORMAT;

const MAX_BYTES: u64 = 64 << 20;
/// Low enough that a change of one percent is past it, however that was rounded.
const DEFAULT_PERCENT: f64 = 0.5;
/// The metrics of which more is worse, and those of which less is. Others are only compared.
const COSTS: [&str; 5] = ["instructions", "cycles", "npu_cycles", "ddr_bytes", "ext.*.cycles"];
const GAINS: [&str; 1] = ["utilisation"];

fn is_cost(metric: &str) -> bool {
    COSTS.iter().any(|cost| glob::matches(cost, metric))
}

/// `PERCENT` for the costs and gains, or `GLOB=PERCENT` for any metrics.
#[derive(Clone)]
pub struct Threshold {
    metrics: Option<String>,
    percent: f64,
}

impl FromStr for Threshold {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (metrics, percent) = text.split_once('=').map_or((None, text), |(a, b)| (Some(a), b));
        let percent = percent.trim_end_matches('%').trim().parse().ok();
        let percent = percent.filter(|it: &f64| it.is_finite() && *it >= 0.0);
        match percent.filter(|_| metrics.is_none_or(glob::is_valid)) {
            Some(percent) => Ok(Self { metrics: metrics.map(String::from), percent }),
            None => Err("expected PERCENT or METRIC=PERCENT, such as 2 or cycles=10"),
        }
    }
}

#[derive(Deserialize)]
struct Earlier {
    name: String,
    #[serde(default)]
    metrics: BTreeMap<String, Number>,
}

pub struct Baseline<'a> {
    tests: BTreeMap<String, BTreeMap<String, Number>>,
    thresholds: &'a [Threshold],
}

/// A metric that is not as it was.
#[derive(Serialize)]
pub struct Change {
    test: String,
    metric: String,
    before: Number,
    /// None if it is no longer reported.
    after: Option<Number>,
    /// None too if it was 0.
    percent: Option<f64>,
    regression: bool,
}

/// What a run comes to beside its baseline.
#[derive(Default, Serialize)]
pub struct Comparison {
    compared: usize,
    changes: Vec<Change>,
    /// Why the comparison proves nothing.
    #[serde(skip)]
    pub void: Option<String>,
}

impl<'a> Baseline<'a> {
    pub fn load(path: &Path, thresholds: &'a [Threshold]) -> Result<Self> {
        let read = || {
            let mut bytes = Vec::new();
            File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than {} MiB", MAX_BYTES >> 20);
            Self::parse(&bytes, thresholds)
        };
        read().with_context(|| format!("cannot use the baseline {}", path.display()))
    }

    fn parse(bytes: &[u8], thresholds: &'a [Threshold]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        #[derive(Deserialize)]
        struct Report {
            tests: Vec<Earlier>,
        }
        const NO_REPORT: &str = "it is not a report that --json wrote";
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let Versioned { format } = serde_json::from_slice(bytes).context(NO_REPORT)?;
        ensure!(format == FORMAT, "it has format {format}, and this firstlight reads {FORMAT}");
        let Report { tests } = serde_json::from_slice(bytes).context(NO_REPORT)?;
        let tests = BTreeMap::from_iter(tests.into_iter().map(|test| (test.name, test.metrics)));
        let names = || tests.values().flat_map(BTreeMap::keys);
        ensure!(names().next().is_some(), "it has no metrics");
        for metrics in thresholds.iter().filter_map(|threshold| threshold.metrics.as_ref()) {
            let matched = names().any(|name| glob::matches(metrics, name));
            ensure!(matched, "--threshold '{metrics}' matches none of its metrics");
        }
        Ok(Self { tests, thresholds })
    }

    /// By how many percent a metric may get worse, unless it is only compared.
    fn threshold(&self, metric: &str) -> Option<f64> {
        let given = || self.thresholds.iter().rev();
        let own =
            given().find(|it| it.metrics.as_ref().is_some_and(|it| glob::matches(it, metric)));
        let general =
            given().find(|it| it.metrics.is_none()).map_or(DEFAULT_PERCENT, |it| it.percent);
        let is_held = is_cost(metric) || GAINS.contains(&metric);
        own.map(|it| it.percent).or(is_held.then_some(general))
    }

    /// Compares the tests that both have, and fails those that got worse.
    pub fn judge(&self, tests: &mut [Test]) -> Comparison {
        let mut found = Comparison::default();
        for test in tests {
            let ran = test.status != Outcome::Skip;
            for (metric, before) in self.tests.get(&test.name).into_iter().flatten() {
                let after = test.metrics.get(metric).cloned();
                found.compared += usize::from(ran);
                let value = |number: &Number| number.as_f64().unwrap_or_default();
                let (old, new) = (value(before), after.as_ref().map(value));
                if new == Some(old) {
                    continue;
                }
                let percent = new.map(|new| 100.0 * (new - old) / old.abs());
                let worse_by = percent.map_or(f64::INFINITY, |percent| match metric.as_str() {
                    cost if is_cost(cost) => percent,
                    gain if GAINS.contains(&gain) => -percent,
                    _ => percent.abs(),
                });
                let past = self.threshold(metric).filter(|&limit| ran && worse_by > limit);
                let change = Change {
                    test: test.name.clone(),
                    metric: metric.clone(),
                    before: before.clone(),
                    after,
                    percent: percent.filter(|it| it.is_finite()),
                    regression: past.is_some(),
                };
                if let Some(limit) = past {
                    test.fail(&format!("{change}, past the threshold of {limit} %"));
                }
                found.changes.push(change);
            }
        }
        let void = "the baseline has no metric of any test that ran";
        Comparison { void: (found.compared == 0).then(|| void.into()), ..found }
    }
}

impl Comparison {
    pub fn regressions(&self) -> usize {
        self.changes.iter().filter(|change| change.regression).count()
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { metric, before, after, percent, .. } = self;
        // A name from the baseline may be anything.
        let metric = metric.escape_debug();
        match after {
            Some(after) => write!(f, "{metric} went from {before} to {after}")?,
            None => write!(f, "{metric} was {before}, and is not reported")?,
        }
        percent.map_or(Ok(()), |percent| write!(f, " ({percent:+.2} %)"))
    }
}

/// Whole lines.
impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for change in &self.changes {
            writeln!(f, "changed: {}: {change}", change.test)?;
        }
        let (compared, changed, worse) = (self.compared, self.changes.len(), self.regressions());
        writeln!(
            f,
            "baseline: {compared} metrics compared, {changed} changed, {worse} past the threshold"
        )
    }
}

#[cfg(test)]
mod tests;
