//! The PMU's tests that a first-silicon build has no room for.

mod cycles;
mod el0;
mod events;
mod interrupts;
mod levels;
mod reset;
mod together;

use super::{count_loop, counters, counting_pmu, instructions, known_loop, pmu};
use crate::pmu::SAMPLES;

/// The least of several samples of a count.
fn least<E>(mut sample: impl FnMut() -> Result<u64, E>) -> Result<u64, E> {
    (0..SAMPLES).try_fold(u64::MAX, |least, _| Ok(least.min(sample()?)))
}
