//! `firstlight infer`: packs a model into a bundle, and has the firmware run it.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use firstlight_host::log::{Layer, Test};
use firstlight_host::model::{self, TEST};
use firstlight_protocol::options::Setting;
use firstlight_protocol::without_device;

use crate::flags::{Machine, ModelFiles, Reporting, setting, test_glob};
use crate::terminal::{as_comments, conclude, print_line, show_test};

#[derive(Args)]
pub(crate) struct Infer {
    /// The model: a full-integer .tflite file
    model: PathBuf,
    #[command(flatten)]
    files: ModelFiles,
    /// The .npy file to write. A model with several outputs takes one for each, in its order
    #[arg(short, long, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// Run these tests although something that they need failed
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = test_glob)]
    force: Vec<String>,
    /// Multiply every deadline of the firmware by this
    #[arg(long, value_name = "FACTOR", value_parser = setting("stretch"))]
    stretch: Option<Setting<'static>>,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    reporting: Reporting,
}

pub(crate) fn infer(arguments: &Infer) -> Result<u8> {
    let Infer { model, files, output, force, stretch, machine, reporting } = arguments;
    let options = force.iter().map(|glob| Setting::Force(glob)).chain(*stretch);
    let run = machine.run(false, options, reporting)?;
    let workload =
        model::workload(model, &files.get(machine.seed), run.machine.sole_npu()?, output)?;
    let report = run.with_workload(workload).start()?.follow(|seen| show_test(TEST, seen))?;
    let mut runs = report.tests.iter().filter(|test| without_device(&test.name) == TEST);
    conclude(&report, |report| runs.try_for_each(table).and_then(|()| as_comments(report)))
}

/// Prints the layers as comments, with each column as wide as it has to be.
fn table(test: &Test) -> Result<()> {
    if test.name != TEST && !test.layers.is_empty() {
        print_line(format_args!("# {}:", test.name))?;
    }
    let mut rows = vec![Layer::HEADINGS.map(String::from)];
    rows.extend(test.layers.iter().map(Layer::cells));
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..Layer::HEADINGS.len()).map(width));
    for row in rows.iter().filter(|_| rows.len() > 1) {
        let cells =
            row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| match column {
                1 | 2 => format!("{cell:width$}"),
                _ => format!("{cell:>width$}"),
            });
        print_line(format_args!("# {}", Vec::from_iter(cells).join("  ").trim_end()))?;
    }
    Ok(())
}
