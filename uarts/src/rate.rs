//! The baud rate, for a UART that no loader has set up.

use core::fmt;
use core::ops::RangeInclusive;

use firstlight_platform::Board;

const DEFAULT_BAUD: u32 = 115_200;
/// A receiver samples the middle of ten bits, so the two ends together may be 5 % apart.
const TOLERANCE_PERCENT: u64 = 3;

/// A baud rate, and the clock that a UART has to make it from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    clock_hz: u32,
    baud: u32,
}

/// Why a UART's rate stays as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum NoRate {
    #[error("its node has neither a clock-frequency nor a fixed-clock")]
    Clock,
    #[error("the console option names it, and gives no clock")]
    Option,
    #[error("its driver cannot set a baud rate")]
    Driver,
    #[error("the line has to be 8N1 at some baud rate, such as stdout-path = \"serial0:115200n8\"")]
    Settings,
    #[error("it cannot make {0} to within {TOLERANCE_PERCENT} %")]
    Unreachable(Rate),
}

impl Rate {
    /// What the device tree says of its console. The baud rate is that of `stdout-path`, or else the
    /// node's `current-speed`, or else 115,200.
    pub fn from_tree(board: &Board<'_>) -> Result<Self, NoRate> {
        let node = board.stdout().map_err(|_| NoRate::Clock)?;
        let clock_hz = board.clock_hz(&node).and_then(|hz| hz.try_into().ok());
        let baud = match board.stdout_path().map(|it| it.line) {
            None | Some("") => Some(node.cells("current-speed").next().unwrap_or(DEFAULT_BAUD)),
            Some(line) => {
                line.strip_suffix("n8").or(line.strip_suffix('n')).unwrap_or(line).parse().ok()
            }
        };
        Self::new(clock_hz.ok_or(NoRate::Clock)?, baud.ok_or(NoRate::Settings)?)
    }

    /// This baud rate from this clock. Neither may be 0.
    pub fn new(clock_hz: u32, baud: u32) -> Result<Self, NoRate> {
        match (clock_hz, baud) {
            (0, _) => Err(NoRate::Clock),
            (_, 0) => Err(NoRate::Settings),
            _ => Ok(Self { clock_hz, baud }),
        }
    }

    /// The best divisor for a UART that takes `samples` cycles of the divided clock for a bit. It has
    /// to be `allowed`, and give a rate within 3 %.
    pub fn divisor(self, samples: u32, allowed: RangeInclusive<u32>) -> Result<u32, NoRate> {
        self.fractional_divisor(samples, 1, allowed)
    }

    /// The same, for a divisor that counts in fractions: `parts` of them make 1.
    pub fn fractional_divisor(
        self,
        samples: u32,
        parts: u32,
        allowed: RangeInclusive<u32>,
    ) -> Result<u32, NoRate> {
        let [clock, step] = [(self.clock_hz, parts), (self.baud, samples)]
            .map(|(hz, times)| u64::from(hz) * u64::from(times));
        let nearest = clock.saturating_add(step / 2).checked_div(step);
        let is_close = |&divisor: &u64| {
            let miss = u128::from(clock.abs_diff(divisor * step));
            100 * miss <= u128::from(TOLERANCE_PERCENT) * u128::from(clock)
        };
        let divisor = nearest.filter(is_close).and_then(|divisor| divisor.try_into().ok());
        divisor.filter(|divisor| allowed.contains(divisor)).ok_or(NoRate::Unreachable(self))
    }

    /// How far from the clock's rate the baud rate is, if a bit takes this many cycles.
    pub(crate) fn miss(self, cycles: u32) -> u64 {
        (u64::from(self.baud) * u64::from(cycles)).abs_diff(self.clock_hz.into())
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} baud from a clock of {} Hz", self.baud, self.clock_hz)
    }
}
