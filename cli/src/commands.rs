//! The subcommands, and the function that each one calls.

use std::path::PathBuf;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use firstlight_host::{programs, qemu};

use crate::flags::{Extensions, Npu};
use crate::terminal::print_line;
use crate::{bench, board, check, exec, faults, infer, profile, run};

/// Bring-up tests for AArch64 chips and their NPUs.
#[derive(Parser)]
#[command(name = "firstlight", bin_name = "firstlight", version)]
#[command(
    after_help = "Exit status: 0 passed, 1 a test failed, 2 wrong usage, bad input or missing set-up, 3 no verdict."
)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub subcommand: Subcommand,
}

#[derive(clap::Subcommand)]
pub(crate) enum Subcommand {
    /// Build QEMU if it is not in the cache, and print its path
    Setup,
    /// Boot the firmware under QEMU, and give the verdict
    Run(Box<run::Run>),
    /// List the faults that can be injected, or show that the suite finds each
    Faults(faults::Faults),
    /// Assemble an NPU program
    Asm {
        /// Its assembly
        source: PathBuf,
        /// Where to write its instructions, as they lie in ICCM
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        #[command(flatten)]
        npu: Npu,
        #[command(flatten)]
        extensions: Extensions,
    },
    /// Print an assembled NPU program as assembly
    Disasm {
        /// Its instructions, as they lie in ICCM
        program: PathBuf,
        #[command(flatten)]
        npu: Npu,
        #[command(flatten)]
        extensions: Extensions,
    },
    /// Run an NPU program under QEMU, with .npy files as its inputs and outputs
    Exec(Box<exec::Exec>),
    /// Run an INT8 .tflite model on the NPU under QEMU, bit for bit
    Infer(Box<infer::Infer>),
    /// Say what the firmware would use on a board, or what it lacks
    Probe {
        /// The board's compiled device tree
        #[arg(value_name = "DTB", required = true)]
        trees: Vec<PathBuf>,
    },
    /// Show where the tests' instructions go, under QEMU or from a saved log
    Profile(Box<profile::Profile>),
    /// Measure how fast this host emulates the NPU, and count the CPU kernels' instructions
    Bench {
        /// Only this part [default: both]
        part: Option<bench::Part>,
        /// For the emulator: report the best of this many runs
        #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
        runs: u32,
    },
    /// Give the verdict of a saved log, or a report on many
    Check(Box<check::Check>),
    /// Give the verdict of a board, live from its serial port
    Monitor(Box<board::Monitor>),
    /// Write the image to a file, with the chosen options built in
    Image {
        /// Where to write it
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        #[command(flatten)]
        contents: Box<board::Contents>,
        #[command(flatten)]
        silicon: Box<board::Silicon>,
    },
    /// Put the image on a board: on its boot partition, or through U-Boot's serial console
    Flash(Box<board::Flash>),
    /// Print the script that completes this command in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Subcommand {
    /// Returns the exit status.
    pub(crate) fn dispatch(self) -> Result<u8> {
        match self {
            Self::Setup => print_line(qemu::setup()?.display()).map(|()| 0),
            Self::Run(arguments) => run::run(&arguments),
            Self::Faults(arguments) => faults::faults(&arguments),
            Self::Asm { source, output, npu, extensions } => {
                programs::asm(&source, &output, extensions.get(), npu.get()).map(|()| 0)
            }
            Self::Disasm { program, npu, extensions } => {
                programs::disasm(&program, extensions.get(), npu.get(), print_line).map(|()| 0)
            }
            Self::Exec(arguments) => exec::exec(&arguments),
            Self::Infer(arguments) => infer::infer(&arguments),
            Self::Probe { trees } => board::probe(&trees),
            Self::Profile(arguments) => profile::profile(*arguments),
            Self::Bench { part, runs } => bench::bench(part, runs),
            Self::Check(arguments) => check::check(&arguments),
            Self::Monitor(arguments) => board::monitor(&arguments),
            Self::Image { output, contents, silicon } => {
                board::image(&output, &contents, &silicon).map(|()| 0)
            }
            Self::Flash(arguments) => board::flash(&arguments),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(
                    shell,
                    &mut Arguments::command(),
                    "firstlight",
                    &mut script,
                );
                print_line(String::from_utf8(script)?.trim_end()).map(|()| 0)
            }
        }
    }
}
