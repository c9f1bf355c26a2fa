//! How a job is waited for.

use crate::time::Duration;

/// How the driver learns that a job has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// It reads STATUS.
    Polled,
    /// The core sleeps until the NPU's interrupt.
    Interrupt,
}

/// How a job is waited for, and for how long.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// How its end is noticed.
    pub completion: Completion,
    /// The job's timeout. It counts from START, and starts again after the CPU half of each hybrid.
    pub limit: Duration,
    /// Whether it may use privileged extensions.
    pub privileged: bool,
    /// Whether `limit` also starts again whenever one of its instructions finishes.
    pub progress_renews_limit: bool,
}

impl Terms {
    /// Polled, for 100 ms.
    pub const POLLED: Self = Self {
        completion: Completion::Polled,
        limit: Duration::from_millis(100),
        privileged: false,
        progress_renews_limit: false,
    };
    /// Interrupt-driven, for 100 ms.
    pub const INTERRUPT: Self = Self { completion: Completion::Interrupt, ..Self::POLLED };

    /// The same, with another time limit.
    pub const fn within(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    /// The same, but the job may run for as long as its instructions keep finishing within the limit.
    pub const fn while_progressing(self) -> Self {
        Self { progress_renews_limit: true, ..self }
    }
}
