//! Converts between a job's cycles and virtual time, which is in nanoseconds.

const NS_PER_SECOND: u128 = 1_000_000_000;

#[derive(Clone, Copy, Default)]
pub(super) struct JobClock {
    /// The NPU's frequency at START, which the job keeps to its end.
    pub hz: u64,
    /// When the job started, or last went on after a halt.
    pub resumed_at: u64,
    /// Its cycle then.
    pub resumed_cycle: u64,
}

impl JobClock {
    pub(crate) fn cycle_at(self, time: u64) -> Option<u64> {
        let cycles = u128::from(time - self.resumed_at) * u128::from(self.hz) / NS_PER_SECOND;
        Some(self.resumed_cycle + u64::try_from(cycles).ok()?)
    }

    /// `None` if it does not fit 64 bits, as for an engine that hangs.
    pub(crate) fn time_of(self, cycle: u64) -> Option<u64> {
        let nanos = (u128::from(cycle - self.resumed_cycle) * NS_PER_SECOND)
            .div_ceil(self.hz.max(1).into());
        self.resumed_at.checked_add(nanos.try_into().ok()?)
    }
}
