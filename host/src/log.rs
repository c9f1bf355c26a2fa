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
pub use boot::{Boot, Firmware};
pub use coverage::Coverage;
use firstlight_protocol::log::{Line, Malformed, Verdict};
use firstlight_protocol::{STAGES, stage_of};
pub use layer::Layer;
use lines::{Splitter, find_line};
pub use other_errors::OtherErrors;
pub use result::{Cause, Outcome, Test};
pub use saved::Saved;

/// A line of the input, without colours and noise.
pub enum Seen<'a> {
    /// One of the log's, without what came before it on the line.
    Ours(&'a str, Line<'a>),
    /// Anything else.
    Other(&'a str),
}

/// What a boot comes to with all that the user asks of it.
type Ranking = Box<dyn Fn(&Boot) -> Verdict>;

/// Follows a log that may hold several boots.
#[derive(Default)]
pub struct Reader {
    splitter: Splitter,
    current: Option<Boot>,
    /// The first of the worst boots so far, after its verdict and whether it has errors.
    worst: Option<((Verdict, bool), Boot)>,
    other_errors: OtherErrors,
    boots: usize,
    /// Without one, a boot's own verdict says whether it is worse than another.
    ranking: Option<Ranking>,
    /// The build that each boot has to be of.
    build: Option<String>,
}

impl Reader {
    /// A reader that finds the worst boot by `verdict`. One of another `build` cannot pass.
    pub fn new(verdict: impl Fn(&Boot) -> Verdict + 'static, build: Option<String>) -> Self {
        Self { ranking: Some(Box::new(verdict)), build, ..Self::default() }
    }

    /// Takes more of the log, and shows each line that it completes to `watch`.
    pub fn feed(
        &mut self,
        bytes: &[u8],
        mut watch: impl FnMut(Seen<'_>) -> Result<()>,
    ) -> Result<()> {
        for (number, text) in self.splitter.split(bytes) {
            watch(self.take(number, &text)?)?;
        }
        Ok(())
    }

    /// Takes one line, with its number in the file.
    pub fn take<'a>(&mut self, number: u64, text: &'a str) -> Result<Seen<'a>> {
        let running = self.current.as_mut().filter(|boot| !boot.is_over());
        match (find_line(text), running) {
            (Some((_, Err(newer @ Malformed::NewerFormat(_)))), _) => {
                bail!("line {number}: {newer}")
            }
            (Some((text, Ok(Line::Version))), _) => {
                self.begin("the board was reset");
                return Ok(Seen::Ours(text, Line::Version));
            }
            (Some((text, Ok(line))), Some(boot)) => {
                boot.take(number, line);
                return Ok(Seen::Ours(text, line));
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
        Ok(Seen::Other(text))
    }

    fn begin(&mut self, cause: &str) -> &mut Boot {
        self.retire(cause);
        self.boots += 1;
        self.current.insert(Boot::new(self.boots))
    }

    fn retire(&mut self, cause: &str) {
        if let Some(mut boot) = self.current.take() {
            boot.cut_off(cause);
            if let (Some(expected), Some(Firmware { build, .. })) = (&self.build, &boot.firmware)
                && build != expected
            {
                boot.wrong_build =
                    Some(format!("the board ran build {build:.40}, and the image is {expected}"));
            }
            // Of two boots without a verdict, one that logged an error says more.
            let rank = |boot: &Boot| {
                let verdict = self.ranking.as_ref().map_or(boot.verdict(), |it| it(boot));
                (verdict, boot.failures().next().is_some())
            };
            let (rank, worst) = (rank(&boot), self.worst.as_ref().map(|(rank, _)| *rank));
            let other = match Some(rank) > worst {
                true => self.worst.replace((rank, boot)).map(|(_, boot)| boot),
                false => Some(boot),
            };
            other.inspect(|boot| self.other_errors.add(boot));
        }
    }

    /// Takes a pass away from the latest boot, for something that went wrong after its last line.
    pub fn overrule(&mut self, why: String) {
        let has_passed = |boot: &&mut Boot| boot.is_over() && boot.verdict() == Verdict::Pass;
        if let Some(boot) = self.current.as_mut().filter(has_passed) {
            boot.problem = Some(why);
        }
    }

    /// How many boots have begun.
    pub fn boots(&self) -> usize {
        self.boots
    }

    /// Whether the latest boot has said its last.
    pub fn is_over(&self) -> bool {
        self.current.as_ref().is_some_and(Boot::is_over)
    }

    /// The boot that decides the verdict. `cause` says why the log ends here, should that be early.
    pub fn finish(mut self, cause: &str) -> Boot {
        // A board may hang in the middle of an error line. Half of any other line tells nothing.
        if let Some((number, text)) = self.splitter.end_line()
            && let Some((_, Ok(line @ Line::Error(_, error)))) = find_line(&text)
            && !error.is_empty()
            && let Some(boot) = self.current.as_mut().filter(|boot| !boot.is_over())
        {
            boot.take(number, line);
        }
        self.retire(cause);
        let mut boot = self.worst.map_or_else(|| Boot::missing(cause), |(_, boot)| boot);
        self.other_errors.kept.sort_by_key(|error| error.boot);
        boot.other_errors = self.other_errors;
        boot
    }
}

/// Whether a line can only have come from a run of ours, and not from a loader or a shell.
fn is_unmistakable(line: &Line<'_>) -> bool {
    match line {
        Line::Result { test, .. } | Line::Start(test) | Line::Error(test, _) => {
            test.contains('.') && STAGES.contains(&stage_of(test))
        }
        Line::End(..) | Line::Header(_) | Line::Refusal(_) | Line::BailOut(_) => true,
        _ => false,
    }
}
