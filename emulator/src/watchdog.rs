//! The watchdog.

use firstlight_hsi::registers::watchdog::{Control, KEY, Watchdog as Registers};

use crate::faults::{Defect, Injected};

const MILLISECOND: u64 = 1_000_000;

pub(crate) struct Watchdog {
    timeout_ms: u32,
    /// When it was started or last fed, and how many nanoseconds it then had. `None` while it is stopped.
    countdown: Option<(u64, u64)>,
    counts: bool,
    takes_feeds: bool,
}

impl Watchdog {
    pub(crate) fn new(faults: &Injected) -> Self {
        Self {
            timeout_ms: 0,
            countdown: None,
            counts: !faults.has(Defect::WatchdogStopped {}),
            takes_feeds: !faults.has(Defect::WatchdogDeaf {}),
        }
    }

    /// When it resets the machine.
    pub(crate) fn expiry(&self) -> Option<u64> {
        self.countdown.filter(|_| self.counts).map(|(since, time)| since + time)
    }

    /// Writes `value` to a register if there is one, and returns what the register then reads.
    pub(crate) fn access(&mut self, offset: usize, value: Option<u32>, now: u64) -> u64 {
        let afresh = (now, u64::from(self.timeout_ms) * MILLISECOND);
        match (offset, value) {
            (Registers::CONTROL, Some(value)) => {
                let is_on = Control::ENABLE.is_set(value);
                self.countdown = is_on.then_some(self.countdown.unwrap_or(afresh));
            }
            (Registers::TIMEOUT, Some(value)) => self.timeout_ms = value,
            (Registers::FEED, Some(KEY)) if self.takes_feeds => {
                self.countdown = self.countdown.map(|_| afresh)
            }
            _ => {}
        }
        match (offset, self.countdown) {
            (Registers::CONTROL, countdown) => countdown.is_some().into(),
            (Registers::TIMEOUT, _) => self.timeout_ms.into(),
            (Registers::LEFT, Some((_, time))) => {
                let left = self.expiry().map_or(time, |expiry| expiry.saturating_sub(now));
                (left / 1000).min(u32::MAX.into())
            }
            _ => 0,
        }
    }
}
