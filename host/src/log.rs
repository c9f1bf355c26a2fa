//! The one reader of serial logs, live or saved. Its memory does not grow with the log's length.

mod boot;
mod coverage;
mod layer;
mod lines;
mod other_errors;
mod result;
mod saved;
#[cfg(test)]
mod tests;

use anyhow::{Result, bail};
pub(crate) use boot::{Boot, Firmware};
pub(crate) use coverage::Coverage;
use firstlight_protocol::log::{Line, Malformed, Verdict};
use firstlight_protocol::{STAGES, stage_of};
pub use layer::Layer;
pub(crate) use lines::NumberedLine;
use lines::{Splitter, find_line};
pub(crate) use other_errors::OtherErrors;
pub use result::Cause;
pub use result::{Outcome, Test};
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

/// Follows a log that may hold several boots.
#[derive(Default)]
pub(crate) struct Reader {
    splitter: Splitter,
    current: Option<Boot>,
    /// The first of the worst boots so far.
    worst: Option<(Severity, Boot)>,
    other_errors: OtherErrors,
    boots: usize,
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
            (Some((text, Ok(line))), Some(boot)) => {
                boot.take(number, line);
                return Ok(InputLine::Log(text, line));
            }
            (Some((text, Err(Malformed::Damaged))), Some(boot)) => {
                boot.damaged(number, &format!("cannot read '{text:.80}'"));
                text.strip_prefix("# error ").inspect(|error| boot.salvage(error));
            }
            (Some((_, Ok(line))), None) if is_unmistakable(&line) => {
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
        self.boots += 1;
        self.current.insert(Boot::new(self.boots))
    }

    fn end_boot(&mut self, cause: &str) {
        if let Some(mut boot) = self.current.take() {
            boot.cut_off(cause);
            if let (Some(expected), Some(Firmware { build, .. })) = (&self.build, &boot.firmware)
                && build != expected
            {
                boot.wrong_build =
                    Some(format!("the board ran build {build:.40}, and the image is {expected}"));
            }
            let rank = Severity {
                verdict: self.ranking.as_ref().map_or(boot.verdict(), |ranking| ranking(&boot)),
                has_errors: boot.failures().next().is_some(),
            };
            let other = match self.worst.as_ref().is_none_or(|(worst, _)| rank > *worst) {
                true => self.worst.replace((rank, boot)).map(|(_, boot)| boot),
                false => Some(boot),
            };
            other.inspect(|boot| self.other_errors.add(boot));
        }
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

    /// Whether the latest boot has logged its last line.
    pub(crate) fn is_over(&self) -> bool {
        self.current.as_ref().is_some_and(Boot::is_over)
    }

    /// The boot that decides the verdict. `cause` says why the log ends here, should that be early.
    pub(crate) fn finish(mut self, cause: &str) -> Boot {
        // A board may hang in the middle of an error line. Half of any other line tells nothing.
        if let Some(NumberedLine { number, text }) = self.splitter.end_line()
            && let Some((_, Ok(line @ Line::Error(_, error)))) = find_line(&text)
            && !error.is_empty()
            && let Some(boot) = self.current.as_mut().filter(|boot| !boot.is_over())
        {
            boot.take(number, line);
        }
        self.end_boot(cause);
        let mut boot = self.worst.map_or_else(|| Boot::missing(cause), |(_, boot)| boot);
        self.other_errors.kept.sort_by_key(|error| error.boot);
        boot.other_errors = self.other_errors;
        boot
    }
}

/// Whether a line can only have come from a run of ours, and not from a loader or a shell.
fn is_unmistakable(line: &Line<'_>) -> bool {
    match line {
        // Other programs print TAP too. The comments are ours, also in a stage of a port's own.
        Line::Result { test, .. } => test.contains('.') && STAGES.contains(&stage_of(test)),
        Line::Start(test) | Line::Error(test, _) => test.contains('.'),
        Line::End(..) | Line::Header(_) | Line::Refusal(_) | Line::BailOut(_) => true,
        _ => false,
    }
}
