//! Measures a piece of a test several times, and logs what the runs came to.

use alloc::format;

use super::Context;
use crate::pmu::{self, Event, Pmu, Summary, Uncounted};

impl Context<'_> {
    /// Like [`timed`](Self::timed), for work that can be repeated. On silicon it logs the least,
    /// median and spread of five runs, `cpi`, and the [costs](Event::COSTS) that the core can count,
    /// which may take more runs. Under an emulator one run says it all.
    pub fn benchmark(&self, mut work: impl FnMut()) {
        let plain = match Pmu::detect() {
            Ok(pmu) => pmu,
            Err(_) => return self.timed(work),
        };
        let emulated = pmu::is_emulated();
        let costs = Event::COSTS.into_iter().filter(|event| !emulated && event.offered().is_ok());
        let mut costs = costs.peekable();
        for turn in 0.. {
            let mut pmu = plain.clone();
            while costs.next_if(|&event| pmu.watch(event).is_ok()).is_some() {}
            let runs = pmu.repeat(1, &mut work);
            if turn == 0 {
                self.summary("instructions", runs.instructions, runs.runs > 1);
                self.summary("cycles", runs.cycles, runs.runs > 1);
                self.metric("runs", runs.runs, "");
                if let Some(cpi) = runs.cpi() {
                    self.metric("cpi", cpi, "");
                    emulated.then(|| self.info(pmu::MEANINGLESS_CPI));
                }
            }
            runs.events.iter().for_each(|&(event, found)| self.summary(event.name, found, false));
            if costs.peek().is_none() || runs.events.is_empty() {
                break;
            }
        }
    }

    fn summary(&self, name: &str, found: Result<Summary, Uncounted>, in_full: bool) {
        let summary = match found {
            Ok(summary) => summary,
            Err(why) => return self.info(format_args!("{name} unavailable: {why}")),
        };
        self.metric(name, summary.minimum, "");
        if in_full {
            self.metric(&format!("{name}_median"), summary.median, "");
            summary.spread().inspect(|&it| self.metric(&format!("{name}_spread"), it, "%"));
        }
    }
}
