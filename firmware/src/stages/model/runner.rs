//! Takes one input through a plan's steps. The NPU and the CPU take turns to own the arena.

use alloc::format;
use core::cell::RefMut;
use core::ops::Range;

use firstlight_cpu_layers::{self as cpu_layers, Input};
use firstlight_protocol::bundle::{CONSTANTS, CpuOp, DdrTensor, GUARD, ModelTest, Step, Work};

use super::TIME;
use super::figures::Figures;
use crate::Stop;
use crate::dma::{Buffer, Loan, Misuse, POISON};
use crate::drivers::npu::{Npu, Terms};
use crate::pmu::Pmu;
use crate::prelude::*;
use crate::time::{Duration, Instant};

/// After this many of the NPU's cycles, the log gets a line, or the host would suspect a hang.
const SILENT_CYCLES: u64 = 2_000_000;
/// The same for the CPU's work, of which an emulator gets through far more in a second.
const SILENT_TIME: Duration = Duration::from_millis(500);
const TERMS: Terms = Terms::POLLED.while_progressing();

pub(crate) struct Runner<'a> {
    t: &'a Context<'a>,
    model: &'a ModelTest<'a>,
    npu: RefMut<'a, Npu>,
    constants: Loan<'a>,
    arena: Buffer<'a, u8>,
    progress: Progress,
}

/// Logs where the run is, and restarts the test's timeout.
fn report(t: &Context<'_>, layer: usize, run: usize) {
    t.allow(TIME);
    t.progress(format_args!("at layer {layer} of input {run}"));
}

/// When the log has to have its next line.
struct Progress {
    cycles: u64,
    due: Instant,
}

impl Progress {
    fn new() -> Self {
        Self { cycles: 0, due: Instant::after(SILENT_TIME) }
    }

    /// Notes the end of a step that took this many of the NPU's cycles.
    fn step(&mut self, t: &Context<'_>, layer: usize, run: usize, cycles: u64) {
        self.cycles += cycles;
        if self.cycles > SILENT_CYCLES || Instant::now() >= self.due {
            report(t, layer, run);
            *self = Self::new();
        }
    }
}

impl<'a> Runner<'a> {
    pub(crate) fn new(
        t: &'a Context<'a>,
        model: &'a ModelTest<'a>,
        constants: Loan<'a>,
    ) -> Result<Self, Stop> {
        let (arena, npu) = (t.buffer(model.plan.arena_bytes as usize)?, t.engine_as::<Npu>()?);
        Ok(Self { t, model, npu, constants, arena, progress: Progress::new() })
    }

    /// Runs the input with this number, and returns the arena as that leaves it.
    pub(crate) fn run(
        &mut self,
        run: usize,
        mut figures: Option<&mut Figures>,
    ) -> Result<&[u8], Stop> {
        let ModelTest { plan, inputs, .. } = self.model;
        self.arena.poison();
        for (tensor, all) in plan.inputs.iter().zip(inputs) {
            let bytes = tensor.range().len();
            self.arena[tensor.range()].copy_from_slice(&all[run * bytes..][..bytes]);
        }
        let is_job = |step: &Step| matches!(step.work, Work::Npu(_));
        for steps in plan.steps.chunk_by(|one, next| is_job(one) && is_job(next)) {
            self.t.allow(TIME);
            match (&steps[0].work, figures.as_deref_mut()) {
                (Work::Npu(_), figures) => self.on_npu(run, steps, figures)?,
                (Work::Cpu { op, inputs, output }, figures) => {
                    let t = self.t;
                    let still_busy = || report(t, steps[0].layer, run);
                    let mut work = || self.on_cpu(op, inputs, output, &still_busy);
                    match (figures, Pmu::detect()) {
                        (Some(figures), Ok(pmu)) => {
                            figures.add_cpu(&steps[0], pmu.measure(work).1.cycles.unwrap_or(0))
                        }
                        _ => work(),
                    }
                    self.progress.step(self.t, steps[0].layer, run, 0);
                }
            }
        }
        for (number, Range { start, end }) in plan.outputs.iter().map(DdrTensor::range).enumerate()
        {
            let mut guards = (start - GUARD as usize..start).chain(end..end + GUARD as usize);
            if let Some(at) = guards.find(|&at| self.arena[at] != POISON) {
                let (value, offset) = (self.arena[at], at.cast_signed() - start.cast_signed());
                let size = end - start;
                return Err(format!("DMA wrote outside output {number}, of {size} bytes: {value:#04x} at byte {offset}").into());
            }
        }
        match self.arena.check_output() {
            Err(outside @ Misuse::Outside { .. }) => Err(outside.into()),
            _ => Ok(&self.arena),
        }
    }

    fn on_npu(&mut self, run: usize, steps: &[Step], mut figures: Option<&mut Figures>) -> Outcome {
        let arena = self.arena.lend_output();
        let mut npu = self.npu.hold(&[&self.constants, &arena])?;
        for step @ Step { layer, work, .. } in steps {
            let Work::Npu(instructions) = work else { continue };
            let job = &self.model.code.as_chunks().0[instructions.clone()];
            let still_busy = |_| report(self.t, *layer, run);
            let counts = npu.run_watched(job, TERMS, still_busy).map_err(|why| {
                format!("layer {layer} ({}): {why}", self.model.plan.layers[*layer].operator)
            })?;
            figures.iter_mut().for_each(|figures| figures.add_job(step, job, counts));
            self.progress.step(self.t, *layer, run, counts.cycles);
        }
        Ok(())
    }

    fn on_cpu(
        &mut self,
        op: &CpuOp,
        inputs: &[DdrTensor],
        output: &DdrTensor,
        still_busy: &dyn Fn(),
    ) {
        let written = output.range();
        let (before, rest) = self.arena.split_at_mut(written.start);
        let (result, after) = rest.split_at_mut(written.len());
        let inputs = heapless::Vec::<_, 2>::from_iter(inputs.iter().map(|tensor| {
            let bytes = match tensor.range() {
                range if tensor.region == CONSTANTS => &self.model.constants[range],
                range if range.start < written.start => &before[range],
                range => &after[range.start - written.end..range.end - written.end],
            };
            Input { ty: &tensor.ty, bytes }
        }));
        cpu_layers::run(op, &inputs, &output.ty, result, still_busy);
    }
}
