//! What each layer of one run took, by the device's counters.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_hsi::DDR_BYTES_IN_TEN_CYCLES;
use firstlight_hsi::instruction::{Encoded, Engine, OPCODES};
use firstlight_protocol::Number;
use firstlight_protocol::bundle::{ExecutionPlan, ModelTest, Step, Work};
use firstlight_protocol::layer::Layer;
use firstlight_protocol::log::Line;

use crate::console;
use crate::hal::JobCounts;
use crate::prelude::*;
use crate::stages::op::log_stalls;

#[derive(Clone, Default)]
struct LayerCounts {
    npu: JobCounts,
    instructions: u64,
    transfers: u64,
    rearranging_cycles: u64,
    cpu_cycles: u64,
    on_cpu: bool,
}

pub(crate) struct Figures(Vec<LayerCounts>);

fn is_transfer(instruction: &Encoded) -> bool {
    let opcode = OPCODES.iter().find(|opcode| opcode.code == instruction[0]);
    opcode.is_some_and(|opcode| matches!(opcode.engine, Engine::Load | Engine::Store))
}

impl Figures {
    pub(crate) fn new(plan: &ExecutionPlan) -> Self {
        let mut layers = vec![LayerCounts::default(); plan.layers.len()];
        for step in &plan.steps {
            layers[step.layer].on_cpu |= matches!(step.work, Work::Cpu { .. });
        }
        Self(layers)
    }

    pub(crate) fn add_job(&mut self, step: &Step, job: &[Encoded], counts: JobCounts) {
        if step.counted {
            let counted = &mut self.0[step.layer];
            counted.npu = counted.npu.then(counts);
            counted.rearranging_cycles += if step.rearranges { counts.cycles } else { 0 };
            counted.instructions += job.len() as u64;
            counted.transfers += job.iter().filter(|it| is_transfer(it)).count() as u64;
        }
    }

    pub(crate) fn add_cpu(&mut self, step: &Step, cycles: u64) {
        self.0[step.layer].cpu_cycles += cycles;
    }

    pub(crate) fn report(&self, t: &Context<'_>, test: &str, model: &ModelTest<'_>) {
        let layers = &model.plan.layers;
        for (number, (layer, counted)) in layers.iter().zip(&self.0).enumerate() {
            let LayerCounts { npu, instructions, transfers, cpu_cycles, on_cpu, .. } = *counted;
            let engine = match (instructions > 0, on_cpu) {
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
            let line = Layer { test, number, operator, engine, counts, name };
            console::write(Line::Comment(format_args!("{line}")));
        }

        let jobs = self.0.iter().filter(|counted| counted.instructions > 0);
        let all = jobs.fold(JobCounts::default(), |sum, counted| sum.then(counted.npu));
        t.job_metrics(JobCounts { macs: layers.iter().map(|layer| layer.macs).sum(), ..all });
        t.metric("array_macs", all.macs, "");
        log_stalls(t, &all);
        let least = layers.iter().map(|layer| {
            (layer.macs / all.peak_macs.max(1)).max(10 * layer.bytes / DDR_BYTES_IN_TEN_CYCLES)
        });
        t.metric("roofline_cycles", least.sum::<u64>(), "");
        let layout: u64 = layers
            .iter()
            .zip(&self.0)
            .map(|(layer, counted)| layer.layout_cycles + counted.rearranging_cycles)
            .sum();
        Number::ratio(100 * layout, all.cycles, 2).inspect(|&share| t.metric("layout", share, "%"));

        let mut on_cpu = Vec::new();
        for (layer, _) in layers.iter().zip(&self.0).filter(|(_, counted)| counted.on_cpu) {
            if !on_cpu.contains(&&*layer.operator) {
                on_cpu.push(&*layer.operator);
            }
        }
        if !on_cpu.is_empty() {
            t.info(format_args!("the CPU did what the NPU cannot, in {}", on_cpu.join(", ")));
        }
    }
}
