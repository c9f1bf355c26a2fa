//! Whole networks: the built-in one, and the one in the loader's bundle.

mod accuracy;
mod comparison;
mod figures;
mod runner;
mod statistics;

use alloc::format;
use alloc::vec::Vec;

use firstlight_protocol::bundle::{self, ModelTest, Payload, Section};

use self::comparison::Comparison;
use self::figures::Figures;
use self::runner::Runner;
use crate::dma::Buffer;
use crate::drivers::npu::NPU;
use crate::prelude::*;
use crate::time::Duration;
use crate::{Stop, trace};

/// The timeout for reading a bundle, and for each layer.
const TIME: Duration = Duration::from_secs(60);
/// How many times a long series of inputs says how far it is.
const PROGRESS_LINES: usize = 20;
const INFER: &str = "model.infer";
const ACCURACY: &str = "model.accuracy";

register_test!(
    Test::new("model.layers", layers)
        .about("Every layer of a small network gives LiteRT's bytes")
        .on(&[NPU])
        .needs(super::op::NEEDS)
        .limit(TIME)
);

fn layers(t: &Context<'_>) -> Outcome {
    run(t, &open(include_bytes!("../../models/layers.bundle"))?.model, false).map(drop)
}

register_test!(
    Test::new(ACCURACY, accuracy)
        .about("It reads 200 digits exactly as LiteRT does, and as well as the float network")
        .on(&[NPU])
        .needs(&["model.layers"])
        .limit(TIME)
);

fn accuracy(t: &Context<'_>) -> Outcome {
    let model = open(include_bytes!("../../models/accuracy.bundle"))?.model;
    let Results { figures, outputs } = run(t, &model, false)?;
    figures.report(t, ACCURACY, &model);
    accuracy::check(t, &model, &outputs);
    Ok(())
}

// It does not need the tests of arithmetic, so it still runs if those fail, and names the wrong layer.
register_test!(
    Test::new(INFER, infer)
        .about("Runs the model of the bundle")
        .on(&[NPU])
        .needs(&["npu.dma"])
        .only_by_name()
        .limit(TIME)
);

fn infer(t: &Context<'_>) -> Outcome {
    let Some(initrd) = t.initrd()? else { skip!("the loader passed no bundle as the initrd") };
    let Bundle { model, checksums } = open(initrd)?;
    let Results { figures, outputs } = run(t, &model, true)?;
    comparison::check_outputs(t, &model, &outputs, checksums);
    figures.report(t, INFER, &model);
    accuracy::check(t, &model, &outputs);
    for (number, output) in outputs.iter().enumerate().filter(|_| model.logs_outputs) {
        t.data(&format!("output{number}"), output);
    }
    Ok(())
}

struct Bundle<'a> {
    model: ModelTest<'a>,
    /// The CRC-32 of each output, or nothing.
    checksums: &'a [u8],
}

fn open(bundle: &[u8]) -> Result<Bundle<'_>, Stop> {
    let mut sections = bundle::read(bundle)?;
    let Some(Section::Model(bytes)) = sections.next() else {
        return Err("the bundle has no model".into());
    };
    let model = ModelTest::decode(bytes)
        .map_err(|why| format!("the bundle's model is not for this firmware: {why}"))?;
    match sections.next() {
        Some(Section::Checksums(checksums)) => Ok(Bundle { model, checksums }),
        _ => Ok(Bundle { model, checksums: &[] }),
    }
}

struct Results<'t> {
    /// Those of the first run.
    figures: Figures,
    /// Each output of all the runs.
    outputs: Vec<Buffer<'t, u8>>,
}

/// Runs every input, and compares the layers that the bundle has expected values for.
fn run<'t>(
    t: &'t Context<'_>,
    model: &ModelTest<'_>,
    show_progress: bool,
) -> Result<Results<'t>, Stop> {
    let (ModelTest { plan, runs, .. }, constants) = (model, t.buffer_of(model.constants)?);
    let mut runner = Runner::new(t, model, constants.lend_input())?;
    let outputs = plan.outputs.iter().map(|tensor| t.buffer(runs * tensor.range().len()));
    let mut outputs = outputs.collect::<Result<Vec<_>, _>>()?;
    let (mut figures, mut comparison) = (Figures::new(plan), Comparison::default());
    for run in 0..*runs {
        let arena = runner.run(run, (run == 0).then_some(&mut figures))?;
        comparison.check(model, run, arena);
        for (all, tensor) in outputs.iter_mut().zip(&plan.outputs) {
            let bytes = &arena[tensor.range()];
            all[run * bytes.len()..][..bytes.len()].copy_from_slice(bytes);
        }
        if show_progress && *runs > 1 && (run + 1) % runs.div_ceil(PROGRESS_LINES) == 0 {
            t.progress(format_args!("{} of {runs} inputs", run + 1));
        }
    }
    if !t.options().events {
        // Every job has ended well, so drop their trace events: they would not explain a wrong result.
        trace::begin();
    }
    t.metric("inputs", *runs, "");
    for (number, output) in outputs.iter().enumerate() {
        // A model may really give the poison value, so an output that looks unwritten is no failure.
        if let Err(misuse) = output.check_output() {
            t.info(format_args!("output {number}: {misuse}"));
        }
    }
    comparison.report(t, model);
    Ok(Results { figures, outputs })
}
