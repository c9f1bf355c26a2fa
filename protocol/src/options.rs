//! Boot options: the words of `/chosen/bootargs` that have the form `firstlight.KEY=VALUE`.

mod gathered;

use core::fmt;

pub use gathered::{Options, Tuning};

use crate::checkpoint::{AFRESH, Checkpoint};
use crate::{glob, profile};

const PREFIX: &str = "firstlight.";
/// Whether there are the options that first silicon has no room for.
const LATER_OPTIONS: bool = !cfg!(feature = "first-silicon");
const KEYS: &str = "only, skip, force, full, quick, expect_memory, expect_cores, repeat, duration, exclude, termination, drive, reset_delay, shmoo, stretch, limits, console, privileged, events, sample, stop_after, shell, list, semihosting, watchdog, resume, npu_mhz";
/// The length of those at the end of the list.
const LATER_KEYS: usize = ", watchdog, resume, npu_mhz".len();
const KNOWN_KEYS: &str = KEYS.split_at(KEYS.len() - if LATER_OPTIONS { 0 } else { LATER_KEYS }).0;

/// Whether the firmware starts a watchdog.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Arming {
    /// It starts none.
    #[default]
    Off,
    /// It starts one, and on a board that has none the run is incomplete.
    Required,
    /// It starts one if there is one. The host cycles the power after a hang.
    IfPresent,
}

