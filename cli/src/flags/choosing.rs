//! The flags that become boot options.

use clap::Args;
use firstlight_protocol::options::{Arming, Setting};

use firstlight_uarts::Choice;

use super::test_glob;

#[derive(Args)]
#[command(next_help_heading = "Choosing tests")]
pub(crate) struct Choosing {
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
    /// Sample memory, in place of sweeping all of it
    #[arg(long, conflicts_with = "full")]
    pub quick: bool,
    /// Fail a board that has less memory than this: 512M, 4G
    #[arg(long, value_name = "SIZE", value_parser = setting("expect_memory"))]
    pub expect_memory: Option<Setting<'static>>,
    /// Fail a board that has fewer cores than this
    #[arg(long, value_name = "N", value_parser = setting("expect_cores"))]
    pub expect_cores: Option<Setting<'static>>,
    /// Make this many passes over the DDR cells and of the stress test, and carry on after errors
    #[arg(long, value_name = "N", value_parser = setting("repeat"))]
    pub repeat: Option<Setting<'static>>,
    /// Soak DDR, and the NPU's registers, DMA and interrupt, for this long by the board's timer: 90s, 10m, 8h
    #[arg(long, value_name = "TIME", value_parser = setting("duration"))]
    pub duration: Option<Setting<'static>>,
    /// Leave this memory alone: START-END or START+SIZE. May be repeated
    #[arg(long, value_name = "RANGE", value_delimiter = ',', value_parser = setting("exclude"))]
    pub exclude: Vec<Setting<'static>>,
    /// Set DDR's termination
    #[arg(long, value_name = "OHMS", value_parser = setting("termination"))]
    pub termination: Option<Setting<'static>>,
    /// Set DDR's drive impedance
    #[arg(long, value_name = "OHMS", value_parser = setting("drive"))]
    pub drive: Option<Setting<'static>>,
    /// Hold the DRAM in reset for this long before it is initialised
    #[arg(long, value_name = "MICROSECONDS", value_parser = setting("reset_delay"))]
    pub reset_delay: Option<Setting<'static>>,
    /// Plot each DDR lane's window at each termination and drive impedance
    #[arg(long)]
    pub shmoo: bool,
    /// Run the RK3588's NPU at this rate and not at 198 MHz, if its rail supports that
    #[arg(long, value_name = "MHZ", value_parser = setting("npu_mhz"))]
    pub npu_mhz: Option<Setting<'static>>,
    /// Multiply every deadline of the firmware by this, for slow prototypes
    #[arg(long, value_name = "FACTOR", value_parser = setting("stretch"))]
    pub stretch: Option<Setting<'static>>,
    /// Print on this UART, as earlycon names it: uart8250,mmio32,0xff1a0000
    #[arg(long, value_name = "UART", value_parser = console)]
    pub console: Option<String>,
    /// Show the driver's events for every test, not only for one that fails
    #[arg(long)]
    pub events: bool,
    /// Log samples of the tests' calls for `profile`, one in this many instructions [default: 10000]
    #[arg(long, value_name = "PERIOD", num_args = 0..=1, default_missing_value = "10000", value_parser = setting("sample"))]
    pub sample: Option<Setting<'static>>,
    /// End the run after this many of the tests' instructions, with the PC and a backtrace
    #[arg(long, value_name = "N", conflicts_with_all = ["sample", "shell"], value_parser = setting("stop_after"))]
    pub stop_after: Option<Setting<'static>>,
    /// Start the board's watchdog. After a hang, fail the test that hung, and run the rest
    #[arg(long, conflicts_with_all = ["shell", "stop_after"])]
    pub watchdog: bool,
    /// Give a prompt on the serial line, in place of a run
    #[arg(long)]
    pub shell: bool,
}

/// Parses a flag's value as the firmware parses the option of that name.
pub(crate) fn setting(
    key: &'static str,
) -> impl Fn(&str) -> Result<Setting<'static>, String> + Clone {
    move |text| Setting::new(key, text.to_string().leak()).map_err(|why| why.to_string())
}

fn console(text: &str) -> Result<String, String> {
    Choice::from_option(text).map(|_| text.into()).map_err(|why| why.to_string())
}

impl Choosing {
    /// Whether it asks for something that only the raw log shows.
    pub(crate) fn wants_the_log(&self) -> bool {
        self.events || self.shmoo || self.shell
    }

    /// The boot options that make the same choice.
    pub(crate) fn settings(&self) -> impl Iterator<Item = Setting<'_>> {
        let only = self.only.iter().map(|glob| Setting::Only(glob));
        let skip = self.skip.iter().map(|glob| Setting::Skip(glob));
        let force = self.force.iter().map(|glob| Setting::Force(glob));
        let switches =
            [self.full.then_some(Setting::Full(true)), self.shell.then_some(Setting::Shell(true))];
        let values = [
            self.events.then_some(Setting::Events(true)),
            self.quick.then_some(Setting::Quick(true)),
            self.expect_memory,
            self.expect_cores,
            self.repeat,
            self.duration,
            self.termination,
            self.drive,
            self.reset_delay,
            self.shmoo.then_some(Setting::Shmoo(true)),
            self.npu_mhz,
            self.stretch,
            self.sample,
            self.stop_after,
            self.watchdog.then_some(Setting::Watchdog(Arming::Required)),
            self.console.as_deref().map(Setting::Console),
        ];
        let single = switches.into_iter().chain(values).flatten();
        only.chain(skip).chain(force).chain(single).chain(self.exclude.iter().copied())
    }
}
