//! Several measurements of the same work.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_protocol::Number;

use super::{Count, Event, Pmu, Summary, Uncounted, is_emulated};

/// On silicon no two runs are alike, and the first finds the caches cold.
const FEWEST_ON_SILICON: usize = 5;

/// What the runs came to. A count that one run lacks is missing from all.
#[derive(Clone, Debug)]
pub struct Runs {
    /// How many there were.
    pub runs: usize,
    /// Their instructions.
    pub instructions: Result<Summary, Uncounted>,
    /// Their cycles.
    pub cycles: Result<Summary, Uncounted>,
    /// The events that were watched.
    pub events: Vec<(Event, Result<Summary, Uncounted>)>,
}

impl Runs {
    /// The median of cycles over that of instructions. It means nothing if [`is_emulated`].
    pub fn cpi(&self) -> Option<Number> {
        Number::ratio(self.cycles.ok()?.median, self.instructions.ok()?.median, 3)
    }
}

impl Pmu {
    /// Measures `work` this many times: at least 5 on silicon, and once under an emulator.
    pub fn repeat(&self, runs: usize, mut work: impl FnMut()) -> Runs {
        let runs = runs.max(if is_emulated() { 1 } else { FEWEST_ON_SILICON });
        let mut series = vec![Vec::new(); 2 + self.events.len()];
        for _ in 0..runs {
            let ((), counts) = self.measure(&mut work);
            let all = [counts.instructions(), counts.cycles].into_iter().chain(counts.events);
            series.iter_mut().zip(all).for_each(|(series, count)| series.push(count));
        }
        let events = self.events.iter().copied().zip(series[2..].iter().map(|it| summary(it)));
        let (instructions, cycles) = (summary(&series[0]), summary(&series[1]));
        Runs { runs, instructions, cycles, events: events.collect() }
    }
}

fn summary(series: &[Count]) -> Result<Summary, Uncounted> {
    let counts = series.iter().copied().collect::<Result<Vec<_>, _>>()?;
    Ok(Summary::of(&counts).expect("there is at least one run"))
}
