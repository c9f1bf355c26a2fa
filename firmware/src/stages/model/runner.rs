//! Takes one input through a plan's steps. The NPU and the CPU take turns to own the arena.

use alloc::format;
use alloc::vec::Vec;
use core::cell::RefMut;
use core::ops::Range;

use firstlight_compiler::trial::{CONSTANTS, GUARD, Kernel, Slot, Step, Trial, Work};

use super::TIME;
use super::figures::Figures;
use crate::Stop;
use crate::dma::{Buffer, Loan, Misuse, POISON};
use crate::drivers::npu::{Npu, Terms};
use crate::pmu::Pmu;
use crate::prelude::*;

/// The log is never silent for more of the NPU's cycles than this, or the host would suspect a hang.
const SILENCE: u64 = 2_000_000;

pub struct Runner<'a> {
    t: &'a Context<'a>,
    trial: &'a Trial<'a>,
    npu: RefMut<'a, Npu>,
    constants: Loan<'a>,
    arena: Buffer<'a, u8>,
    silent_cycles: u64,
}

impl<'a> Runner<'a> {
    pub fn new(
        t: &'a Context<'a>,
        trial: &'a Trial<'a>,
        constants: Loan<'a>,
    ) -> Result<Self, Stop> {
        let (arena, npu) = (t.buffer(trial.plan.arena as usize)?, t.engine_as::<Npu>()?);
        Ok(Self { t, trial, npu, constants, arena, silent_cycles: 0 })
    }

    /// Runs the input with this number, and returns the arena as that leaves it.
    pub fn run(&mut self, run: usize, mut figures: Option<&mut Figures>) -> Result<&[u8], Stop> {
        let Trial { plan, inputs, .. } = self.trial;
        self.arena.poison();
        for (slot, all) in plan.inputs.iter().zip(inputs) {
            let bytes = slot.range().len();
            self.arena[slot.range()].copy_from_slice(&all[run * bytes..][..bytes]);
        }
        let is_job = |step: &Step| matches!(step.work, Work::Job(_));
        for steps in plan.steps.chunk_by(|one, next| is_job(one) && is_job(next)) {
            self.t.allow(TIME);
            match (&steps[0].work, figures.as_deref_mut()) {
                (Work::Job(_), figures) => self.on_npu(run, steps, figures)?,
                (Work::Cpu(kernel, inputs, output), figures) => {
                    let mut work = || self.on_cpu(kernel, inputs, output);
                    match (figures, Pmu::detect()) {
                        (Some(figures), Ok(pmu)) => {
                            figures.add_cpu(&steps[0], pmu.measure(work).1.cycles.unwrap_or(0))
                        }
                        _ => work(),
                    }
                }
            }
        }
        for (number, Range { start, end }) in plan.outputs.iter().map(Slot::range).enumerate() {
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
            let Work::Job(instructions) = work else { continue };
            let job = &self.trial.code.as_chunks().0[instructions.clone()];
            let counts = npu.run(job, Terms::POLLED).map_err(|why| {
                format!("layer {layer} ({}): {why}", self.trial.plan.layers[*layer].operator)
            })?;
            figures.iter_mut().for_each(|figures| figures.add_job(step, job, counts));
            self.silent_cycles += counts.cycles;
            if self.silent_cycles > SILENCE {
                self.silent_cycles = 0;
                self.t.allow(TIME);
                self.t.progress(format_args!("at layer {layer} of input {run}"));
            }
        }
        Ok(())
    }

    fn on_cpu(&mut self, kernel: &Kernel, inputs: &[Slot], output: &Slot) {
        let place = output.range();
        let (before, rest) = self.arena.split_at_mut(place.start);
        let (result, after) = rest.split_at_mut(place.len());
        let inputs = Vec::from_iter(inputs.iter().map(|slot| {
            let bytes = match slot.range() {
                range if slot.region == CONSTANTS => &self.trial.constants[range],
                range if range.start < place.start => &before[range],
                range => &after[range.start - place.end..range.end - place.end],
            };
            (&slot.form, bytes)
        }));
        kernel.run(&inputs, &output.form, result);
    }
}
