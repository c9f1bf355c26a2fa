//! The SoC's option string: words of the form `seed=N`, `boot=N`, `jitter=N`, `coherent`,
//! `npu=GEOMETRY`, `fault=SPEC`, `extension=PATH`, `trace=PATH` and `observations=PATH`.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use firstlight_hsi::geometry::{BadText, Geometry};

use crate::faults::{BadFault, Fault, Injected};

/// Everything that makes one chip differ from another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config {
    /// Decides ramp and lock times, voltages, and where the DDR windows are.
    pub seed: u64,
    /// How often this chip has been switched on before. An intermittent fault strikes at other
    /// moments each time.
    pub boot: u32,
    /// The most cycles that are added, by the seed, to the latency of each of the NPU's transfers.
    pub jitter: u32,
    /// Whether the NPU's DMA sees the CPU's caches, so that it needs no maintenance.
    pub coherent: bool,
    /// The size of the NPU's array and of its memories.
    pub npu: Geometry,
    /// What is broken.
    pub faults: Vec<Fault>,
    /// The libraries of the NPU's [extensions](crate::extensions), in order.
    pub extensions: Vec<PathBuf>,
    /// Where to write a [trace](crate::trace). In the string, `%XX` stands for any byte of a path.
    pub trace: Option<PathBuf>,
    /// Where to record the [`Observations`](crate::Observations).
    pub observations: Option<PathBuf>,
}

/// An option string that cannot be followed.
#[derive(Debug, thiserror::Error)]
pub enum BadConfig {
    /// A word is not an option.
    #[error(
        "'{0}' is not seed=NUMBER, boot=NUMBER, jitter=CYCLES, coherent, npu=GEOMETRY, fault=SPEC, extension=PATH, trace=PATH or observations=PATH"
    )]
    Word(String),
    /// A fault is not in the catalogue.
    #[error(transparent)]
    Fault(#[from] BadFault),
    /// No NPU has that geometry.
    #[error("npu: {0}")]
    Geometry(#[from] BadText),
}

impl Config {
    pub(crate) fn injected(&self) -> Injected {
        let part = if self.boot == 0 { "chance".into() } else { format!("chance {}", self.boot) };
        Injected::new(&self.faults, self.random(&part))
    }

    /// Random numbers for one `part`, which do not move when another part draws more of its own.
    pub(crate) fn random(&self, part: &str) -> fastrand::Rng {
        let mix = |seed: u64, byte: u8| fastrand::Rng::with_seed(seed ^ u64::from(byte)).u64(..);
        fastrand::Rng::with_seed(part.bytes().fold(self.seed, mix))
    }
}

impl FromStr for Config {
    type Err = BadConfig;

    fn from_str(text: &str) -> Result<Self, BadConfig> {
        let mut config = Self::default();
        for word in text.split_whitespace() {
            let bad = || BadConfig::Word(word.into());
            match word.split_once('=') {
                Some(("seed", seed)) => config.seed = seed.parse().map_err(|_| bad())?,
                Some(("boot", boot)) => config.boot = boot.parse().map_err(|_| bad())?,
                Some(("jitter", cycles)) => config.jitter = cycles.parse().map_err(|_| bad())?,
                Some(("npu", geometry)) => config.npu = geometry.parse()?,
                Some(("fault", spec)) => config.faults.push(spec.parse()?),
                Some(("extension", path)) => {
                    config.extensions.push(unescape(path).ok_or_else(bad)?)
                }
                Some(("trace", path)) => config.trace = Some(unescape(path).ok_or_else(bad)?),
                Some(("observations", path)) => {
                    config.observations = Some(unescape(path).ok_or_else(bad)?)
                }
                None if word == "coherent" => config.coherent = true,
                _ => return Err(bad()),
            }
        }
        Ok(config)
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "seed={} jitter={}", self.seed, self.jitter)?;
        f.write_str(if self.coherent { " coherent" } else { "" })?;
        if self.boot != 0 {
            write!(f, " boot={}", self.boot)?;
        }
        if self.npu != Geometry::DEFAULT {
            write!(f, " npu={}", self.npu)?;
        }
        self.trace.iter().try_for_each(|path| write!(f, " trace={}", escape(path)))?;
        self.observations
            .iter()
            .try_for_each(|path| write!(f, " observations={}", escape(path)))?;
        self.extensions.iter().try_for_each(|path| write!(f, " extension={}", escape(path)))?;
        self.faults.iter().try_for_each(|fault| write!(f, " fault={fault}"))
    }
}

fn escape(path: &Path) -> String {
    let escaped = |&byte: &u8| match byte.is_ascii_graphic() && byte != b'%' {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    path.as_os_str().as_bytes().iter().map(escaped).collect()
}

fn unescape(text: &str) -> Option<PathBuf> {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next()?);
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    Some(OsString::from_vec(bytes).into())
}