/// One boot option. Those that take globs may be repeated, or hold several with commas between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting<'a> {
    /// Run only these tests, and those that they need.
    Only(&'a str),
    /// Do not run these tests.
    Skip(&'a str),
    /// Run these tests although something that they need failed.
    Force(&'a str),
    /// Run the long form of each test.
    Full(bool),
    /// Sample memory, in place of sweeping all of it.
    Quick(bool),
    /// Fail a board that has fewer bytes of memory than this.
    ExpectMemory(u64),
    /// Fail a board that has fewer cores than this.
    ExpectCores(u32),
    /// Make this many passes over the DDR cells.
    Repeat(u32),
    /// Begin passes over the DDR cells for this many seconds.
    Duration(u32),
    /// Leave alone the memory from the first address up to, but not including, the second.
    Exclude(u64, u64),
    /// Set DDR's termination, in ohms.
    Termination(u32),
    /// Set DDR's drive impedance, in ohms.
    Drive(u32),
    /// Hold the DRAM in reset for this many microseconds.
    ResetDelay(u32),
    /// Plot each DDR lane's window at each termination and drive impedance.
    Shmoo(bool),
    /// Multiply every deadline by this.
    Stretch(u32),
    /// End a test that runs past its time limit. A debugger needs this off.
    Limits(bool),
    /// Use this UART, whatever the device tree says: `KIND,[ACCESS,]ADDRESS`.
    Console(&'a str),
    /// Let the bundle's program use privileged extensions.
    Privileged(bool),
    /// Print the trace of every test, not only of one that fails.
    Events(bool),
    /// Sample the tests' calls, once in this many instructions.
    Sample(u32),
    /// End the run when the tests have taken this many instructions, and say where they were.
    StopAfter(u64),
    /// Give a prompt on the serial line, in place of a run.
    Shell(bool),
    /// Print the chosen tests, and run none.
    List(bool),
    /// End the run with a semihosting exit. Without a debugger or emulator, that is a fault.
    Semihosting(bool),
    /// Start a watchdog, and carry on after it has reset the board.
    Watchdog(Arming),
    /// Carry on from this [`Checkpoint`], or begin [`AFRESH`], whatever record is in RAM.
    Resume(&'a str),
    /// Run the RK3588's NPU at this many megahertz, if its rail supports that.
    NpuMhz(u32),
}

/// An option that cannot be followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadOption<'a> {
    /// There is no such key.
    #[error("{PREFIX}{0} is no option; the keys are {KNOWN_KEYS}")]
    Key(&'a str),
    /// The key does not take that value.
    #[error("{PREFIX}{key} takes {expected}, not '{value}'")]
    Value {
        /// The key.
        key: &'a str,
        /// What it takes.
        expected: &'static str,
        /// What it was given.
        value: &'a str,
    },
}

impl<'a> Setting<'a> {
    /// The options among `bootargs`. Words without the prefix are someone else's.
    pub fn all(bootargs: &'a str) -> impl Iterator<Item = Result<Self, BadOption<'a>>> {
        Self::words(bootargs).map(Self::parse)
    }

    /// The same as they are written, without the prefix.
    pub fn words(bootargs: &str) -> impl Iterator<Item = &str> {
        bootargs.split_ascii_whitespace().filter_map(|word| word.strip_prefix(PREFIX))
    }

    fn parse(word: &'a str) -> Result<Self, BadOption<'a>> {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        Self::new(key, value.trim_matches('"'))
    }

    /// The option with this key and value.
    pub fn new(key: &'a str, value: &'a str) -> Result<Self, BadOption<'a>> {
        const GLOBS: &str = "test names, with * and ? as wildcards";
        const SWITCH: &str = "0 or 1";
        const COUNT: &str = "a number from 1";
        let globs = value.split(',').all(glob::is_valid).then_some(value);
        let switch = matches!(value, "1" | "" | "0").then_some(value != "0");
        let whole = decimal(value);
        let count = whole.filter(|&count| count != 0);
        let (setting, expected) = match key {
            "only" => (globs.map(Self::Only), GLOBS),
            "skip" => (globs.map(Self::Skip), GLOBS),
            "force" => (globs.map(Self::Force), GLOBS),
            "full" => (switch.map(Self::Full), SWITCH),
            "quick" => (switch.map(Self::Quick), SWITCH),
            "expect_memory" => (size(value).map(Self::ExpectMemory), "a size such as 512M or 4GiB"),
            "expect_cores" => (count.map(Self::ExpectCores), COUNT),
            "repeat" => (count.map(Self::Repeat), COUNT),
            "duration" => (seconds(value).map(Self::Duration), "a time such as 90s, 10m or 8h"),
            "exclude" => (exclusion(value), "START-END or START+SIZE, such as 0x8400000+0x1000000"),
            "termination" => (count.map(Self::Termination), COUNT),
            "drive" => (count.map(Self::Drive), COUNT),
            "reset_delay" => (whole.map(Self::ResetDelay), "a number of microseconds"),
            "shmoo" => (switch.map(Self::Shmoo), SWITCH),
            "stretch" => (count.map(Self::Stretch), COUNT),
            "limits" => (switch.map(Self::Limits), SWITCH),
            "console" => return Ok(Self::Console(value)),
            "privileged" => (switch.map(Self::Privileged), SWITCH),
            "events" => (switch.map(Self::Events), SWITCH),
            "sample" => {
                let period = whole.filter(|it| (profile::MIN_PERIOD..=1_000_000_000).contains(it));
                (period.map(Self::Sample), "a period from 1000 to 1000000000")
            }
            "stop_after" => {
                let count = number(value).filter(|count| (1..1 << 63).contains(count));
                (count.map(Self::StopAfter), "a number of instructions from 1")
            }
            "shell" => (switch.map(Self::Shell), SWITCH),
            "list" => (switch.map(Self::List), SWITCH),
            "semihosting" => (switch.map(Self::Semihosting), SWITCH),
            "watchdog" if LATER_OPTIONS => {
                let arming = switch.map(|on| if on { Arming::Required } else { Arming::Off });
                let arming = arming.or((value == "try").then_some(Arming::IfPresent));
                (arming.map(Self::Watchdog), "0, 1 or try")
            }
            "resume" if LATER_OPTIONS => {
                let is_valid = value == AFRESH || Checkpoint::parse(value).is_some();
                (is_valid.then_some(Self::Resume(value)), "none, or an undamaged checkpoint")
            }
            "npu_mhz" if LATER_OPTIONS => {
                let rate = whole.filter(|mhz| (300..=1000).contains(mhz) && mhz % 100 == 0);
                (rate.map(Self::NpuMhz), "300 to 1000, in steps of 100")
            }
            _ => return Err(BadOption::Key(key)),
        };
        setting.ok_or(BadOption::Value { key, expected, value })
    }
}

/// A number as people type one: decimal, or hexadecimal after `0x`.
pub fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

fn decimal(text: &str) -> Option<u32> {
    text.parse::<u64>().ok()?.try_into().ok()
}

/// A number of bytes. K, M, G and T are powers of 1,024, as memory is sold, with or without B or iB.
fn size(text: &str) -> Option<u64> {
    let with_unit = || {
        let unit_at = text.bytes().position(|byte| !byte.is_ascii_digit() && byte != b'.')?;
        let (count, unit) = text.split_at_checked(unit_at)?;
        let ([unit] | [unit, b'B' | b'b'] | [unit, b'i', b'B']) = unit.as_bytes() else {
            return None;
        };
        let index = b"KMGT".iter().position(|known| known.eq_ignore_ascii_case(unit))?;
        let (whole, fraction) = count.split_once('.').unwrap_or((count, "0"));
        let (unit, scale) =
            (1024 << (10 * index), 10_u64.checked_pow(fraction.len().try_into().ok()?)?);
        number(whole)?.checked_mul(unit)?.checked_add(number(fraction)?.checked_mul(unit)? / scale)
    };
    number(text).or_else(with_unit).filter(|&bytes| bytes != 0)
}

fn seconds(text: &str) -> Option<u32> {
    let mut units = [("h", 3600), ("m", 60), ("s", 1), ("", 1)].into_iter();
    let (count, unit) = units.find_map(|(name, unit)| Some((text.strip_suffix(name)?, unit)))?;
    decimal(count)?.checked_mul(unit).filter(|&seconds| seconds != 0)
}

fn exclusion(text: &str) -> Option<Setting<'static>> {
    let (start, rest) = text.split_once(['-', '+'])?;
    let (start, second) = (number(start)?, number(rest)?);
    let end = if text.contains('-') { second } else { start.checked_add(second)? };
    (start < end).then_some(Setting::Exclude(start, end))
}

impl fmt::Display for Setting<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(PREFIX)?;
        match *self {
            Self::Only(globs) => write!(f, "only={globs}"),
            Self::Skip(globs) => write!(f, "skip={globs}"),
            Self::Force(globs) => write!(f, "force={globs}"),
            Self::Full(on) => write!(f, "full={}", u8::from(on)),
            Self::Quick(on) => write!(f, "quick={}", u8::from(on)),
            Self::ExpectMemory(bytes) => write!(f, "expect_memory={bytes}"),
            Self::ExpectCores(cores) => write!(f, "expect_cores={cores}"),
            Self::Repeat(passes) => write!(f, "repeat={passes}"),
            Self::Duration(seconds) => write!(f, "duration={seconds}s"),
            Self::Exclude(start, end) => write!(f, "exclude={start:#x}-{end:#x}"),
            Self::Termination(ohms) => write!(f, "termination={ohms}"),
            Self::Drive(ohms) => write!(f, "drive={ohms}"),
            Self::ResetDelay(microseconds) => write!(f, "reset_delay={microseconds}"),
            Self::Shmoo(on) => write!(f, "shmoo={}", u8::from(on)),
            Self::Stretch(factor) => write!(f, "stretch={factor}"),
            Self::Limits(on) => write!(f, "limits={}", u8::from(on)),
            Self::Console(uart) => write!(f, "console={uart}"),
            Self::Privileged(on) => write!(f, "privileged={}", u8::from(on)),
            Self::Events(on) => write!(f, "events={}", u8::from(on)),
            Self::Sample(period) => write!(f, "sample={period}"),
            Self::StopAfter(count) => write!(f, "stop_after={count}"),
            Self::Shell(on) => write!(f, "shell={}", u8::from(on)),
            Self::List(on) => write!(f, "list={}", u8::from(on)),
            Self::Semihosting(on) => write!(f, "semihosting={}", u8::from(on)),
            Self::Watchdog(Arming::IfPresent) => f.write_str("watchdog=try"),
            Self::Watchdog(on) => write!(f, "watchdog={}", u8::from(on == Arming::Required)),
            Self::Resume(checkpoint) => write!(f, "resume={checkpoint}"),
            Self::NpuMhz(mhz) => write!(f, "npu_mhz={mhz}"),
        }
    }
}

/// Options built into the image, for loaders that pass none. Those in `bootargs` come after them.
pub mod built_in {
    /// Where the slot is in a flat image: right after the Image header.
    pub const OFFSET: usize = 0x40;
    /// Where an image that is an EFI application has a second slot, for the same options.
    pub const COPY_OFFSET: usize = 0x1000;
    /// What the slot starts with. The last byte is its version.
    pub const MAGIC: [u8; 8] = *b"FLOPTS\0\x01";
    /// The room after that, for words as in `bootargs`, padded with NULs.
    pub const BYTES: usize = 1016;
}
