//! Whole networks: the built-in ones, and the one in the loader's bundle.
//!
//! A model runs as programs on our NPU, or else node by node, with its matrix products on the
//! accelerator. Only a board that has no accelerator at all leaves those to the CPU.

mod accuracy;
mod bundle;
mod comparison;
mod figures;
mod graph;
mod programs;
mod progress;
mod runs;
mod statistics;

use alloc::format;
use core::cell::RefMut;

use firstlight_compiler::{Budget, CompiledModel};
use firstlight_protocol::bundle::{Bytes, ExecutionPlan, Programs};

use self::bundle::{Bundle, Model};
use self::runs::{Results, Runs};
use crate::Stop;
use crate::drivers::npu::Npu;
use crate::harness::only_called_with;
use crate::prelude::*;
use crate::time::Duration;

/// The timeout for reading a bundle, and for each layer.
const TIME: Duration = Duration::from_secs(60);
/// The most that is compiled on the board, so that it fits the tests' heap as its vectors grow.
const BUDGET: Budget = Budget { model_bytes: 768 << 10, nodes: 512, node_instructions: 6 << 10 };

/// The tests of any accelerator, and of our NPU. One whose hardware the board lacks stops nothing.
const NEEDS: [&str; GENERIC_NEEDS.len() + super::op::NEEDS.len()] = {
    let mut all = [""; _];
    let (generic, of_our_npu) = all.split_at_mut(GENERIC_NEEDS.len());
    generic.copy_from_slice(GENERIC_NEEDS);
    of_our_npu.copy_from_slice(super::op::NEEDS);
    all
};
const GENERIC_NEEDS: &[&str] = &["ddr.addr_bus", "matmul.engine"];

register_test!(
    Test::new("model.layers", layers)
        .about("Every layer of a small network gives LiteRT's bytes")
        .on(&[Part::Dram])
        .for_each(Part::MatmulEngine)
        .needs(&NEEDS)
        .limit(TIME)
);

fn layers(t: &Context<'_>) -> Outcome {
    let Bundle { model, data, .. } = Bundle::open(include_bytes!("../../models/layers.bundle"))?;
    run(t, model, Runs::built_in(&data)).map(drop)
}

register_test!(
    Test::new("model.accuracy", accuracy)
        .about("It reads 200 digits exactly as LiteRT does, and as well as the float network")
        .on(&[Part::Dram])
        .for_each(Part::MatmulEngine)
        .needs(&["model.layers"])
        .limit(TIME)
);

fn accuracy(t: &Context<'_>) -> Outcome {
    let Bundle { model, data, .. } = Bundle::open(include_bytes!("../../models/accuracy.bundle"))?;
    let (plan, Results { figures, outputs }) = run(t, model, Runs::built_in(&data))?;
    figures.report(t, &plan);
    accuracy::check(t, &plan, &data, &outputs);
    Ok(())
}

register_test!(
    Test::new("model.transformer", transformer)
        .about("Every layer of a small BERT encoder gives LiteRT's bytes")
        .on(&[Part::Dram])
        .for_each(Part::MatmulEngine)
        .needs(&NEEDS)
        .limit(TIME)
);

fn transformer(t: &Context<'_>) -> Outcome {
    let Bundle { model, data, .. } =
        Bundle::open(include_bytes!("../../models/transformer.bundle"))?;
    run(t, model, Runs::built_in(&data)).map(drop)
}

// It does not need the tests of arithmetic, so it still runs if those fail, and names the wrong layer.
register_test!(
    Test::new("model.infer", infer)
        .about("Runs the model of the bundle")
        .on(&[Part::Dram])
        .for_each(Part::MatmulEngine)
        .needs(&["ddr.addr_bus", "npu.power_on", "npu.dma"])
        .only_by_name()
        .limit(TIME)
);

fn infer(t: &Context<'_>) -> Outcome {
    let Some(initrd) = t.initrd()? else { skip!("the loader passed no bundle as the initrd") };
    let Bundle { model, data, checksums } = Bundle::open(initrd)?;
    let (plan, Results { figures, outputs }) = run(
        t,
        model,
        Runs { data: &data, show_progress: true, compute: firstlight_cpu_layers::any },
    )?;
    comparison::check_outputs(t, &plan, &data, &outputs, checksums);
    figures.report(t, &plan);
    accuracy::check(t, &plan, &data, &outputs);
    for (number, output) in outputs.iter().enumerate().filter(|_| data.logs_outputs) {
        t.data(&format!("output{number}"), output);
    }
    Ok(())
}

/// Runs every input in the way that suits the board. Returns the plan that it followed too.
fn run<'t>(
    t: &'t Context<'_>,
    model: Model<'_>,
    runs: Runs<'_>,
) -> Result<(ExecutionPlan, Results<'t>), Stop> {
    match (model, programs::our_npu(t)?) {
        (model, Some(npu)) => on_our_npu(t, npu, model, runs),
        (Model::Programs(_), None) => skip!(
            "the bundle has programs that only firstlight's own NPU runs: make it again, without \
             --npu, for any accelerator or none"
        ),
        (Model::Graph(model), None) => graph::run(t, &model, runs),
    }
}

only_called_with!(on_our_npu, COMPATIBLE = firstlight_hsi::registers::npu::COMPATIBLE);

#[inline(never)]
fn on_our_npu<'t>(
    t: &'t Context<'_>,
    npu: RefMut<'_, Npu>,
    model: Model<'_>,
    runs: Runs<'_>,
) -> Result<(ExecutionPlan, Results<'t>), Stop> {
    let model = match model {
        Model::Graph(model) => model,
        Model::Programs(model) => {
            programs::check_fit(&npu, &model)?;
            return programs::run(t, npu, model, runs);
        }
    };
    match model.compile_with(&runs.data.compared_layers(), npu.geometry(), BUDGET, &|_, _| 0) {
        Ok(CompiledModel { plan, code, constants, .. }) => {
            drop(model);
            let [code, constants] = [&code, &constants].map(|it| Bytes::new(it));
            programs::run(t, npu, Programs { plan, code, constants }, runs)
        }
        Err(_) => {
            t.info(format_args!(
                "the model is too large to compile on the board; with --npu {}, the host compiles it",
                npu.geometry()
            ));
            drop(npu);
            graph::run(t, &model, runs)
        }
    }
}
