//! A line for each stage. That of the running stage is live, and the others stay above it.

use std::collections::VecDeque;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use firstlight_host::log::InputLine;
use firstlight_protocol::log::{Line, Status};
use firstlight_protocol::stage_of;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::progress::{self, Progress};
use crate::terminal::{self, one_line, print_spans, print_wrapped};

const TICK: Duration = Duration::from_millis(120);
/// How many of the lines that are not the firmware's are kept.
const MAX_OTHER_LINES: usize = 20;

#[derive(Default)]
struct Stage {
    name: String,
    passed: usize,
    failed: usize,
    skipped: usize,
    /// Why its first skipped test was.
    reason: String,
    is_in_a_test: bool,
}

pub(super) struct Stages {
    live: ProgressBar,
    stage: Option<Stage>,
    /// The last progress of the running test, if that had a share.
    progress: Option<Progress>,
    running: String,
    /// What else the board has said since the latest test began, such as a crash of its loader.
    other_lines: VecDeque<String>,
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template)
        .expect("our templates are valid")
        .progress_chars("=> ")
        .tick_chars(r"|/-\ ")
}

impl Stage {
    fn counts(&self) -> String {
        let counts = [(self.passed, "passed"), (self.failed, "failed"), (self.skipped, "skipped")];
        Vec::from_iter(
            counts.iter().filter(|it| it.0 != 0).map(|(count, how)| format!("{count} {how}")),
        )
        .join(", ")
    }

    fn print(&self) -> Result<()> {
        let (word, colour) = match self {
            Self { failed: 1.., .. } => ("FAIL", AnsiColor::Red),
            Self { is_in_a_test: true, .. } => ("STOP", AnsiColor::Red),
            Self { passed: 0, .. } => ("skip", AnsiColor::Yellow),
            Self { passed, skipped, .. } if skipped >= passed => ("part", AnsiColor::Yellow),
            _ => ("pass", AnsiColor::Green),
        };
        let counts = format!("  {:<8} {}", self.name, self.counts());
        let reason =
            if colour == AnsiColor::Yellow { format!(": {}", self.reason) } else { String::new() };
        let room = terminal::width().saturating_sub(word.len() + counts.len());
        let reason = console::truncate_str(&one_line(reason), room.max(3), "...").into_owned();
        print_spans(&[
            (word, colour.on_default().bold()),
            (&counts, Style::new()),
            (&reason, Style::new().dimmed()),
        ])
    }
}

impl Stages {
    pub(super) fn new() -> Self {
        let live = ProgressBar::with_draw_target(Some(100), ProgressDrawTarget::stdout());
        terminal::keep_below(live.clone());
        Self {
            live,
            stage: None,
            progress: None,
            running: String::new(),
            other_lines: VecDeque::new(),
        }
    }

    pub(super) fn take(&mut self, seen: &InputLine<'_>) -> Result<()> {
        match *seen {
            // The first lines of a crash say most, and the last ones of a loader.
            InputLine::Other(text) if !text.trim().is_empty() => {
                self.other_lines.push_back(one_line(text));
                if self.stage.is_some() {
                    self.other_lines.truncate(MAX_OTHER_LINES);
                } else {
                    self.other_lines
                        .drain(..self.other_lines.len().saturating_sub(MAX_OTHER_LINES));
                    self.say("loader", text)
                }
            }
            InputLine::Log(_, Line::Version | Line::End(..)) => {
                let has_crashed = self.stage.as_ref().is_some_and(|stage| stage.is_in_a_test);
                self.end_boot(has_crashed)?
            }
            InputLine::Log(_, Line::Header(header)) => {
                let title = format!("firstlight {} on {}", header.version, header.board);
                print_wrapped("", &title, Style::new().bold())?
            }
            InputLine::Log(_, Line::Start(test)) => {
                self.stage_of(test)?.is_in_a_test = true;
                self.other_lines.clear();
                (self.running, self.progress) = (one_line(test), None);
                self.say(stage_of(test), test);
            }
            InputLine::Log(_, Line::Result { test, status, .. }) => {
                let stage = self.stage_of(test)?;
                stage.is_in_a_test = false;
                match status {
                    Status::Pass => stage.passed += 1,
                    Status::Fail => stage.failed += 1,
                    Status::Skip(why) if stage.skipped == 0 => {
                        (stage.skipped, stage.reason) = (1, why.into())
                    }
                    Status::Skip(_) => stage.skipped += 1,
                }
            }
            // A soak may go on for hours after its first error.
            InputLine::Log(_, Line::Error(test, error)) if self.progress.is_some() => {
                print_wrapped("      ", &format!("{test}: {error}"), AnsiColor::Red.on_default())?
            }
            InputLine::Log(_, Line::Comment(text))
                if let Some(note) = text.strip_prefix("note ") =>
            {
                print_wrapped("note  ", note, Style::new())?
            }
            InputLine::Log(_, Line::Comment(text))
                if let Some(text) = text.strip_prefix("progress ") =>
            {
                self.advance(text.split_once(' ').map_or("", |(_, text)| text))
            }
            _ => {}
        }
        Ok(())
    }

    /// The stage of this test, which ends any other.
    fn stage_of(&mut self, test: &str) -> Result<&mut Stage> {
        let name = one_line(format_args!("{:.20}", stage_of(test)));
        if self.stage.as_ref().is_some_and(|stage| stage.name != name) {
            self.end_stage()?;
        }
        Ok(self.stage.get_or_insert_with(|| Stage { name, ..Stage::default() }))
    }

    fn end_stage(&mut self) -> Result<()> {
        self.stage.take().map_or(Ok(()), |stage| stage.print())
    }

    fn say(&self, stage: &str, text: &str) {
        let counts = self.stage.as_ref().map(Stage::counts).filter(|counts| !counts.is_empty());
        self.live.set_style(style("{spinner}     {prefix:8} {wide_msg}"));
        self.live.set_prefix(one_line(format_args!("{stage:.20}")));
        self.live
            .set_message(counts.map_or(String::new(), |counts| counts + "; ") + &one_line(text));
        self.live.enable_steady_tick(TICK);
    }

    fn advance(&mut self, text: &str) {
        let Some(progress) = progress::parse(text) else {
            return self.say(stage_of(&self.running), &format!("{}: {text}", self.running));
        };
        // A test may make several sweeps, and each has a time of its own.
        if self
            .progress
            .as_ref()
            .is_none_or(|last| last.phase != progress.phase || last.percent > progress.percent)
        {
            self.live.reset();
        }
        self.live.set_style(style(
            "{spinner}     {prefix:8} {wide_msg} [{bar:16}] {percent:>3} %, {eta:>3} left",
        ));
        self.live.set_message(one_line(format_args!("{} {}", self.running, progress.phase)));
        self.live.set_position(progress.percent);
        self.progress = Some(progress);
    }

    fn end_boot(&mut self, shows_other_lines: bool) -> Result<()> {
        self.end_stage()?;
        let mut lines = self.other_lines.drain(..).filter(|_| shows_other_lines);
        lines.try_for_each(|line| print_wrapped("said  ", &line, Style::new()))
    }

    pub(super) fn finish(mut self, has_passed: bool) -> Result<()> {
        self.live.finish_and_clear();
        self.end_boot(!has_passed)
    }
}

/// An error may end the command in the middle of a run.
impl Drop for Stages {
    fn drop(&mut self) {
        self.live.finish_and_clear();
    }
}
