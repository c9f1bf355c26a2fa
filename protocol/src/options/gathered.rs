//! The boot options, gathered.

use alloc::vec::Vec;
use core::fmt;
use core::ops::Range;

use super::{Arming, BadOption, LATER_OPTIONS, Setting};

/// What the options ask of a DDR controller. `None` is the driver's own choice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tuning {
    /// The termination, in ohms.
    pub termination: Option<u32>,
    /// The drive impedance, in ohms.
    pub drive: Option<u32>,
    /// How long the DRAM is held in reset, in microseconds.
    pub reset_delay: Option<u32>,
}

/// What all the options come to. Lists add up; otherwise the last one counts.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "each field is the Setting of its name, or a group of them")]
pub struct Options<'a> {
    /// The text that they were parsed from.
    pub sources: [&'a str; 2],
    pub only: Vec<&'a str>,
    pub skip: Vec<&'a str>,
    pub force: Vec<&'a str>,
    pub full: bool,
    pub quick: bool,
    pub expect_memory: Option<u64>,
    pub expect_cores: Option<u32>,
    pub repeat: Option<u32>,
    pub duration: Option<u32>,
    pub exclude: Vec<Range<u64>>,
    pub tuning: Tuning,
    pub shmoo: bool,
    pub stretch: Option<u32>,
    pub limits: Option<bool>,
    pub console: Option<&'a str>,
    pub privileged: bool,
    pub events: bool,
    pub sample: Option<u32>,
    pub stop_after: Option<u64>,
    pub shell: bool,
    pub list: bool,
    pub semihosting: bool,
    pub watchdog: Arming,
    pub resume: Option<&'a str>,
    pub npu_mhz: Option<u32>,
}

impl<'a> Options<'a> {
    /// Gathers the good options of the image and then of `bootargs`, and gives the first bad one.
    pub fn parse(sources: [&'a str; 2]) -> (Self, Option<BadOption<'a>>) {
        let (mut options, mut bad) = (Self { sources, ..Self::default() }, None);
        for setting in Setting::all(sources[0]).chain(Setting::all(sources[1])) {
            match setting {
                Ok(Setting::Only(globs)) => options.only.extend(globs.split(',')),
                Ok(Setting::Skip(globs)) => options.skip.extend(globs.split(',')),
                Ok(Setting::Force(globs)) => options.force.extend(globs.split(',')),
                Ok(Setting::Full(on)) => options.full = on,
                Ok(Setting::Quick(on)) => options.quick = on,
                Ok(Setting::ExpectMemory(bytes)) => options.expect_memory = Some(bytes),
                Ok(Setting::ExpectCores(cores)) => options.expect_cores = Some(cores),
                Ok(Setting::Repeat(passes)) => options.repeat = Some(passes),
                Ok(Setting::Duration(seconds)) => options.duration = Some(seconds),
                Ok(Setting::Exclude(start, end)) => options.exclude.push(start..end),
                Ok(Setting::Termination(ohms)) => options.tuning.termination = Some(ohms),
                Ok(Setting::Drive(ohms)) => options.tuning.drive = Some(ohms),
                Ok(Setting::ResetDelay(time)) => options.tuning.reset_delay = Some(time),
                Ok(Setting::Shmoo(on)) => options.shmoo = on,
                Ok(Setting::Stretch(factor)) => options.stretch = Some(factor),
                Ok(Setting::Limits(on)) => options.limits = Some(on),
                Ok(Setting::Console(uart)) => options.console = Some(uart),
                Ok(Setting::Privileged(on)) => options.privileged = on,
                Ok(Setting::Events(on)) => options.events = on,
                Ok(Setting::Sample(period)) => options.sample = Some(period),
                Ok(Setting::StopAfter(count)) => options.stop_after = Some(count),
                Ok(Setting::Shell(on)) => options.shell = on,
                Ok(Setting::List(on)) => options.list = on,
                Ok(Setting::Semihosting(on)) => options.semihosting = on,
                Ok(Setting::Watchdog(arming)) => options.watchdog = arming,
                Ok(Setting::Resume(checkpoint)) => options.resume = Some(checkpoint),
                Ok(Setting::NpuMhz(mhz)) => options.npu_mhz = Some(mhz),
                Err(error) => bad = bad.or(Some(error)),
            }
        }
        // The long form samples nothing.
        options.quick &= !options.full;
        (options, bad)
    }

    /// The tests that an option needs. They run whatever `only` says.
    pub fn implied_tests(&self) -> impl Iterator<Item = &'static str> + use<> {
        let memory = self.expect_memory.map(|_| "ddr.size");
        let speed = self.npu_mhz.filter(|_| LATER_OPTIONS).map(|_| "npu.rk3588_speed");
        memory.into_iter().chain(self.expect_cores.map(|_| "cpu.cores")).chain(speed)
    }
}

/// The words of the log's `# options` line, each after a space.
impl fmt::Display for Options<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The shell chooses tests anew for each run.
        self.only.iter().try_for_each(|glob| write!(f, " only={glob}"))?;
        for source in self.sources {
            let mut others = Setting::words(source).filter(|word| !word.starts_with("only="));
            others.try_for_each(|word| write!(f, " {word}"))?;
        }
        Ok(())
    }
}
