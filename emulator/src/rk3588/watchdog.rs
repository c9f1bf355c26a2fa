//! The DesignWare watchdog, which counts the 24 MHz crystal.

use super::{Loader, Result, unknown_access};

const RESTART: u32 = 0x76;

pub(super) struct Watchdog {
    /// It runs for 2 to the power of 16 and this, in cycles.
    period: u32,
    is_on: bool,
    ends_at: u64,
    pub has_bitten: bool,
}

impl Watchdog {
    pub(super) fn new(loader: Loader, now: u64) -> Self {
        let is_on = loader == Loader::AllOn;
        let mut watchdog = Self { period: 12, is_on, ends_at: 0, has_bitten: false };
        watchdog.restart(now);
        watchdog
    }

    fn restart(&mut self, now: u64) {
        self.ends_at = now + (1 << (16 + self.period)) * 1000 / 24;
    }

    pub(super) fn expiry(&self) -> Option<u64> {
        Some(self.ends_at).filter(|_| self.is_on && !self.has_bitten)
    }

    pub(super) fn advance(&mut self, now: u64) {
        self.has_bitten |= self.is_on && now >= self.ends_at;
    }

    pub(super) fn access(&mut self, offset: u64, value: Option<u32>, now: u64) -> Result<u32> {
        match (offset, value) {
            (0x0, None) => return Ok(self.is_on.into()),
            (0x0, Some(1)) => self.is_on = true,
            (0x4, Some(value @ ..0x100)) => self.period = value & 0xf,
            (0xc, Some(RESTART)) => self.restart(now),
            _ => return unknown_access(),
        }
        Ok(0)
    }
}
