//! The flags that several commands share, and the library's settings that they stand for.

mod choosing;
mod machine;

use std::path::PathBuf;
use std::time::Duration;

pub(crate) use choosing::{Choosing, setting};
use clap::Args;
use firstlight_host::report::{Label, Threshold};
use firstlight_host::{model, reporter};
use firstlight_protocol::glob;
pub(crate) use machine::{Extensions, Machine, Npu};

#[derive(Args)]
#[command(next_help_heading = "Judging the log")]
pub(crate) struct Reporting {
    /// Count a skip of these tests as a failure
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = test_glob)]
    require: Vec<String>,
    /// Save the log: as it arrived, or from check as clean TAP
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Write the report as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the report as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the report as one web page, with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the report as CSV, with a row for each log
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Put this in the reports, such as lot=42. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<Label>,
    /// Compare the metrics with this earlier JSON report, and fail a test that got worse
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// How much worse than the baseline is a failure. May be repeated [default: 0.5]
    #[arg(long, value_name = "[METRIC=]PERCENT", requires = "baseline")]
    threshold: Vec<Threshold>,
    /// Name the DRAM package to rework, by the board's wiring in this file
    #[arg(long, value_name = "FILE")]
    ddr_map: Option<PathBuf>,
}

impl Reporting {
    pub(crate) fn get(&self) -> reporter::Reporting {
        reporter::Reporting {
            require: self.require.clone(),
            baseline: self.baseline.clone(),
            thresholds: self.threshold.clone(),
            ddr_map: self.ddr_map.clone(),
            log: self.log.clone(),
            json: self.json.clone(),
            junit: self.junit.clone(),
            html: self.html.clone(),
            csv: self.csv.clone(),
            labels: self.label.clone(),
        }
    }
}

/// What goes with a model.
#[derive(Args)]
pub(crate) struct ModelFiles {
    /// A .npy file with one input, or many along its first axis. Give one for each input of the model
    /// [default: one input of seeded random data]
    #[arg(long, value_name = "FILE", requires = "model")]
    input: Vec<PathBuf>,
    /// What has to come out: a .npy file for each output, or a .npz file of layers [default: what a
    /// reference run of the model on this computer gives]
    #[arg(long, value_name = "FILE", requires = "input")]
    expect: Vec<PathBuf>,
    /// What the float model gives: a .npy file for each output. The cosine has to be at least 0.9
    #[arg(long, value_name = "FILE", requires = "input")]
    reference: Vec<PathBuf>,
    /// A .npy file with each input's class. Top-1 may be at most 1 point below the reference's
    #[arg(long, value_name = "FILE", requires = "input")]
    labels: Option<PathBuf>,
    /// End the model at this tensor: its name, or layerN for a layer's output. May be repeated
    #[arg(long, value_name = "TENSOR", requires = "model")]
    until: Vec<String>,
    /// Try each layer's best tilings on the simulator first, and keep the winners in a file
    #[arg(long, requires = "model")]
    tune: bool,
    /// The file of tuned tilings [default: MODEL.tilings.json, beside the model]
    #[arg(long, value_name = "FILE", requires = "model")]
    tilings: Option<PathBuf>,
}

impl ModelFiles {
    pub(crate) fn get(&self, seed: u64) -> model::Files<'_> {
        let Self { input, expect, reference, labels, until, tune, tilings } = self;
        let (labels, tilings) = (labels.as_deref(), tilings.as_deref());
        model::Files { input, expect, reference, labels, until, seed, tune: *tune, tilings }
    }
}

pub(crate) fn test_glob(text: &str) -> Result<String, &'static str> {
    match glob::is_valid(text) {
        true => Ok(text.into()),
        false => Err(
            "it matches no test: names are made of a-z, 0-9, _ and ., and the wildcards are * and ?",
        ),
    }
}

pub(crate) fn boot_count(text: &str) -> Result<usize, &'static str> {
    let count = text.parse().ok().filter(|count| (1..=1_000_000).contains(count));
    count.ok_or("expected a number from 1 to 1000000")
}

pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a positive number of seconds")
}
