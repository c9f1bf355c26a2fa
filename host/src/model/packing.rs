//! Packs a model with its inputs and with as much of the reference run as fits.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use firstlight_compiler::graph::Graph;
use firstlight_protocol::CRC;
use firstlight_protocol::bundle::{Bytes, ExpectedLayer, ModelData, Section};
use firstlight_tflite::Model;

use super::Target;
use super::expected::{Layers, output_layers};
use super::reference_run::ReferenceRun;
use super::representation::Representation;
use super::tuning::Tilings;
use crate::bundle::{self, MAX_BYTES};
use crate::notice::tell;

/// The most that the outputs of all the layers may add to a bundle. Comparing them takes time.
const MAX_LAYER_BYTES: usize = 16 << 20;
/// A board's bundle may go over a serial line. The layers may double it, or add this much.
const BOARD_LAYER_BYTES: usize = 256 << 10;
/// The most that the encoding of a model adds to a layer's expected bytes.
const LAYER_OVERHEAD: usize = 16;

/// What a bundle is made of. A tensor's bytes are those of every run.
pub(crate) struct Contents<'a> {
    pub model: &'a Model<'a>,
    pub graph: &'a Graph<'a>,
    pub runs: usize,
    pub inputs: Vec<Vec<u8>>,
    /// What the user expects, which takes the place of the reference run's.
    pub expected: Layers,
    /// Whether the user has chosen which inner layers are compared.
    pub layers_are_chosen: bool,
    pub float_outputs: Vec<Vec<u8>>,
    pub labels: Vec<u8>,
    pub target: Target,
    /// The NPU to compile it for, if there is one.
    pub npu: Option<&'a Tilings>,
}

impl<'a> Contents<'a> {
    fn encode(&self, prepared: &Representation<'_>) -> Result<Vec<u8>> {
        prepared.encode(ModelData {
            runs: self.runs,
            logs_outputs: self.target != Target::Emulator { logs_outputs: false },
            inputs: self.inputs.iter().map(|bytes| Bytes::new(bytes)).collect(),
            expected: self
                .expected
                .iter()
                .map(|(&layer, it)| ExpectedLayer { layer, bytes: Bytes::new(it) })
                .collect(),
            reference: self.float_outputs.iter().map(|bytes| Bytes::new(bytes)).collect(),
            labels: Bytes::new(&self.labels),
        })
    }

    /// These layers and those that the user expects something of, in order.
    fn with_expected(&self, layers: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let all = BTreeSet::from_iter(layers.into_iter().chain(self.expected.keys().copied()));
        Vec::from_iter(all)
    }

    /// What the reference run's outputs of these layers would add to the bundle.
    fn added_bytes(&self, layers: &[usize]) -> usize {
        let added = layers.iter().filter(|layer| !self.expected.contains_key(layer));
        let tensors = added.filter_map(|&layer| self.graph.layers[layer].output);
        let bytes = |tensor: usize| self.runs * self.graph.tensors[tensor].ty.bytes() as usize;
        tensors.map(|tensor| bytes(tensor) + LAYER_OVERHEAD).sum()
    }

    /// The model, prepared so that these layers can be compared, if they fit the bundle with it.
    /// They may add at most what `allowance` makes of the size of the rest.
    fn prepare_if_fits(
        &self,
        layers: &[usize],
        allowance: impl Fn(usize) -> usize,
    ) -> Option<Representation<'a>> {
        let added =
            Some(self.added_bytes(layers)).filter(|&added| added <= allowance(MAX_BYTES))?;
        let prepared = Representation::new(self.graph, layers, self.npu).ok()?;
        let rest = self.encode(&prepared).ok()?.len();
        (rest + added <= MAX_BYTES && added <= allowance(rest)).then_some(prepared)
    }

    /// Prepares the model to compare every layer if that is affordable, or else the outputs, or
    /// else only what the user expects. Returns the layers too.
    fn prepare(&self) -> Result<(Representation<'a>, Vec<usize>)> {
        let layers = &self.graph.layers;
        let every =
            Vec::from_iter((0..layers.len()).filter(|&layer| layers[layer].output.is_some()));
        let allowance = |rest: usize| match self.target {
            Target::Emulator { .. } => MAX_LAYER_BYTES,
            Target::Board => rest.clamp(BOARD_LAYER_BYTES, MAX_LAYER_BYTES),
        };
        if !self.layers_are_chosen
            && let Some(prepared) = self.prepare_if_fits(&every, allowance)
        {
            return Ok((prepared, every));
        }
        let outputs = self.with_expected(output_layers(self.graph));
        if let Some(prepared) = self.prepare_if_fits(&outputs, |_| MAX_BYTES) {
            return Ok((prepared, outputs));
        }
        let expected = self.with_expected([]);
        let prepared = Representation::new(self.graph, &expected, self.npu)?;
        let size = self.encode(&prepared)?.len();
        ensure!(
            size <= MAX_BYTES,
            "the model and its data have {} MiB, and the limit is {}: give fewer inputs at a time",
            size.div_ceil(1 << 20),
            MAX_BYTES >> 20
        );
        Ok((prepared, expected))
    }

    pub(crate) fn bundle(mut self) -> Result<Vec<u8>> {
        let ((prepared, compared), outputs) = (self.prepare()?, output_layers(self.graph));
        let Self { model, graph, runs, .. } = self;
        let reference = ReferenceRun { model, graph, inputs: &self.inputs, runs };
        let mut results = reference.layers(&[&compared[..], &outputs].concat())?;
        if let Some((layer, _)) = self.expected.iter().find(|(layer, it)| results[layer] != **it) {
            tell!(
                "firstlight: --expect differs from the reference run in layer {layer}, so a healthy \
                 NPU may fail. LiteRT's default kernels round differently: use scripts/expect.py"
            );
        }
        results.append(&mut self.expected);
        // An output whose bytes do not fit is held to their CRC-32.
        let needs_checksums = !outputs.iter().all(|layer| compared.contains(layer));
        let checksums = needs_checksums.then(|| {
            Vec::from_iter(outputs.iter().flat_map(|it| CRC.checksum(&results[it]).to_le_bytes()))
        });
        results.retain(|layer, _| compared.contains(layer));
        self.expected = results;
        let encoded = self.encode(&prepared)?;
        let sections = [prepared.section(&encoded)].into_iter();
        let sections = sections.chain(checksums.as_deref().map(Section::Checksums));
        bundle::pack(&Vec::from_iter(
            sections.chain(prepared.needs_version_4().then_some(Section::Version4)),
        ))
    }
}
