//! Takes every input through a model, however its layers are computed.

use alloc::vec::Vec;
use core::ops::Range;

use firstlight_cpu_layers::Compute;
use firstlight_protocol::bundle::{DdrTensor, ExecutionPlan, GUARD, ModelData};

use super::comparison::Comparison;
use super::figures::Figures;
use crate::cause::Describe;
use crate::cause::compute::InLayer;
use crate::cause::npu::DmaOutsideOutput;
use crate::dma::{Buffer, POISON};
use crate::prelude::*;
use crate::{Stop, trace};

/// How many times a long series of inputs says how far it is.
const PROGRESS_LINES: usize = 20;

/// The inputs to run.
#[derive(Clone, Copy)]
pub(super) struct Runs<'a> {
    pub data: &'a ModelData<'a>,
    pub show_progress: bool,
    /// What does the operators that are left to the CPU.
    pub compute: Compute,
}

/// One input's run.
pub(super) struct Run<'a, 't> {
    pub number: usize,
    /// It has the inputs, and poison everywhere else.
    pub arena: &'a mut Buffer<'t, u8>,
    /// What the model keeps from one run to the next.
    pub state: &'a mut Vec<u8>,
    /// Only the first run is counted.
    pub figures: Option<&'a mut Figures>,
}

pub(super) struct Results<'t> {
    pub figures: Figures,
    /// Each output of all the runs.
    pub outputs: Vec<Buffer<'t, u8>>,
}

impl<'a> Runs<'a> {
    /// Those of a network in the image.
    pub(super) fn built_in(data: &'a ModelData<'a>) -> Self {
        Self { data, show_progress: false, compute: firstlight_cpu_layers::common }
    }

    /// Has `compute` do the layers of each run, and compares those that have expected values.
    pub(super) fn through<'t>(
        self,
        t: &'t Context<'_>,
        plan: &ExecutionPlan,
        mut figures: Figures,
        compute: &mut dyn FnMut(Run<'_, 't>) -> Outcome,
    ) -> Result<Results<'t>, Stop> {
        let (data @ &ModelData { runs, .. }, mut arena) =
            (self.data, t.buffer(plan.arena_bytes as usize)?);
        let outputs = plan.outputs.iter().map(|tensor| t.buffer(runs * tensor.range().len()));
        let mut outputs = outputs.collect::<Result<Vec<_>, _>>()?;
        let (mut comparison, mut state) = (Comparison::default(), Vec::new());
        for number in 0..runs {
            arena.poison();
            for (tensor, all) in plan.inputs.iter().zip(&data.inputs) {
                let bytes = tensor.range().len();
                arena[tensor.range()].copy_from_slice(&all[number * bytes..][..bytes]);
            }
            let figures = (number == 0).then_some(&mut figures);
            compute(Run { number, arena: &mut arena, state: &mut state, figures })?;
            check_guards(plan, &arena)?;
            comparison.check(plan, data, number, &arena);
            for (all, tensor) in outputs.iter_mut().zip(&plan.outputs) {
                let bytes = &arena[tensor.range()];
                all[number * bytes.len()..][..bytes.len()].copy_from_slice(bytes);
            }
            if self.show_progress && runs > 1 && (number + 1) % runs.div_ceil(PROGRESS_LINES) == 0 {
                t.progress(format_args!("{} of {runs} inputs", number + 1));
            }
        }
        if !t.options().events {
            // Every job has ended well, so drop their trace events: they would not explain a wrong result.
            trace::begin();
        }
        t.metric("inputs", runs, "");
        for (number, output) in outputs.iter().enumerate() {
            // A model may really give the poison value, so an output that looks unwritten is no failure.
            if let Err(misuse) = output.check_output() {
                t.info(format_args!("output {number}: {misuse}"));
            }
        }
        comparison.report(t, plan, data, &figures);
        Ok(Results { figures, outputs })
    }
}

/// A failure of the accelerator, with the layer that it happened in.
pub(super) fn in_layer(plan: &ExecutionPlan, layer: usize, cause: &dyn Describe) -> Stop {
    InLayer { layer, operator: &plan.layers[layer].operator, cause }.into()
}

/// Checks that nothing was written beside an output, or beside the arena.
fn check_guards(plan: &ExecutionPlan, arena: &Buffer<'_, u8>) -> Outcome {
    for (number, Range { start, end }) in plan.outputs.iter().map(DdrTensor::range).enumerate() {
        let mut guards = (start - GUARD as usize..start).chain(end..end + GUARD as usize);
        if let Some(at) = guards.find(|&at| arena[at] != POISON) {
            let (value, offset) = (arena[at], at.cast_signed() - start.cast_signed());
            return Err(
                DmaOutsideOutput { output: number, bytes: end - start, value, offset }.into()
            );
        }
    }
    Ok(arena.check_guards()?)
}

/// The arena without the tensor that a layer writes.
pub(super) struct Rest<'a> {
    before: &'a [u8],
    after: &'a [u8],
    /// Where `after` starts.
    offset: usize,
}

impl<'a> Rest<'a> {
    /// Splits the arena into the tensor that is `written`, and the rest.
    pub(super) fn split(arena: &'a mut [u8], written: Range<usize>) -> (&'a mut [u8], Self) {
        let (before, rest) = arena.split_at_mut(written.start);
        let (result, after) = rest.split_at_mut(written.len());
        (result, Self { before, after, offset: written.end })
    }

    /// The bytes of another tensor.
    pub(super) fn get(&self, range: Range<usize>) -> &'a [u8] {
        match range.start.checked_sub(self.offset) {
            Some(start) => &self.after[start..][..range.len()],
            None => &self.before[range],
        }
    }
}
