//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, value_parser};
use firstlight_emulator::faults::Fault;
use firstlight_protocol::glob;
use firstlight_protocol::options::Setting;

/// Bring-up tests for AArch64 chips and their NPUs.
#[derive(Parser)]
#[command(name = "firstlight", version)]
#[command(
    after_help = "Exit status: 0 passed, 1 a test failed, 2 wrong usage, bad input or missing set-up, 3 no verdict."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub subcommand: Subcommand,
}

#[derive(clap::Subcommand)]
pub enum Subcommand {
    /// Build QEMU if it is not in the cache, and print its path
    Setup,
    /// Boot the firmware under QEMU, and give the verdict
    Run(Box<Run>),
    /// Give the verdict of a saved log
    Check {
        /// The log, or - for standard input
        #[arg(id = "saved", value_name = "LOG")]
        log: PathBuf,
        #[command(flatten)]
        judging: Judging,
    },
}

#[derive(Args)]
pub struct Run {
    /// Give up after this many seconds [default: after 30 without output]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// List the chosen tests, and run none
    #[arg(long, conflicts_with_all = ["require", "json"])]
    pub list: bool,
    /// Print the QEMU command line, and do not run it
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub machine: Machine,
    #[command(flatten)]
    pub choosing: Choosing,
    #[command(flatten)]
    pub judging: Judging,
}

#[derive(Args)]
#[command(next_help_heading = "The machine")]
pub struct Machine {
    /// QEMU's machine, with any of its properties, such as virt,gic-version=2
    #[arg(long, value_name = "NAME", default_value = "virt")]
    pub machine: String,
    /// QEMU's CPU model, with any of its properties, such as cortex-a53,pmu=off
    #[arg(long, value_name = "MODEL", default_value = "max")]
    pub cpu: String,
    /// The exception level to enter the image at
    #[arg(long, value_name = "LEVEL", default_value_t = 2, value_parser = value_parser!(u8).range(1..=3))]
    pub el: u8,
    /// How many cores it has
    #[arg(long, value_name = "CORES", default_value_t = 1, value_parser = value_parser!(u8).range(1..))]
    pub smp: u8,
    /// Decides the emulated SoC's ramp times, voltages and DDR windows
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Break a part of the emulated SoC: KIND[:key=value,...]. May be repeated
    #[arg(long, value_name = "SPEC")]
    pub fault: Vec<Fault>,
    /// Boot this image, flat or ELF, in place of the built-in one
    #[arg(long, value_name = "FILE")]
    pub image: Option<PathBuf>,
    /// Use this QEMU. One without the bridge has no emulated SoC
    #[arg(long, value_name = "PATH")]
    pub qemu: Option<PathBuf>,
    /// Wait for GDB on localhost, at this port or 1234
    #[arg(long, value_name = "PORT", num_args = 0..=1, default_missing_value = "1234")]
    pub gdb: Option<u16>,
}

#[derive(Args)]
#[command(next_help_heading = "Choosing tests")]
pub struct Choosing {
    /// Run only these tests, and those that they need
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = test_glob)]
    pub only: Vec<String>,
    /// Do not run these tests, nor those that need them
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = test_glob)]
    pub skip: Vec<String>,
    /// Run these tests although something that they need failed
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = test_glob)]
    pub force: Vec<String>,
    /// Run the long form of each test
    #[arg(long)]
    pub full: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Judging the log")]
pub struct Judging {
    /// Count a skip of these tests as a failure
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = test_glob)]
    pub require: Vec<String>,
    /// Save the log: from run as it arrived, from check as clean TAP
    #[arg(long, value_name = "FILE")]
    pub log: Option<PathBuf>,
    /// Write the report as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
}

impl Choosing {
    /// The boot options that make the same choice.
    pub fn settings(&self) -> impl Iterator<Item = Setting<'_>> {
        let only = self.only.iter().map(|glob| Setting::Only(glob));
        let skip = self.skip.iter().map(|glob| Setting::Skip(glob));
        let force = self.force.iter().map(|glob| Setting::Force(glob));
        only.chain(skip).chain(force).chain(self.full.then_some(Setting::Full(true)))
    }
}

fn test_glob(text: &str) -> Result<String, &'static str> {
    match glob::is_valid(text) {
        true => Ok(text.into()),
        false => Err(
            "it matches no test: names are made of a-z, 0-9, _ and ., and the wildcards are * and ?",
        ),
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a positive number of seconds")
}
