//! `firstlight profile`: where the tests' instructions go, from a run under QEMU or from a saved log.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use firstlight_host::image::Image;
use firstlight_host::log::InputLine;
use firstlight_host::profile::{Calls, Gathered, Samples, flame_graph};
use firstlight_host::{check, output};
use firstlight_protocol::log::Verdict;
use firstlight_protocol::options::Setting;

use crate::run::Run;
use crate::terminal::{USAGE, conclude, print_line, tell};

const PERIOD: u32 = 10_000;
/// What only a run under QEMU has a use for.
const OF_A_RUN: [&str; 15] = [
    "Choosing", "timeout", "dry_run", "machine", "dtb", "cpu", "el", "smp", "seed", "jitter",
    "npu", "fault", "trace", "qemu", "gdb",
];

#[derive(Args)]
#[command(mut_arg("list", |it| it.hide(true)), mut_arg("shell", |it| it.hide(true)))]
#[command(mut_arg("stop_after", |it| it.hide(true)), mut_arg("boots", |it| it.hide(true)))]
pub(crate) struct Profile {
    /// The saved log of an image that was made with --sample, or - for standard input [default: run under QEMU]
    #[arg(id = "saved", value_name = "LOG", conflicts_with_all = OF_A_RUN)]
    log: Option<PathBuf>,
    /// Show this many functions
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    /// Write the stacks in the folded form that other tools read
    #[arg(long, value_name = "FILE")]
    folded: Option<PathBuf>,
    /// Write a flame graph, as SVG
    #[arg(long, value_name = "FILE")]
    flame: Option<PathBuf>,
    #[command(flatten)]
    run: Run,
}

pub(crate) fn profile(
    Profile { log, top, folded, flame, run: mut arguments }: Profile,
) -> Result<u8> {
    let Run { list, choosing, boots, .. } = &mut arguments;
    ensure!(
        !*list && !choosing.shell && choosing.stop_after.is_none() && boots.is_none(),
        "--list, --shell, --stop-after and --boots are for `run`"
    );
    choosing.sample.get_or_insert(Setting::Sample(PERIOD));
    let Run { machine, reporting, .. } = &arguments;

    let mut samples = Samples::default();
    let watch = |seen: InputLine<'_>| samples.take(seen);
    let report = match &log {
        Some(log) => check::check(log, machine.image.as_deref(), &reporting.get(), watch)?,
        None if arguments.dry_run => return arguments.print_command_line(),
        None => arguments.get()?.start()?.follow(watch)?,
    };
    let status = conclude(&report, |report| {
        tell!("{report}");
        Ok(())
    })?;
    let Gathered { boot, damaged } = samples.finish();
    for test in &damaged {
        tell!("firstlight: the samples of {test} are damaged or cut short, and are left out");
    }
    let mut status = if damaged.is_empty() { status } else { Verdict::Incomplete.exit_status() };
    let boot = match boot {
        Err(why) if status != 0 => {
            tell!("firstlight: {why}");
            return Ok(status);
        }
        other => other?,
    };
    let calls = Calls::new(&boot, &Image::load(machine.image.as_deref())?)?;
    let files = [(folded, calls.folded()), (flame, flame_graph(&calls))];
    let written = files
        .iter()
        .filter_map(|(path, text)| Some(output::product(path.as_deref()?, text.as_bytes())));
    for error in written.chain([print_line(calls.table(top))]).filter_map(Result::err) {
        tell!("firstlight: {error:#}");
        if status == 0 {
            status = USAGE;
        }
    }
    Ok(status)
}
