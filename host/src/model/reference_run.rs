//! Runs every input through the reference, on all the host's cores.

use std::num::NonZero;
use std::ops::Range;
use std::{panic, thread};

use anyhow::{Context, Result, ensure};
use firstlight_compiler::graph::Graph;
use firstlight_reference::{Layer, Math};
use firstlight_tflite::Model;

use super::expected::Layers;
use crate::notice::tell;

/// The host's C library, which LiteRT would use here too.
const MATH: Math = Math { exp: f32::exp, tanh: f32::tanh };

/// A model with the inputs of all its runs.
pub(crate) struct ReferenceRun<'a> {
    pub model: &'a Model<'a>,
    /// Only to check that the importer has found the same shapes.
    pub graph: &'a Graph<'a>,
    pub inputs: &'a [Vec<u8>],
    pub runs: usize,
}

/// What some of the runs gave.
struct Part {
    layers: Layers,
    /// Where 32 bits first overflowed.
    overflow: Option<Overflow>,
}

#[derive(Clone, Copy)]
struct Overflow {
    run: usize,
    layer: usize,
}

impl ReferenceRun<'_> {
    fn part(&self, runs: Range<usize>, wanted: &[usize]) -> Result<Part> {
        let Self { model, graph, .. } = self;
        let mut layers = Layers::from_iter(wanted.iter().map(|&layer| (layer, Vec::new())));
        let (mut overflow, mut agrees) = (None, true);
        for run in runs {
            let inputs = Vec::from_iter(self.inputs.iter().map(|all| {
                let size = all.len() / self.runs;
                &all[run * size..][..size]
            }));
            let observe = |Layer { number, shape, bytes, overflowed }: Layer<'_>| {
                overflow = overflow.or(overflowed.then_some(Overflow { run, layer: number }));
                if let (Some(all), Some(tensor)) =
                    (layers.get_mut(&number), graph.layers[number].output)
                {
                    let imported = graph.tensors[tensor].ty.shape.iter().map(|&it| it as usize);
                    agrees &= imported.eq(shape.iter().copied());
                    all.extend_from_slice(bytes);
                }
            };
            let outputs = firstlight_reference::run(model, &inputs, MATH, observe)?;
            // The layers after the operators stand for inputs that are outputs too.
            for (&layer, all) in layers.range_mut(model.operators.len()..) {
                let is_this = |&output: &usize| Some(output) == graph.layers[layer].output;
                all.extend(
                    graph.outputs.iter().position(is_this).iter().flat_map(|&it| &outputs[it]),
                );
            }
            ensure!(agrees, "it gives a layer another shape than the importer does");
        }
        Ok(Part { layers, overflow })
    }

    /// The outputs of the `wanted` layers.
    pub(crate) fn layers(&self, wanted: &[usize]) -> Result<Layers> {
        let each = self.runs.div_ceil(thread::available_parallelism().map_or(1, NonZero::get));
        let parts = thread::scope(|scope| {
            let start =
                |first| scope.spawn(move || self.part(first..self.runs.min(first + each), wanted));
            let threads = Vec::from_iter((0..self.runs).step_by(each).map(start));
            let parts = threads
                .into_iter()
                .map(|it| it.join().unwrap_or_else(|it| panic::resume_unwind(it)));
            parts.collect::<Result<Vec<_>>>()
        });
        let parts = parts.context("the reference run failed")?;
        if let Some(Overflow { run, layer }) = parts.iter().find_map(|part| part.overflow) {
            tell!(
                "firstlight: input {run} overflows 32 bits in layer {layer}. LiteRT wraps around and \
                 the NPU does not, so a difference from there on is the model's fault, not the chip's"
            );
        }
        let mut layers = Layers::new();
        for (layer, bytes) in parts.into_iter().flat_map(|part| part.layers) {
            layers.entry(layer).or_default().extend(bytes);
        }
        Ok(layers)
    }
}
