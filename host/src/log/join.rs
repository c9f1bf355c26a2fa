//! Joins a boot that carries a run on after a hang with the boot before it.
//!
//! The later boot has a result for every test, but only the earlier one has the figures and the errors
//! of those that do not run again.

use std::collections::HashMap;

use firstlight_protocol::cause::harness::Hang;
use firstlight_protocol::cause::{Logged, comment, sentence};

use super::{Boot, Outcome, Test};

impl Boot {
    /// Whether this boot took up the record that `earlier` left.
    pub(super) fn carries_on(&self, earlier: &Self) -> bool {
        let records = self.checkpoint.as_ref().zip(earlier.checkpoint.as_ref());
        records.is_some_and(|(own, earlier)| own.run == earlier.run && own.resets > earlier.resets)
    }

    pub(super) fn join(&mut self, earlier: Self) {
        if let Some(damage) = earlier.damage {
            self.incomplete.push(damage.clone());
            self.damage = Some(damage);
        }
        self.wrong_build = self.wrong_build.take().or(earlier.wrong_build);
        // If this boot was cut off while it repeated a result, the earlier one has all of it.
        self.running.take_if(|test| test.is_from_earlier_boot);
        let mut before = Vec::from_iter(earlier.tests.into_iter().chain(earlier.running).map(Some));
        let names = before.iter().flatten().map(|test| test.name.clone());
        let places: HashMap<_, _> = names.zip(0_usize..).collect();
        for test in self.tests.iter_mut().chain(&mut self.running) {
            let Some(old) = places.get(&test.name).and_then(|&at| before[at].take()) else {
                continue;
            };
            if test.is_from_earlier_boot && old.status == test.status {
                *test = old;
            } else if old.has_failed() || old.status == Outcome::Running {
                test.follow(old);
            }
        }
        // This boot was cut off before it came to these.
        for mut test in before.into_iter().flatten() {
            if test.status == Outcome::Running {
                test.fail(&sentence(&Hang {}).to_string());
                let line = comment(&test.name, &Hang {}).to_string();
                Logged::parse(&line).inspect(|&cause| test.add_cause(cause, line.len()));
            }
            self.tests.push(test);
        }
    }
}

impl Test {
    /// Puts what the test logged in an earlier boot ahead of what it has logged in this one.
    fn follow(&mut self, mut earlier: Self) {
        if earlier.has_failed() && self.status != Outcome::Running {
            self.status = Outcome::Fail;
        }
        let errors = earlier.errors.len();
        self.causes.iter_mut().flat_map(|cause| &mut cause.error).for_each(|at| *at += errors);
        self.errors.splice(..0, earlier.errors);
        self.causes.splice(..0, earlier.causes);
        self.events.splice(..0, earlier.events);
        self.layers.splice(..0, earlier.layers);
        self.message = [earlier.message.as_str(), &self.message].join("\n").trim().into();
        earlier.metrics.append(&mut self.metrics);
        earlier.units.append(&mut self.units);
        (self.metrics, self.units) = (earlier.metrics, earlier.units);
        self.duration = self.duration.or(earlier.duration);
    }
}
