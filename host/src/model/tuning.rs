//! `--tune`: tries the cost model's best tilings of each layer on the simulator.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use firstlight_compiler::graph::Graph;
use firstlight_compiler::{Budget, Choice, CompiledModel, ModelError, Tiling};
use firstlight_emulator::testbench::{Testbench, npu_register};
use firstlight_emulator::{Config, map};
use firstlight_hsi::Geometry;
use firstlight_hsi::registers::npu::Npu;
use firstlight_protocol::bundle::Work;

use super::Files;
use super::tuning_file::TuningFile;
use crate::notice::tell;

/// How many of each layer's tilings are tried.
const TRIED: usize = 4;

/// An NPU, and the tilings that a model is to have on it.
pub(crate) struct Tilings {
    geometry: Geometry,
    /// For each choice that the compiler has, in order. Without any, its cost model decides.
    chosen: Vec<Choice>,
}

impl Tilings {
    pub(crate) fn compile(
        &self,
        graph: &Graph<'_>,
        compared: &[usize],
    ) -> Result<CompiledModel, ModelError> {
        // A tiling that the compiler does not offer is never used, whatever the file says.
        let choose = |number: usize, ranked: &[Tiling]| {
            let wanted = self.chosen.get(number).map(|choice| choice.tiling);
            ranked.iter().position(|&it| Some(it) == wanted).unwrap_or(0)
        };
        graph.compile_with(compared, self.geometry, Budget::FULL, &choose)
    }
}

/// The cycles of each layer on the simulator. They do not depend on the data.
fn measure(model: &CompiledModel, geometry: Geometry) -> Result<Vec<u64>> {
    let mut bench = Testbench::new(Config { npu: geometry, ..Config::default() })?;
    bench.start_supplies();
    bench.start_block(map::NPU_ID);
    let sizes = [(model.constants.len(), false), (model.plan.arena_bytes as usize, true)];
    let regions = sizes.map(|(bytes, is_writable)| bench.add_region(&vec![0; bytes], is_writable));
    let mut cycles = vec![0; model.plan.layers.len()];
    for step in model.plan.steps.iter().filter(|step| step.counted) {
        if let Work::Npu(job) = &step.work {
            bench.run_job(&model.code.as_chunks().0[job.clone()], &regions)?;
            cycles[step.layer] += bench.read(npu_register(Npu::CYCLES), 8);
        }
    }
    Ok(cycles)
}

/// One compilation with every layer's tiling of the same rank, and what the simulator made of it.
struct Trial {
    choices: Vec<Choice>,
    estimates: Vec<u64>,
    cycles: Vec<u64>,
}

/// Tells how far the cost model was off, over all the trials.
fn tell_error(trials: &[Trial]) {
    let pairs = trials.iter().flat_map(|trial| trial.estimates.iter().zip(&trial.cycles));
    let errors = pairs
        .filter(|(_, cycles)| **cycles > 0)
        .map(|(&it, &cycles)| it.abs_diff(cycles) as f64 / cycles as f64);
    let errors = Vec::from_iter(errors.map(|error| 100.0 * error));
    if let Some(worst) = errors.iter().copied().reduce(f64::max) {
        let mean = errors.iter().sum::<f64>() / errors.len() as f64;
        tell!(
            "firstlight: the cost model is off by {mean:.1} % for a layer on average, and by {worst:.1} % at most"
        );
    }
}

fn tune(graph: &Graph<'_>, geometry: Geometry) -> Result<Vec<Choice>> {
    let trial = |rank: usize| {
        let model = graph.compile_with(&[], geometry, Budget::FULL, &|_, _| rank)?;
        let cycles = measure(&model, geometry)?;
        Ok(Trial { choices: model.choices, estimates: model.estimates, cycles })
    };
    let trials = (0..TRIED).map(trial).collect::<Result<Vec<_>>>()?;
    let winner =
        |layer: usize| trials.iter().min_by_key(|trial| trial.cycles[layer]).unwrap_or(&trials[0]);
    let choices = trials[0].choices.iter().enumerate();
    let chosen =
        choices.map(|(number, first)| *winner(first.layer).choices.get(number).unwrap_or(first));
    let tuned = Tilings { geometry, chosen: chosen.collect() };
    let [before, after] = [&trials[0].cycles, &measure(&tuned.compile(graph, &[])?, geometry)?]
        .map(|it| it.iter().sum::<u64>());
    tell_error(&trials);
    tell!("firstlight: tuning takes the NPU's cycles from {before} to {}", before.min(after));
    // Layers prefetch for each other, so the winners together may still lose.
    Ok(if after <= before { tuned.chosen } else { trials[0].choices.clone() })
}

/// The tilings for the model at `model`: those that are tuned now, or else those in its file.
pub(super) fn tilings(
    graph: &Graph<'_>,
    geometry: Geometry,
    model: &Path,
    files: &Files<'_>,
) -> Result<Tilings> {
    let path =
        files.tilings.map_or_else(|| model.with_extension("tilings.json"), Path::to_path_buf);
    let mut file = match files.tilings.is_some() && !files.tune || path.exists() {
        true => {
            TuningFile::read(&path).with_context(|| format!("cannot use {}", path.display()))?
        }
        false => TuningFile::default(),
    };
    if files.tune {
        file.set(graph, geometry, &tune(graph, geometry).context("tuning failed")?);
        file.write(&path)?;
    }
    let chosen = file.get(graph, geometry);
    let is_named = files.tilings.is_some();
    ensure!(
        chosen.is_some() || !is_named,
        "{} has no tilings for this model on this NPU: add --tune",
        path.display()
    );
    if chosen.is_some() {
        tell!("firstlight: the tilings are those in {}", path.display());
    }
    Ok(Tilings { geometry, chosen: chosen.unwrap_or_default() })
}
