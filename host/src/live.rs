//! Follows a log as it arrives, from QEMU or from a serial port.

use std::time::{Duration, Instant};

use anyhow::Result;
use firstlight_protocol::log::Line;

use crate::log::{InputLine, Reader};
use crate::output::Log;

/// How long a boot may go without a line, unless there is a `--timeout`.
pub(crate) const SILENCE: Duration = Duration::from_secs(30);
/// A board that has begun this many boots and finished none is in a reset loop.
const MAX_BOOTS: usize = 4;

/// How long to wait.
pub(crate) struct Limits {
    started: Instant,
    /// The limit for the whole session. If there is one, the two limits on silence do not apply.
    timeout: Option<Duration>,
    first_line: Duration,
    next_line: Duration,
}

impl Limits {
    /// Starts the clock.
    pub(crate) fn new(
        timeout: Option<Duration>,
        first_line: Duration,
        next_line: Duration,
    ) -> Self {
        Self { started: Instant::now(), timeout, first_line, next_line }
    }

    /// What is left of `--timeout`, if there is one.
    pub(crate) fn left(&self) -> Option<Duration> {
        self.timeout.map(|limit| limit.saturating_sub(self.started.elapsed()))
    }

    /// The message for a `--timeout` that has run out.
    pub(crate) fn expired(&self) -> Option<String> {
        let limit = self.timeout.filter(|&limit| self.started.elapsed() >= limit)?;
        Some(format!("the timeout of {limit:?} ran out"))
    }
}

/// What can happen next on a serial line.
pub enum Event {
    /// Bytes came from the serial line.
    Serial(Vec<u8>),
    /// The other side has gone.
    Closed,
    /// The user asked us to stop.
    Interrupted,
    /// The time ran out.
    Timeout,
}

pub(crate) enum End {
    /// The firmware has logged its last line.
    Over,
    /// We stopped listening, for this reason.
    Early(String),
    /// The other side has gone.
    Closed,
}

/// Whether only the firmware can have sent a line. Noise and other software must not keep us waiting
/// for ever, and their text may well have `# ` or `1..2` in it.
fn is_from_firmware(seen: &InputLine<'_>) -> bool {
    match seen {
        InputLine::Log(_, Line::Comment(text)) => {
            ["data ", "layer ", "note ", "progress ", "trace "]
                .iter()
                .any(|it| text.starts_with(it))
        }
        InputLine::Log(_, Line::Plan(_)) | InputLine::Other(_) => false,
        InputLine::Log(..) => true,
    }
}

/// Feeds `reader` from `next`, which waits at most as long as it is told, to the end of the run.
pub(crate) fn follow(
    mut next: impl FnMut(Duration) -> Event,
    limits: &Limits,
    reader: &mut Reader,
    mut log: Option<&mut Log>,
    mut watch: impl FnMut(InputLine<'_>) -> Result<()>,
) -> Result<End> {
    let mut last_line = Instant::now();
    // The end line is complete at its CR, and the log should have the LF too.
    let mut before_line_feed = false;
    while !reader.is_over() || before_line_feed {
        if reader.boots() >= MAX_BOOTS && !reader.is_over() {
            return Ok(End::Early("the board keeps resetting".into()));
        }
        let silence = if reader.boots() == 0 { limits.first_line } else { limits.next_line };
        let max_wait = limits.left().unwrap_or(silence.saturating_sub(last_line.elapsed()));
        match if max_wait.is_zero() { Event::Timeout } else { next(max_wait) } {
            Event::Serial(bytes) => {
                log.iter_mut().for_each(|log| log.write(&bytes));
                reader.feed(&bytes, |seen| {
                    if is_from_firmware(&seen) {
                        last_line = Instant::now();
                    }
                    watch(seen)
                })?;
                before_line_feed = bytes.ends_with(b"\r");
            }
            Event::Interrupted => return Ok(End::Early("interrupted".into())),
            Event::Timeout => {
                return Ok(End::Early(limits.expired().unwrap_or(match reader.boots() {
                    0 => format!("{silence:?} went by"),
                    _ => format!("hang: nothing came for {silence:?}"),
                })));
            }
            Event::Closed => return Ok(End::Closed),
        }
    }
    Ok(End::Over)
}
