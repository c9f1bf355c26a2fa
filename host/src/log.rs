//! The one reader of serial logs, live or saved. Its memory does not grow with the log's length.

mod boot;
mod coverage;
mod host_note;
mod join;
mod layer;
mod lines;
mod other_errors;
mod result;
mod runs;
mod saved;
#[cfg(test)]
mod tests;

use std::time::Instant;

use anyhow::{Result, bail};
pub(crate) use boot::{Boot, Firmware};
pub(crate) use coverage::Coverage;
use firstlight_protocol::checkpoint::{Checkpoint, MAX_RESETS};
use firstlight_protocol::log::{Line, Malformed, Verdict};
use firstlight_protocol::{STAGES, stage_of};
pub(crate) use host_note::HostNote;
pub use layer::Layer;
pub(crate) use lines::NumberedLine;
use lines::{Splitter, find_line};
pub(crate) use other_errors::OtherErrors;
pub use result::Cause;
pub use result::{Outcome, Test};
pub(crate) use runs::Runs;
pub(crate) use saved::SavedLog;

/// A line of the input, without colours and noise.
pub enum InputLine<'a> {
    /// A line of the firmware's log: its text without any prefix, and what that parses to.
    Log(&'a str, Line<'a>),
    /// Anything else, such as a loader's output.
    Other(&'a str),
}

/// Gives a boot's verdict under the user's criteria, such as `--require`.
type Ranking = Box<dyn Fn(&Boot) -> Verdict>;

/// How badly a boot went. Of two boots with one verdict, one that logged an error says more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Severity {
    verdict: Verdict,
    has_errors: bool,
}

/// A board that has left this many runs in a row unfinished is in a reset loop.
const MAX_CUT_OFF: usize = 3;

/// Follows a log that may hold several boots. A *run* is one boot, with any that carry it on after a hang.
#[derive(Default)]
pub(crate) struct Reader {
    splitter: Splitter,
    current: Option<Boot>,
    /// A boot that was cut off, and that the next may carry on.
    resumable: Option<Boot>,
    /// The first of the worst boots so far.
    worst: Option<(Severity, Boot)>,
    other_errors: OtherErrors,
    boots: usize,
    runs: Runs,
    /// How many of the latest runs were cut off.
    cut_off: usize,
    /// Whether lines are ignored until a boot begins.
    awaits_boot: bool,
    /// The first thing that the session was asked for and did not do.
    not_done: Option<String>,
    /// Whether the lines arrive as a board sends them, so that tests can be timed.
    is_live: bool,
    /// When the running test began.
    test_start: Option<Instant>,
    /// Without one, a boot's own verdict says whether it is worse than another.
    ranking: Option<Ranking>,
    /// The build that each boot has to be of.
    build: Option<String>,
}

impl Reader {
    /// A reader that finds the worst boot by `verdict`. One of another `build` cannot pass.
    pub(crate) fn new(verdict: impl Fn(&Boot) -> Verdict + 'static, build: Option<String>) -> Self {
        Self { ranking: Some(Box::new(verdict)), build, ..Self::default() }
    }

    /// Has it time each test by this computer's clock.
    pub(crate) fn timing_tests(self) -> Self {
        Self { is_live: true, ..self }
    }

