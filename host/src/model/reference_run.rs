//! Runs every input through the reference, on all the host's cores unless the model has a state.

use std::collections::HashMap;
use std::num::NonZero;
use std::ops::Range;
use std::{panic, thread};

use anyhow::{Context, Result, ensure};
use firstlight_compiler::graph::Graph;
use firstlight_reference::{Computed, Math, State};
use firstlight_tflite::Model;

use super::expected::{Layers, as_stored};
use crate::notice::tell;

/// The host's C library, which LiteRT would use here too.
const MATH: Math =
    Math { exp: f32::exp, tanh: f32::tanh, log: f32::ln, exp_minus_one: f32::exp_m1 };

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
        let (mut overflow, mut agrees, mut state) = (None, true, State::default());
        let layer_of: HashMap<_, _> =
            wanted.iter().map(|&it| (graph.layers[it].output, it)).collect();
        for run in runs {
            let inputs = Vec::from_iter(self.inputs.iter().map(|all| {
                let size = all.len() / self.runs;
                &all[run * size..][..size]
            }));
            let observe = |computed @ Computed { tensor, shape, bytes, .. }: Computed<'_>| {
                overflow = overflow.or(computed.overflow.map(|layer| Overflow { run, layer }));
                if let Some(all) = layer_of.get(&Some(tensor)).and_then(|it| layers.get_mut(it)) {
                    let ty = &graph.tensors[tensor].ty;
                    agrees &= ty.shape.iter().map(|&it| it as usize).eq(shape.iter().copied());
                    all.extend(as_stored(bytes, ty));
                }
            };
            firstlight_reference::run(model, &inputs, MATH, &mut state, observe)
                .with_context(|| format!("input {run}"))?;
            ensure!(agrees, "it gives a layer another shape than the importer does");
        }
        Ok(Part { layers, overflow })
    }

    /// The outputs of the `wanted` layers.
    pub(crate) fn layers(&self, wanted: &[usize]) -> Result<Layers> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let each =
            if State::is_needed_by(self.model) { self.runs } else { self.runs.div_ceil(cores) };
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
