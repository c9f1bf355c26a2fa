//! The file in which `--tune` keeps its winners. `docs/compiler.md` has the format.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use firstlight_compiler::graph::{Graph, Op};
use firstlight_compiler::{Choice, Tiling};
use firstlight_hsi::Geometry;
use firstlight_protocol::CRC;
use serde::{Deserialize, Serialize};

use crate::input;

const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TuningFile {
    format: u32,
    tunings: Vec<Tuning>,
}

/// The winners for one model on one NPU.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Tuning {
    npu: String,
    shapes: String,
    tilings: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    layer: usize,
    rows: u32,
    columns: u32,
    resident: u32,
    taper: [u32; 2],
    lead: u32,
}

/// Tells apart models whose layers differ in kind or in shape. Their weights do not matter.
fn shapes(graph: &Graph<'_>) -> String {
    let mut digest = CRC.digest();
    for layer in &graph.layers {
        digest.update(layer.operator.as_bytes());
        let lengths = layer.output.iter().flat_map(|&it| &graph.tensors[it].ty.shape);
        lengths.for_each(|length| digest.update(&length.to_le_bytes()));
    }
    for node in &graph.nodes {
        if let Op::Conv(conv) = &node.op {
            digest.update(
                [conv.y.taps, conv.x.taps, conv.group_inputs].map(u32::to_le_bytes).as_flattened(),
            );
        }
    }
    format!("{:08x}", digest.finalize())
}

impl Default for TuningFile {
    fn default() -> Self {
        Self { format: FORMAT, tunings: Vec::new() }
    }
}

impl TuningFile {
    pub(super) fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let bytes = input::read(path, MAX_BYTES)?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let Version { format } = serde_json::from_str(&text).context("it is no file of tilings")?;
        ensure!(
            format == FORMAT,
            "it has format {format}, and this firstlight reads format {FORMAT}"
        );
        serde_json::from_str(&text).context("it is no file of tilings")
    }

    pub(super) fn write(&self, path: &Path) -> Result<()> {
        crate::output::product(path, (serde_json::to_string_pretty(self)? + "\n").as_bytes())
    }

    fn place(&self, graph: &Graph<'_>, geometry: Geometry) -> Option<usize> {
        let shapes = shapes(graph);
        self.tunings.iter().position(|it| it.npu.parse() == Ok(geometry) && it.shapes == shapes)
    }

    pub(super) fn get(&self, graph: &Graph<'_>, geometry: Geometry) -> Option<Vec<Choice>> {
        let choice = |&Entry { layer, rows, columns, resident, taper, lead }| Choice {
            layer,
            tiling: Tiling { rows, columns, resident, taper, lead },
        };
        Some(self.tunings[self.place(graph, geometry)?].tilings.iter().map(choice).collect())
    }

    /// Keeps those of other models and NPUs.
    pub(super) fn set(&mut self, graph: &Graph<'_>, geometry: Geometry, choices: &[Choice]) {
        let entry = |&Choice { layer, tiling: Tiling { rows, columns, resident, taper, lead } }| {
            Entry { layer, rows, columns, resident, taper, lead }
        };
        let tuning = Tuning {
            npu: geometry.to_string(),
            shapes: shapes(graph),
            tilings: choices.iter().map(entry).collect(),
        };
        match self.place(graph, geometry) {
            Some(place) => self.tunings[place] = tuning,
            None => self.tunings.push(tuning),
        }
    }
}
