//! Tells a long job from a stuck one, by whether its instructions keep finishing.

use core::cell::Cell;

use firstlight_hsi::registers::npu::{Npu as Registers, Status};
use tock_registers::interfaces::Readable;

use crate::time::{Duration, Instant, poll_until, stretched, ticks};

/// How often a job that is waited for is looked at. An emulator can take seconds for this much work.
const PERIOD: Duration = Duration::from_millis(2);
/// No built-in instruction takes longer. The slowest is a `matmul` of 2^26 cycles.
const LONGEST_INSTRUCTION: Duration = Duration::from_millis(70);

/// How far a job has been seen to get.
pub(super) struct Progress {
    /// Its number of instructions.
    length: u32,
    /// The sum of the engines' places in the program. It only grows, so a register that flickers
    /// cannot keep a stuck job alive.
    furthest: Cell<u32>,
    /// When that was seen to have grown.
    latest: Cell<Instant>,
    next_watch: Cell<Instant>,
}

impl Progress {
    /// For a job of this many instructions, which has just started.
    pub(crate) fn new(length: u32) -> Self {
        let now = Instant::now();
        Self {
            length,
            furthest: Cell::new(0),
            latest: Cell::new(now),
            next_watch: Cell::new(later(now, PERIOD)),
        }
    }

    /// Counts as progress: the job has been waiting for the CPU, and now goes on.
    pub(crate) fn restart(&self) {
        self.latest.set(Instant::now());
    }

    /// If the job has got further since the last look, returns its first unfinished instruction.
    pub(crate) fn look(&self, registers: &Registers) -> Option<u32> {
        let places = registers.ENGINE.each_ref().map(|engine| engine.INDEX.get().min(self.length));
        let sum = places.iter().sum();
        if sum <= self.furthest.get() {
            return None;
        }
        self.furthest.set(sum);
        self.restart();
        places.into_iter().min()
    }

    /// Looks if it is time to, and reports any progress.
    pub(crate) fn watch(&self, registers: &Registers, report: &mut dyn FnMut(u32)) {
        if Instant::now() >= self.next_watch() {
            self.look(registers).into_iter().for_each(report);
            self.next_watch.set(Instant::after(PERIOD));
        }
    }

    pub(crate) fn next_watch(&self) -> Instant {
        self.next_watch.get()
    }

    /// The time that is this long after the latest progress.
    pub(crate) fn after_latest(&self, time: Duration) -> Instant {
        later(self.latest.get(), time)
    }

    /// Waits until the job gets further, or has stood still for longer than any instruction takes.
    pub(crate) fn continues(&self, registers: &Registers) -> bool {
        poll_until(self.after_latest(stretched(LONGEST_INSTRUCTION)), || {
            self.look(registers).is_some() || registers.STATUS.is_set(Status::DONE)
        })
    }
}

fn later(instant: Instant, time: Duration) -> Instant {
    Instant(instant.0.saturating_add(ticks(time)))
}
