//! What each layer of one run took, by the device's counters.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_hsi::DDR_BYTES_IN_TEN_CYCLES;
use firstlight_hsi::instruction::{Encoded, Engine, OPCODES};
use firstlight_protocol::Number;
use firstlight_protocol::bundle::{ExecutionPlan, Step};
use firstlight_protocol::layer::Layer;
use firstlight_protocol::log::Line;

use crate::console;
use crate::hal::JobCounts;
use crate::pmu::Pmu;
use crate::prelude::*;
use crate::stages::op::log_stalls;
use crate::time::Instant;

#[derive(Clone, Default)]
struct LayerCounts {
    npu: JobCounts,
    instructions: u64,
    transfers: u64,
    rearranging_cycles: u64,
    cpu_cycles: u64,
    /// The time that it took, and how much of that was spent on an accelerator's jobs.
    nanos: u64,
    accelerated_nanos: u64,
    on_npu: bool,
    on_cpu: bool,
}

/// How a model runs.
#[derive(Clone, Copy)]
pub(super) enum Route {
    /// As programs on our NPU.
    Programs,
    /// With its products on any accelerator.
    Accelerator,
    /// On the CPU alone.
    Cpu,
}

pub(super) struct Figures {
    route: Route,
    layers: Vec<LayerCounts>,
}

/// Runs the CPU's `work` for a layer, and counts its cycles if there are `figures`.
pub(super) fn on_cpu<T>(
    figures: Option<&mut Figures>,
    layer: usize,
    work: impl FnOnce() -> T,
) -> T {
    let Some(counted) = figures.map(|figures| &mut figures.layers[layer]) else { return work() };
    counted.on_cpu = true;
    let timed = || {
        let (start, result) = (Instant::now(), work());
        counted.nanos += start.elapsed_nanos();
        result
    };
    let Ok(pmu) = Pmu::detect() else { return timed() };
    let (result, counts) = pmu.measure(timed);
    counted.cpu_cycles += counts.cycles.unwrap_or(0);
    result
}

fn is_transfer(instruction: &Encoded) -> bool {
    let opcode = OPCODES.iter().find(|opcode| opcode.code == instruction[0]);
    opcode.is_some_and(|opcode| matches!(opcode.engine, Engine::Load | Engine::Store))
}

impl Figures {
    pub(super) fn new(plan: &ExecutionPlan, route: Route) -> Self {
        Self { route, layers: vec![LayerCounts::default(); plan.layers.len()] }
    }

    /// Whether a layer has work of its own.
    pub(super) fn has_work(&self, layer: usize) -> bool {
        self.layers[layer].on_npu || self.layers[layer].on_cpu
    }

    /// Counts a job that the driver was given at `start`, and that has just ended.
    pub(super) fn add_job(
        &mut self,
        step: &Step,
        job: &[Encoded],
        counts: JobCounts,
        start: Instant,
    ) {
        if step.counted {
            let (counted, nanos) = (&mut self.layers[step.layer], start.elapsed_nanos());
            counted.nanos += nanos;
            counted.accelerated_nanos += nanos;
            (counted.npu, counted.on_npu) = (counted.npu.then(counts), true);
            counted.rearranging_cycles += if step.rearranges { counts.cycles } else { 0 };
            counted.instructions += job.len() as u64;
            counted.transfers += job.iter().filter(|it| is_transfer(it)).count() as u64;
        }
    }

    /// Counts the products that the CPU has waited so many `nanos` for.
    pub(super) fn add_products(&mut self, layer: usize, counts: JobCounts, nanos: u64) {
        let counted = &mut self.layers[layer];
        counted.accelerated_nanos += nanos;
        (counted.npu, counted.on_npu) = (counted.npu.then(counts), true);
    }