    /// Takes more of the log, and shows each line that it completes to `watch`.
    pub(crate) fn feed(
        &mut self,
        bytes: &[u8],
        mut watch: impl FnMut(InputLine<'_>) -> Result<()>,
    ) -> Result<()> {
        for NumberedLine { number, text } in self.splitter.split(bytes) {
            watch(self.take(number, &text)?)?;
        }
        Ok(())
    }

    /// Takes one line, with its number in the file.
    pub(crate) fn take<'a>(&mut self, number: u64, text: &'a str) -> Result<InputLine<'a>> {
        let running = self.current.as_mut().filter(|boot| !boot.is_over());
        match (find_line(text), running) {
            (Some((_, Err(newer @ Malformed::NewerFormat(_)))), _) => {
                bail!("line {number}: {newer}")
            }
            (Some((text, Ok(Line::Version))), _) => {
                self.begin("the board was reset");
                return Ok(InputLine::Log(text, Line::Version));
            }
            (Some((_, Ok(Line::Comment(text)))), _) if let Some(note) = HostNote::parse(text) => {
                self.note(note)
            }
            (Some((text, Ok(line))), Some(boot)) => {
                boot.take(number, line);
                match (line, boot.tests.last_mut()) {
                    (Line::Start(_), _) => self.test_start = self.is_live.then(Instant::now),
                    (Line::Result { .. }, Some(test)) => {
                        test.duration = self.test_start.take().map(|start| start.elapsed())
                    }
                    _ => {}
                }
                return Ok(InputLine::Log(text, line));
            }
            (Some((text, Err(Malformed::Damaged))), Some(boot)) => {
                boot.damaged(number, &format!("cannot read '{text:.80}'"));
                text.strip_prefix("# error ").inspect(|error| boot.salvage(error));
            }
            (Some((_, Ok(line))), None)
                if matches!(line, Line::Header(_))
                    || is_unmistakable(&line) && !self.awaits_boot =>
            {
                let boot = self.begin("");
                boot.damaged(number, "this boot's first lines are missing");
                boot.take(number, line);
            }
            _ => {}
        }
        Ok(InputLine::Other(text))
    }

    fn begin(&mut self, cause: &str) -> &mut Boot {
        self.end_boot(cause);
        (self.boots, self.awaits_boot) = (self.boots + 1, false);
        self.current.insert(Boot::new(self.boots))
    }

    fn end_boot(&mut self, cause: &str) {
        let Some(mut boot) = self.current.take() else { return };
        boot.cut_off(cause);
        if let Some((test, start)) = boot.running.as_mut().zip(self.test_start.take()) {
            test.duration = Some(start.elapsed());
        }
        if let (Some(expected), Some(Firmware { build, .. })) = (&self.build, &boot.firmware)
            && build != expected
        {
            boot.wrong_build =
                Some(format!("the board ran build {build:.40}, and the image is {expected}"));
        }
        match self.resumable.take() {
            Some(earlier) if boot.carries_on(&earlier) => boot.join(earlier),
            Some(earlier) => self.add_run(earlier),
            None => {}
        }
        match boot.checkpoint.is_some() && !boot.is_over() {
            true => self.resumable = Some(boot),
            false => self.add_run(boot),
        }
    }

    fn add_run(&mut self, boot: Boot) {
        let rank = Severity {
            verdict: self.ranking.as_ref().map_or(boot.verdict(), |ranking| ranking(&boot)),
            has_errors: boot.failures().next().is_some(),
        };
        self.runs.add(&boot, rank.verdict);
        self.cut_off = if boot.is_over() { 0 } else { self.cut_off + 1 };
        let other = match self.worst.as_ref().is_none_or(|(worst, _)| rank > *worst) {
            true => self.worst.replace((rank, boot)).map(|(_, boot)| boot),
            false => Some(boot),
        };
        other.inspect(|boot| self.other_errors.add(boot));
    }

    /// Ends the latest boot, before the board is restarted. `cause` says why, should that be early.
    pub(crate) fn close_boot(&mut self, cause: &str) {
        // A board may hang in the middle of an error line. Half of any other line tells nothing.
        if let Some(NumberedLine { number, text }) = self.splitter.end_line()
            && let Some((_, Ok(line @ Line::Error(_, error)))) = find_line(&text)
            && !error.is_empty()
            && let Some(boot) = self.current.as_mut().filter(|boot| !boot.is_over())
        {
            boot.take(number, line);
        }
        self.end_boot(cause);
        self.cut_off = 0;
    }

    /// Ignores what a board still prints before its power goes off.
    pub(crate) fn await_boot(&mut self) {
        self.awaits_boot = true;
    }

    fn add_dead_boot(&mut self, problem: &str) {
        let mut boot = self.resumable.take().unwrap_or_default();
        let before = boot.problem.map_or(String::new(), |earlier| earlier + "; then ");
        boot.problem = Some(before + problem);
        self.add_run(boot);
    }

    /// What the next boot needs to carry on the run that has just been cut off, if it may.
    pub(crate) fn checkpoint(&self) -> Option<&Checkpoint> {
        self.resumable.as_ref()?.checkpoint.as_ref().filter(|it| it.resets < MAX_RESETS)
    }

    /// Takes a pass away from the latest boot, for something that went wrong after its last line.
    pub(crate) fn revoke_pass(&mut self, why: String) {
        let has_passed = |boot: &&mut Boot| boot.is_over() && boot.verdict() == Verdict::Pass;
        if let Some(boot) = self.current.as_mut().filter(has_passed) {
            boot.problem = Some(why);
        }
    }

    /// How many boots have begun.
    pub(crate) fn boots(&self) -> usize {
        self.boots
    }

    /// How many runs there were before the latest boot, or with it once it is closed.
    pub(crate) fn runs(&self) -> usize {
        self.runs.count + usize::from(self.resumable.is_some())
    }

    /// What to note if there were fewer runs than were `wanted`.
    pub(crate) fn shortfall(&self, wanted: usize) -> Option<String> {
        let runs = self.runs();
        (wanted > 1 && runs < wanted)
            .then(|| format!("only {runs} of the {wanted} boots took place"))
    }

    /// The latest boot, unless it is closed.
    pub(crate) fn current(&self) -> Option<&Boot> {
        self.current.as_ref()
    }

    /// Whether the latest boot has logged its last line.
    pub(crate) fn is_over(&self) -> bool {
        self.current.as_ref().is_some_and(Boot::is_over)
    }

    pub(crate) fn keeps_resetting(&self) -> bool {
        self.cut_off >= MAX_CUT_OFF && !self.is_over()
    }

    /// The run that decides the verdict. `cause` says why the log ends here, should that be early.
    pub(crate) fn finish(mut self, cause: &str) -> Boot {
        self.close_boot(cause);
        if let Some(boot) = self.resumable.take() {
            self.add_run(boot);
        }
        let mut boot = self.worst.map_or_else(|| Boot::missing(cause), |(_, boot)| boot);
        boot.incomplete.extend(self.not_done);
        self.other_errors.kept.sort_by_key(|error| error.boot);
        (boot.other_errors, boot.runs) = (self.other_errors, self.runs);
        boot
    }
}

/// Whether a line can only have come from a run of ours, and not from a loader or a shell.
fn is_unmistakable(line: &Line<'_>) -> bool {
    match line {
        // Other programs print TAP too. The comments are ours, also in a stage of a port's own.
        Line::Result { test, .. } => test.contains('.') && STAGES.contains(&stage_of(test)),
        Line::Start(test) | Line::Error(test, _) => test.contains('.'),
        Line::End(..) | Line::Refusal(_) | Line::BailOut(_) => true,
        _ => false,
    }
}
