//! What one layer of a model took, as the reports give it.

use firstlight_protocol::layer;
use serde::Serialize;

/// The cycles and the traffic of one layer of a model.
#[derive(Debug, PartialEq, Serialize)]
pub struct Layer {
    pub(crate) number: usize,
    pub(crate) operator: String,
    pub(crate) name: String,
    engine: String,
    pub(crate) npu_cycles: u64,
    cpu_cycles: u64,
    pub(crate) macs: u64,
    /// In percent of the array's peak.
    utilisation: f64,
    pub(crate) ddr_bytes: u64,
    dma_stall: u64,
    bank_stall: u64,
    sync_stall: u64,
    instructions: u64,
    /// The loads and stores among them, in percent.
    dma_share: f64,
}

fn percent(part: f64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { (1e4 * part / whole as f64).round() / 100.0 }
}

impl Layer {
    /// The headings of a table of layers.
    pub const HEADINGS: [&str; 10] = [
        "Layer",
        "Operator",
        "Engine",
        "Cycles",
        "Utilisation",
        "DDR bytes",
        "DMA stall",
        "Bank stall",
        "Sync stall",
        "DMA share",
    ];

    /// The test and the layer of a `layer` comment. Its utilisation is 0 until its peak is set.
    pub(crate) fn parse(comment: &str) -> Option<(&str, Self)> {
        let line = layer::Layer::parse(comment)?;
        let [npu_cycles, cpu_cycles, macs, ddr_bytes, stalls @ .., instructions, transfers] =
            line.counts;
        let [dma_stall, bank_stall, sync_stall] = stalls;
        let layer = Self {
            number: line.number,
            operator: format!("{:.100}", line.operator),
            name: format!("{:.100}", line.name),
            engine: format!("{:.100}", line.engine),
            npu_cycles,
            cpu_cycles,
            macs,
            utilisation: 0.0,
            ddr_bytes,
            dma_stall,
            bank_stall,
            sync_stall,
            instructions,
            dma_share: percent(transfers as f64, instructions),
        };
        Some((line.test, layer))
    }

    /// Works its utilisation out for an array that does this many MACs a cycle.
    pub(crate) fn set_peak(&mut self, peak_macs: u64) {
        self.utilisation = percent(self.macs as f64, self.npu_cycles.saturating_mul(peak_macs));
    }

    /// Its row under the [`HEADINGS`](Self::HEADINGS). The cycles are those of its engine.
    pub fn cells(&self) -> [String; 10] {
        let cycles = match &*self.engine {
            "npu" => self.npu_cycles.to_string(),
            "cpu" => self.cpu_cycles.to_string(),
            "npu+cpu" => format!("{}+{}", self.npu_cycles, self.cpu_cycles),
            _ => String::new(),
        };
        let mut cells = [
            self.number.to_string(),
            self.operator.clone(),
            self.engine.clone(),
            cycles,
            format!("{:.1} %", self.utilisation),
            self.ddr_bytes.to_string(),
            self.dma_stall.to_string(),
            self.bank_stall.to_string(),
            self.sync_stall.to_string(),
            format!("{:.1} %", self.dma_share),
        ];
        if self.instructions == 0 {
            // Only our NPU has instructions and stalls. Any accelerator may count cycles and bytes.
            cells[if self.npu_cycles == 0 { 4 } else { 6 }..].fill(String::new());
        }
        cells
    }
}
