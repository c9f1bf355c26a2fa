//! What a test counted on the NPU, and how that compares with the NPU's limits.

use firstlight_hsi::DDR_BYTES_IN_TEN_CYCLES;
use firstlight_protocol::stage_of;

use super::markup::{count, text, word};
use crate::log::{Layer, Outcome, Test};

/// A MAC is a multiplication and an addition.
pub(crate) const OPS_PER_MAC: u32 = 2;
/// Bytes a cycle.
pub(crate) const BANDWIDTH: f64 = DDR_BYTES_IN_TEN_CYCLES as f64 / 10.0;

pub(crate) struct Job<'a> {
    pub test: &'a Test,
    /// Never 0.
    pub cycles: u64,
    pub macs: u64,
    pub bytes: u64,
    /// The most MACs that its NPU does in a cycle. Never 0.
    pub peak_macs: u64,
}

impl<'a> Job<'a> {
    /// Only operators, and models that ran as programs: other counts may be another accelerator's.
    pub(crate) fn of(test: &'a Test) -> Option<Self> {
        let is_ours = match stage_of(&test.name) {
            "model" => test.metrics.contains_key("roofline_cycles"),
            stage => stage == "op",
        };
        is_ours.then_some(Self {
            test,
            cycles: count(test, "npu_cycles").filter(|&cycles| cycles > 0)?,
            macs: count(test, "macs")?,
            bytes: count(test, "ddr_bytes")?,
            peak_macs: test.peak_macs(),
        })
    }

    /// The layers of its model that have MACs and DDR traffic, each with its intensity.
    pub(crate) fn layers(&self) -> impl Iterator<Item = (&'a Layer, Self, f64)> {
        self.test.layers.iter().filter(|layer| layer.npu_cycles > 0).filter_map(|layer| {
            let (cycles, macs, bytes) = (layer.npu_cycles, layer.macs, layer.ddr_bytes);
            let job = Self { cycles, macs, bytes, ..*self };
            job.intensity().map(|intensity| (layer, job, intensity))
        })
    }

    /// Its name as markup, with its outcome unless it passed.
    pub(crate) fn label(&self) -> String {
        match self.test.status {
            Outcome::Pass => text(&self.test.name),
            other => format!("{} ({})", text(&self.test.name), word(other)),
        }
    }

    /// An amount for each of its cycles.
    pub(crate) fn rate(&self, amount: u64) -> f64 {
        amount as f64 / self.cycles as f64
    }

    pub(crate) fn ops_per_cycle(&self) -> f64 {
        f64::from(OPS_PER_MAC) * self.rate(self.macs)
    }

    /// Operations a byte, if it has both.
    pub(crate) fn intensity(&self) -> Option<f64> {
        (self.macs > 0 && self.bytes > 0)
            .then(|| f64::from(OPS_PER_MAC) * self.macs as f64 / self.bytes as f64)
    }

    pub(crate) fn share_of_peak(&self) -> f64 {
        self.rate(self.macs) / self.peak_macs as f64
    }

    pub(crate) fn share_of_bandwidth(&self) -> f64 {
        self.rate(self.bytes) / BANDWIDTH
    }
}
