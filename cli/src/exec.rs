//! `firstlight exec`: runs a hand-written program on the NPU.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use firstlight_host::exec;
use firstlight_host::tensor::Wanted;
use firstlight_protocol::options::Setting;

use crate::flags::{Machine, Reporting, setting};
use crate::terminal::{as_comments, conclude, show_test};

#[derive(Args)]
pub(crate) struct Exec {
    /// The program: assembly, or what `asm` wrote
    program: PathBuf,
    /// A .npy file of int8, uint8 or int32. The inputs are regions 0, 1 and so on
    #[arg(long, value_name = "FILE")]
    input: Vec<PathBuf>,
    /// A .npy file to write, such as c.npy:int32:3x3. The outputs are the regions after the inputs
    #[arg(long, value_name = "FILE:TYPE:SHAPE")]
    output: Vec<Wanted>,
    /// A .npy file with what an output has to be. Give one for each output; without --output, they
    /// also say what outputs there are
    #[arg(long, value_name = "FILE")]
    expect: Vec<PathBuf>,
    /// Multiply the 100 ms that the job may go without finishing an instruction by this
    #[arg(long, value_name = "FACTOR", value_parser = setting("stretch"))]
    stretch: Option<Setting<'static>>,
    /// Let the program use privileged extensions
    #[arg(long)]
    privileged: bool,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    reporting: Reporting,
}

pub(crate) fn exec(arguments: &Exec) -> Result<u8> {
    let Exec { program, input, output, expect, machine, .. } = arguments;
    let (extensions, npu) = (machine.extensions.get(), machine.npu.get());
    let workload = exec::Exec { program, extensions, npu, input, output, expect }.workload()?;
    let (test, privileged) = (workload.test, Setting::Privileged(arguments.privileged));
    let options = [privileged].into_iter().chain(arguments.stretch);
    let run = machine.run(false, options, &arguments.reporting)?;
    let report = run.with_workload(workload).start()?.follow(|seen| show_test(test, seen))?;
    conclude(&report, as_comments)
}