    pub(super) fn report(&self, t: &Context<'_>, plan: &ExecutionPlan) {
        let layers = &plan.layers;
        for (number, (layer, counted)) in layers.iter().zip(&self.layers).enumerate() {
            let LayerCounts { npu, instructions, transfers, cpu_cycles, on_npu, on_cpu, .. } =
                *counted;
            let engine = match (on_npu, on_cpu) {
                (true, true) => "npu+cpu",
                (true, false) => "npu",
                (false, true) => "cpu",
                (false, false) => "fused",
            };
            let JobCounts { cycles, ddr_bytes, stalls: [dma, bank, sync], .. } = npu;
            let counts = [
                cycles,
                cpu_cycles,
                layer.macs,
                ddr_bytes,
                dma,
                bank,
                sync,
                instructions,
                transfers,
            ];
            let (operator, name) = (&*layer.operator, &*layer.name);
            let line = Layer { test: t.name(), number, operator, engine, counts, name };
            console::write(Line::Comment(format_args!("{line}")));
        }

        self.report_time(t, plan);
        let jobs = self.layers.iter().filter(|counted| counted.on_npu);
        let all = jobs.fold(JobCounts::default(), |sum, counted| sum.then(counted.npu));
        let macs = layers.iter().map(|layer| layer.macs).sum();
        if let Route::Cpu = self.route {
            return t.metric("macs", macs, "");
        }
        t.job_metrics(JobCounts { macs, ..all });
        t.metric("array_macs", all.macs, "");
        if let Route::Programs = self.route {
            self.report_programs(t, plan, &all);
        }
    }

    /// Logs what one whole inference took, on all engines.
    fn report_time(&self, t: &Context<'_>, plan: &ExecutionPlan) {
        let sum = |part: fn(&LayerCounts) -> u64| self.layers.iter().map(part).sum::<u64>();
        let (all, on_cpu) =
            (sum(|it| it.nanos), sum(|it| it.nanos.saturating_sub(it.accelerated_nanos)));
        let Some((layer, slowest)) = self.layers.iter().enumerate().max_by_key(|(_, it)| it.nanos)
        else {
            return;
        };
        let [time, cpu, most] = [(all, 1000), (100 * on_cpu, all), (100 * slowest.nanos, all)]
            .map(|(part, whole)| Number::ratio(part, whole, 1));
        let (Some(time), Some(cpu), Some(most)) = (time, cpu, most) else { return };
        t.metric("inference_time", time, "us");
        t.metric("cpu_share", cpu, "%");
        t.metric("slowest_layer", layer, "");
        t.info(format_args!(
            "one inference takes {time} us, {cpu} % of it on the CPU; layer {layer} ({}) costs most, with {most} %",
            plan.layers[layer].operator
        ));
    }

    /// Logs what only our NPU counts.
    fn report_programs(&self, t: &Context<'_>, plan: &ExecutionPlan, all: &JobCounts) {
        let layers = &plan.layers;
        log_stalls(t, all);
        let least = layers.iter().map(|layer| {
            (layer.macs / all.peak_macs.max(1)).max(10 * layer.bytes / DDR_BYTES_IN_TEN_CYCLES)
        });
        t.metric("roofline_cycles", least.sum::<u64>(), "");
        let layout: u64 = layers
            .iter()
            .zip(&self.layers)
            .map(|(layer, counted)| layer.layout_cycles + counted.rearranging_cycles)
            .sum();
        Number::ratio(100 * layout, all.cycles, 2).inspect(|&share| t.metric("layout", share, "%"));

        let (transfers, instructions) = self
            .layers
            .iter()
            .fold((0, 0), |sum, it| (sum.0 + it.transfers, sum.1 + it.instructions));
        Number::ratio(100 * transfers, instructions, 2)
            .inspect(|&share| t.metric("dma_share", share, "%"));

        let mut on_cpu = Vec::new();
        for (layer, _) in layers.iter().zip(&self.layers).filter(|(_, counted)| counted.on_cpu) {
            if !on_cpu.contains(&&*layer.operator) {
                on_cpu.push(&*layer.operator);
            }
        }
        if !on_cpu.is_empty() {
            t.info(format_args!("the CPU did what the NPU cannot, in {}", on_cpu.join(", ")));
        }
    }
}
