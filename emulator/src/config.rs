//! The SoC's option string: words of the form `seed=N`, `jitter=N` and `fault=SPEC`.

use std::fmt;
use std::str::FromStr;

use crate::faults::{BadFault, Fault};

/// Everything that makes one chip differ from another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config {
    /// Decides ramp and lock times, voltages, and where the DDR windows are.
    pub seed: u64,
    /// The most cycles that are added, by the seed, to the latency of each of the NPU's transfers.
    pub jitter: u32,
    /// What is broken.
    pub faults: Vec<Fault>,
}

/// An option string that cannot be followed.
#[derive(Debug, thiserror::Error)]
pub enum BadConfig {
    /// A word is not an option.
    #[error("'{0}' is not seed=NUMBER, jitter=CYCLES or fault=SPEC")]
    Word(String),
    /// A fault is not in the catalogue.
    #[error(transparent)]
    Fault(#[from] BadFault),
}

impl Config {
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
                Some(("jitter", cycles)) => config.jitter = cycles.parse().map_err(|_| bad())?,
                Some(("fault", spec)) => config.faults.push(spec.parse()?),
                _ => return Err(bad()),
            }
        }
        Ok(config)
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "seed={} jitter={}", self.seed, self.jitter)?;
        self.faults.iter().try_for_each(|fault| write!(f, " fault={fault}"))
    }
}
