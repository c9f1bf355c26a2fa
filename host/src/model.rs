//! From a `.tflite` file and NumPy's files to a bundle.

mod data;
mod expected;
mod import;
mod packing;
mod reference_run;
mod representation;
mod rounding;
mod seeded;
#[cfg(test)]
mod tests;
mod tuning;
mod tuning_file;
mod until;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use firstlight_hsi::Geometry;
use firstlight_protocol::layer::Name;
use firstlight_tflite::{Model, SERVING_DEFAULT};

use self::packing::Contents;
use crate::bundle::{Output, Workload};
use crate::input;
use crate::notice::tell;
use crate::tensor::{self, Wanted};

/// The test that runs a bundle's model.
pub const TEST: &str = "model.infer";
/// A larger file is not even searched for other reasons to refuse it.
const MAX_FILE_BYTES: u64 = 512 << 20;

/// What goes with a model.
pub struct Files<'a> {
    /// A `.npy` file for each input, with one tensor or many along its first axis.
    pub input: &'a [PathBuf],
    /// A `.npy` file for each output, or one `.npz` file of layers, with what has to come out.
    /// Without any, a reference run on this computer says that.
    pub expect: &'a [PathBuf],
    /// A `.npy` file for each output, with what the float model gives.
    pub reference: &'a [PathBuf],
    /// A `.npy` file with each input's class.
    pub labels: Option<&'a Path>,
    /// The tensors to end at, in place of the model's outputs.
    pub until: &'a [String],
    /// What the input is drawn from, if there is no file for it.
    pub seed: u64,
    /// Whether to try the best tilings on the simulator first, and keep the winners.
    pub tune: bool,
    /// The file that has those [default: the model's, with the extension `tilings.json`].
    pub tilings: Option<&'a Path>,
}

struct Prepared {
    bundle: Vec<u8>,
    /// Each output's file, but for its path.
    outputs: Vec<Wanted>,
}

/// Where a bundle is going.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Target {
    /// To QEMU, which logs the outputs only if they are wanted.
    Emulator { logs_outputs: bool },
    /// To a board, perhaps over a serial line.
    Board,
}

/// Says which signature runs, if there is a choice and no `serving_default` to settle it.
fn tell_signature(model: &Model<'_>) {
    let count = model.signatures.len();
    if count > 1 && model.signature != Some(SERVING_DEFAULT) {
        let name = model.signature.map_or(String::new(), |it| format!(", '{}',", Name(it)));
        tell!(
            "firstlight: none of the {count} signatures is {SERVING_DEFAULT}, so the first subgraph{name} runs"
        );
    }
}

/// The bundle that runs the model at `path` on a board. With the geometry of an `npu`, it has
/// programs for our NPU alone. Without, it has the model's graph, which any board runs.
pub fn bundle(path: &Path, files: &Files<'_>, npu: Option<Geometry>) -> Result<Vec<u8>> {
    Ok(prepare(path, files, Target::Board, npu)?.bundle)
}

/// The workload that runs the model at `path` under QEMU. There is a path for each of its outputs in
/// `output`, or for none. `npu` is as for [`bundle()`].
pub fn workload(
    path: &Path,
    files: &Files<'_>,
    npu: Option<Geometry>,
    output: &[PathBuf],
) -> Result<Workload> {
    let target = Target::Emulator { logs_outputs: !output.is_empty() };
    let Prepared { bundle, outputs } = prepare(path, files, target, npu)?;
    ensure!(
        output.is_empty() || output.len() == outputs.len(),
        "the model has {} outputs, and --output is given {} times",
        outputs.len(),
        output.len()
    );
    let outputs = output.iter().zip(outputs).enumerate().map(|(number, (path, file))| Output {
        name: format!("output{number}"),
        file: Wanted { path: path.clone(), ..file },
    });
    Ok(Workload { test: TEST, bundle, outputs: outputs.collect() })
}

fn prepare(
    path: &Path,
    files: &Files<'_>,
    target: Target,
    npu: Option<Geometry>,
) -> Result<Prepared> {
    let refused = || format!("cannot run {}", path.display());
    let bytes = input::read(path, MAX_FILE_BYTES).with_context(refused)?;
    let mut model = Model::parse(&bytes).with_context(refused)?;
    tell_signature(&model);
    until::cut(&mut model, files.until).with_context(refused)?;
    let (inputs, store) = (data::Inputs::read(files.input, &model), import::Store::new());
    inputs.set_free_lengths(&mut model);
    let imported = import::graph(&model, &store).with_context(refused)?;
    let (graph, (series, inputs)) = (&imported.graph, inputs.series(&imported, files.seed)?);
    if files.input.is_empty() {
        tell!(
            "firstlight: there is no --input, so the model runs on random data from seed {}",
            files.seed
        );
    }
    let outputs = graph.outputs.iter().map(|&output| series.wanted(&graph.tensors[output].ty));
    let outputs = outputs.collect::<Result<Vec<_>>>()?;
    ensure!(
        outputs.iter().map(|wanted| u64::from(wanted.bytes)).sum::<u64>() <= tensor::MAX_BYTES,
        data::too_many_outputs()
    );
    let labels = files.labels.map(|path| series.labels(graph, path));
    ensure!(
        npu.is_some() || !files.tune && files.tilings.is_none(),
        "tilings are for programs that are compiled on this computer: for `infer` on the emulated SoC \
         alone, or with --npu"
    );
    let tilings = npu.map(|geometry| tuning::tilings(graph, geometry, path, files)).transpose()?;
    let contents = Contents {
        model: &model,
        graph,
        runs: series.runs,
        inputs,
        expected: series.expected(
            graph,
            files.expect,
            (!files.until.is_empty()).then_some(model.operators.len()),
        )?,
        layers_are_chosen: expected::archive(files.expect).is_some(),
        float_outputs: series.reference(graph, files.reference)?,
        labels: labels.transpose()?.unwrap_or_default(),
        target,
        npu: tilings.as_ref(),
    };
    Ok(Prepared { bundle: contents.bundle().with_context(refused)?, outputs })
}
