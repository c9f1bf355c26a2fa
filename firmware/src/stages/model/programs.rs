//! A model as programs for our NPU. The NPU and the CPU take turns to own the arena.

use alloc::vec::Vec;
use core::cell::RefMut;

use firstlight_cpu_layers::{Compute, Cpu, Input, Output};
use firstlight_protocol::bundle::{CONSTANTS, ExecutionPlan, Programs, Step, Work};

use super::TIME;
use super::figures::{Figures, Route, on_cpu};
use super::progress::{Position, Progress};
use super::runs::{Rest, Results, Run, Runs, in_layer};
use crate::Stop;
use crate::dma::Loan;
use crate::drivers::npu::{JobError, Npu, Terms};
use crate::kernels;
use crate::prelude::*;
use crate::time::Instant;

const TERMS: Terms = Terms::POLLED.while_progressing();

/// The accelerator, if there is one and it is our NPU. One that does not come up is an error.
pub(super) fn our_npu<'t>(t: &'t Context<'_>) -> Result<Option<RefMut<'t, Npu>>, Stop> {
    if t.engine_node().is_ok() {
        t.engine()?;
    }
    Ok(t.engine_as().ok())
}

/// Refuses stored programs that need more than this NPU has, before any of them runs.
pub(super) fn check_fit(npu: &Npu, model: &Programs<'_>) -> Outcome {
    for &Step { layer, ref work, .. } in &model.plan.steps {
        if let Work::Npu(job) = work {
            let fits = npu.geometry().check_job(&model.code.as_chunks().0[job.clone()]);
            fits.map_err(|misfit| in_layer(&model.plan, layer, &JobError::from(misfit)))?;
        }
    }
    Ok(())
}

pub(super) fn run<'t>(
    t: &'t Context<'_>,
    npu: RefMut<'_, Npu>,
    model: Programs<'_>,
    runs: Runs<'_>,
) -> Result<(ExecutionPlan, Results<'t>), Stop> {
    let results = {
        let constants = t.buffer_of(model.constants)?;
        let (constants, progress) = (constants.lend_input(), Progress::new(t));
        let mut runner =
            Runner { t, model: &model, npu, constants, progress, compute: runs.compute };
        let figures = Figures::new(&model.plan, Route::Programs);
        runs.through(t, &model.plan, figures, &mut |run| runner.run(run))?
    };
    Ok((model.plan, results))
}

struct Runner<'a> {
    t: &'a Context<'a>,
    model: &'a Programs<'a>,
    npu: RefMut<'a, Npu>,
    constants: Loan<'a>,
    progress: Progress<'a>,
    compute: Compute,
}

impl Runner<'_> {
    fn run(&mut self, mut run: Run<'_, '_>) -> Outcome {
        let is_job = |step: &Step| matches!(step.work, Work::Npu(_));
        for steps in self.model.plan.steps.chunk_by(|one, next| is_job(one) && is_job(next)) {
            self.t.allow(TIME);
            match is_job(&steps[0]) {
                true => self.on_npu(&mut run, steps)?,
                false => self.on_cpu(&mut run, &steps[0])?,
            }
        }
        Ok(())
    }

    fn on_npu(&mut self, run: &mut Run<'_, '_>, steps: &[Step]) -> Outcome {
        let arena = run.arena.lend_output();
        let mut npu = self.npu.hold(&[&self.constants, &arena])?;
        for step @ &Step { layer, ref work, .. } in steps {
            let Work::Npu(instructions) = work else { continue };
            let job = &self.model.code.as_chunks().0[instructions.clone()];
            let (position, start) = (Position { run: run.number, layer }, Instant::now());
            let counts = npu
                .run_watched(job, TERMS, |_| self.progress.report(position))
                .map_err(|why| in_layer(&self.model.plan, layer, &why))?;
            run.figures.iter_mut().for_each(|figures| figures.add_job(step, job, counts, start));
            self.progress.add_cycles(position, counts.cycles);
        }
        Ok(())
    }

    fn on_cpu(
        &self,
        run: &mut Run<'_, '_>,
        &Step { layer, counted, ref work, .. }: &Step,
    ) -> Outcome {
        let Work::Cpu { op, inputs, output } = work else { return Ok(()) };
        let (position, kernel) = (Position { run: run.number, layer }, kernels::best());
        let (result, rest) = Rest::split(run.arena, output.range());
        let inputs = Vec::from_iter(inputs.iter().map(|tensor| {
            let bytes = match tensor.region {
                CONSTANTS => &self.model.constants[tensor.range()],
                _ => rest.get(tensor.range()),
            };
            Input { ty: &tensor.ty, bytes }
        }));
        let mut cpu = Cpu {
            multiply: &mut |product| {
                self.progress.add_macs(position, product.shape().macs());
                Ok(kernel.multiply(product)?)
            },
            state: run.state,
        };
        let still_busy = || self.progress.report(position);
        let compute =
            || (self.compute)(&mut cpu, op, &inputs, Output::new(&output.ty, result, &still_busy));
        on_cpu(run.figures.as_deref_mut().filter(|_| counted), layer, compute)
            .map_err(|why| in_layer(&self.model.plan, layer, &why))?;
        self.progress.add_cycles(position, 0);
        Ok(())
    }
}
