//! How much of the board a run tested.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Share {
    pub tested: u64,
    pub present: u64,
}

/// Each part is there if the log states it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Coverage {
    /// In distinct bytes.
    pub memory: Option<Share>,
    pub cores: Option<Share>,
}

impl Coverage {
    /// Takes a `# coverage` line. One about anything else is from a later firmware.
    pub(super) fn state(&mut self, what: &str, tested: u64, present: u64) -> Result<(), String> {
        let part = match what {
            "memory" => &mut self.memory,
            "cores" => &mut self.cores,
            _ => return Ok(()),
        };
        match part.replace(Share { tested, present }) {
            None => Ok(()),
            Some(_) => Err(format!("the coverage of {what} is stated twice")),
        }
    }

    pub(crate) fn is_stated(&self) -> bool {
        *self != Self::default()
    }
}

/// A quotient to one decimal. It is rounded down, so that nearly all never reads as all.
fn tenths(numerator: u128, denominator: u64) -> String {
    match (10 * numerator).checked_div(denominator.into()).unwrap_or(0) {
        tenths if tenths.is_multiple_of(10) => (tenths / 10).to_string(),
        tenths => format!("{}.{}", tenths / 10, tenths % 10),
    }
}

fn size(bytes: u64) -> String {
    let units = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)];
    let (unit, shift) =
        units.into_iter().find(|(_, shift)| bytes >> shift != 0).unwrap_or(("bytes", 0));
    format!("{} {unit}", tenths(bytes.into(), 1 << shift))
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_stated() {
            return f.write_str("not stated");
        }
        let memory = self.memory.map_or("memory not stated".into(), |Share { tested, present }| {
            let percent = tenths(100 * u128::from(tested), present);
            format!("{} of {} of memory ({percent} %)", size(tested), size(present))
        });
        let cores = self.cores.map_or("cores not stated".into(), |Share { tested, present }| {
            format!("{tested} of {present} {}", if present == 1 { "core" } else { "cores" })
        });
        write!(f, "{memory}, {cores}")
    }
}
