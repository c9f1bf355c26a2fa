//! Keeps the log and the test's timeout alive during a long run.

use core::cell::Cell;

use super::TIME;
use crate::prelude::*;
use crate::time::{Duration, Instant};

/// After this many of our NPU's cycles, the log gets a line, or the host would suspect a hang.
const SILENT_CYCLES: u64 = 2_000_000;
/// Any other way to multiply may be a simulator that takes as long for this many MACs as for a cycle.
const MACS_FOR_A_CYCLE: u64 = 16;
/// The same for the CPU's work, of which an emulator gets through far more in a second.
const SILENT_TIME: Duration = Duration::from_millis(500);

/// Where a run is.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub run: usize,
    pub layer: usize,
}

/// When the log has to have its next line.
pub(super) struct Progress<'a> {
    t: &'a Context<'a>,
    cycles: Cell<u64>,
    due: Cell<Instant>,
}

impl<'a> Progress<'a> {
    pub(super) fn new(t: &'a Context<'a>) -> Self {
        Self { t, cycles: Cell::new(0), due: Cell::new(Instant::after(SILENT_TIME)) }
    }

    /// Logs where the run is, and restarts the test's timeout.
    pub(super) fn report(&self, Position { run, layer }: Position) {
        self.t.allow(TIME);
        self.t.progress(format_args!("at layer {layer} of input {run}"));
        self.cycles.set(0);
        self.due.set(Instant::after(SILENT_TIME));
    }

    /// Notes work that took this many of our NPU's cycles.
    pub(super) fn add_cycles(&self, position: Position, cycles: u64) {
        self.cycles.update(|sum| sum + cycles);
        if self.cycles.get() > SILENT_CYCLES || Instant::now() >= self.due.get() {
            self.report(position);
        }
    }

    /// Notes a product on any accelerator, or on the CPU.
    pub(super) fn add_macs(&self, position: Position, macs: usize) {
        self.add_cycles(position, (macs as u64).div_ceil(MACS_FOR_A_CYCLE));
    }
}
