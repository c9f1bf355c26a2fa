//! Carries a run on after a hang. Before each test, the record of the run's progress is saved with
//! that test marked as hung. If the board is reset, the next boot finds it so.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use firstlight_boot::{cache, layout};
use firstlight_protocol::checkpoint::{
    AFRESH, COMMENT, Checkpoint, Covered, EARLIER, MAX_RESETS, Mark,
};
use firstlight_protocol::log::{Line, Status};
use firstlight_protocol::options::{Arming, Options};
use firstlight_protocol::plan::Plan;

use super::context::log_cause;
use super::instances::Instances;
use super::{Devices, coverage, watchdog};
use crate::cause::harness::{FailedEarlier, Hang};
use crate::time::{Duration, stretched};
use crate::{CRC, console};

/// It is half of the silence that the host takes for a hang, and about the most that a Raspberry Pi counts.
const WATCHDOG_TIME: Duration = Duration::from_secs(15);

/// The page in which the record may outlast a reset, as text with a NUL after it.
fn page() -> *mut [u8] {
    let page = layout::retained();
    core::ptr::slice_from_raw_parts_mut(
        core::ptr::with_exposed_provenance_mut(page.start),
        page.len(),
    )
}

fn load() -> Option<Checkpoint> {
    // SAFETY: the page is mapped, and only this file uses it, on the boot core.
    let text = unsafe { &*page() }.split(|&byte| byte == 0).next()?;
    Checkpoint::parse(str::from_utf8(text).ok()?)
}

/// A record that does not fit is cut short, and then fails its checksum.
fn save(record: &str) {
    // SAFETY: as in `load`.
    let page = unsafe { &mut *page() };
    page.iter_mut().zip(record.bytes().chain([0])).for_each(|(to, byte)| *to = byte);
    // A reset loses what is in the cache.
    cache::clean_and_invalidate(layout::retained());
}

/// Tells this run from any with another build, other options or another plan.
fn identify(plan: &Plan<'_>, instances: &Instances, options: &Options<'_>) -> u32 {
    let mut digest = CRC.digest();
    digest.update(&layout::build_id());
    let words = options.to_string();
    let words = words.split(' ').filter(|word| !word.starts_with("resume="));
    let names = plan.order().iter().map(|&index| instances.entries[index].name);
    words.chain(names).for_each(|word| digest.update(word.as_bytes()));
    digest.finalize()
}

/// The progress of a run with the `watchdog` option.
pub(super) struct Progress {
    record: Checkpoint,
    /// The marks from before this boot.
    earlier: Vec<Mark>,
    /// For each place in the plan, whether the test runs in this boot.
    runs: Vec<bool>,
    lacks_watchdog: bool,
}

impl Progress {
    /// Takes up the record that the host or an earlier boot left, or begins one. Then starts the watchdog.
    pub(super) fn begin(
        plan: &Plan<'_>,
        instances: &Instances,
        devices: &Devices,
        options: &Options<'_>,
    ) -> Result<&'static mut Self, &'static str> {
        let run = identify(plan, instances, options);
        let is_ours = |it: &Checkpoint| it.run == run && it.marks.len() <= plan.order().len();
        let found = match options.resume {
            None => load().filter(is_ours),
            Some(AFRESH) => None,
            Some(text) => Some(Checkpoint::parse(text).filter(is_ours).ok_or(
                "the checkpoint to resume from is of another image, other options or another board",
            )?),
        };
        let record = match found {
            Some(found) => Checkpoint { resets: found.resets.saturating_add(1), ..found },
            None => Checkpoint { run, ..Checkpoint::default() },
        };
        let is_lacking = |index: usize| {
            instances.tests[index].test.parts.iter().any(|&part| devices.lacks(part).is_some())
        };
        let (earlier, runs) = (record.marks.clone(), plan.after_reset(&record.marks, &is_lacking));
        let progress = Box::leak(Box::new(Self { record, earlier, runs, lacks_watchdog: false }));
        progress.save(true);
        if progress.record.resets >= MAX_RESETS {
            console::note(format_args!(
                "after {MAX_RESETS} resets, the watchdog is not started again"
            ));
        } else if !watchdog::arm(devices.board, stretched(WATCHDOG_TIME)) {
            console::note("the board has no watchdog that can be started");
            progress.lacks_watchdog = options.watchdog == Arming::Required;
        }
        Ok(progress)
    }

    fn save(&self, is_logged: bool) {
        let text = self.record.to_string();
        save(&text);
        if is_logged {
            console::write(Line::Comment(format_args!("{COMMENT}{text}")));
        }
    }

    /// The result of a test that has had its turn in an earlier boot, and does not run again.
    pub(super) fn replay(&self, place: usize, name: &str) -> Option<Status<String>> {
        let mark = *self.earlier.get(place).filter(|_| !self.runs[place])?;
        console::write(Line::Comment(format_args!("{EARLIER}{name}")));
        match mark {
            Mark::Pass => return Some(Status::Pass),
            Mark::Skip => return Some(Status::Skip("it was skipped before the reset".into())),
            Mark::Fail => log_cause(name, &FailedEarlier {}),
            Mark::Hung => log_cause(name, &Hang {}),
        }
        Some(Status::Fail)
    }

    /// Whether a test failed or hung in an earlier boot.
    pub(super) fn has_failed(&self, place: usize) -> bool {
        self.earlier.get(place).is_some_and(|mark| mark.is_failure())
    }

    /// Notes that a test is about to run.
    pub(super) fn start(&mut self, place: usize) {
        self.record.set(place, Mark::Hung);
        self.save(false);
    }

    /// Notes how it ended, and returns its result. A test that has failed once stays failed.
    pub(super) fn finish(
        &mut self,
        place: usize,
        name: &str,
        mut status: Status<String>,
        devices: &Devices,
    ) -> Status<String> {
        if self.has_failed(place) && status != Status::Fail {
            log_cause(name, &FailedEarlier {});
            status = Status::Fail;
        }
        self.record.set(place, Mark::of(&status));
        // The host follows the marks by the log's results, and needs only to be told the rest.
        let covered = coverage::so_far(devices).with(self.record.covered);
        let is_news = core::mem::replace(&mut self.record.covered, covered) != covered;
        self.save(is_news);
        status
    }

    /// What the run has tested, in all its boots.
    pub(super) fn covered(&self) -> Covered {
        self.record.covered
    }

    /// Logs what keeps the run from passing, if no test does. Returns whether there is nothing.
    pub(super) fn is_complete(&self) -> bool {
        let hangs = self.earlier.iter().filter(|&&mark| mark == Mark::Hung).count();
        let stray = usize::from(self.record.resets).saturating_sub(hangs);
        let problems = [
            self.lacks_watchdog.then(|| "a watchdog was asked for, and none can be started".into()),
            (stray != 0).then(|| format!("{stray} of the board's resets came outside any test")),
        ];
        let logged = problems.iter().flatten();
        logged.map(|why| console::write(Line::Incomplete(format_args!("{why}")))).count() == 0
    }

    /// The run is over, so the next boot begins another.
    pub(super) fn end(&self) {
        save("");
    }
}
