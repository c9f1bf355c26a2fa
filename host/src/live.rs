//! Follows a log as it arrives, from QEMU or from a serial port.

use std::time::{Duration, Instant};

use anyhow::Result;
use firstlight_protocol::log::Line;

use crate::log::{Boot, InputLine, Reader};
use crate::output::Log;

/// How long a boot may go without a line, unless there is a `--timeout`.
pub(crate) const SILENCE: Duration = Duration::from_secs(30);
/// The same for a boot that has a watchdog. A loader's may take a minute to reset the board.
const WATCHDOG_SILENCE: Duration = Duration::from_secs(90);

/// How long to wait.
pub(crate) struct Limits {
    started: Instant,
    /// The limit for the whole session. If there is one, silence is no limit, unless `cycles_power`.
    timeout: Option<Duration>,
    first_line: Duration,
    next_line: Duration,
    /// Whether silence is answered by cycling the power, and does not end the session.
    pub cycles_power: bool,
}

impl Limits {
    /// Starts the clock.
    pub(crate) fn new(
        timeout: Option<Duration>,
        first_line: Duration,
        next_line: Duration,
    ) -> Self {
        Self { started: Instant::now(), timeout, first_line, next_line, cycles_power: false }
    }

    /// How long to wait, if what is left of a limit on silence is `silence`.
    pub(crate) fn patience(&self, silence: Duration) -> Duration {
        self.left().map_or(silence, |left| if self.cycles_power { left.min(silence) } else { left })
    }

    /// How long this boot may be silent.
    fn silence(&self, boot: Option<&Boot>) -> Duration {
        let Some(boot) = boot else { return self.first_line };
        if self.cycles_power {
            let stretch = boot.option("stretch").last().and_then(|factor| factor.parse().ok());
            self.next_line.saturating_mul(stretch.unwrap_or(1).max(1))
        } else if boot.checkpoint.is_some() {
            self.next_line.max(WATCHDOG_SILENCE)
        } else {
            self.next_line
        }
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
    /// Nothing came for too long, as this says.
    Silent(String),
    /// The board's loader has started again, and has printed this so far.
    Reset(Vec<u8>),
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

/// Feeds `reader` from `next`, which waits at most as long as it is told, to the end of the run, or
/// to a line for which `is_banner` says that the loader has started again.
pub(crate) fn follow(
    mut next: impl FnMut(Duration) -> Event,
    limits: &Limits,
    reader: &mut Reader,
    mut log: Option<&mut Log>,
    is_banner: fn(&str) -> bool,
    mut watch: impl FnMut(InputLine<'_>) -> Result<()>,
) -> Result<End> {
    let mut last_line = Instant::now();
    // The end line is complete at its CR, and the log should have the LF too.
    let mut before_line_feed = false;
    while !reader.is_over() || before_line_feed {
        if reader.keeps_resetting() {
            return Ok(End::Early("the board keeps resetting".into()));
        }
        let silence = limits.silence(reader.current());
        let max_wait = limits.patience(silence.saturating_sub(last_line.elapsed()));
        match if max_wait.is_zero() { Event::Timeout } else { next(max_wait) } {
            Event::Serial(bytes) => {
                let mut banner = None;
                log.iter_mut().for_each(|log| log.write(&bytes));
                reader.feed(&bytes, |seen| {
                    match seen {
                        InputLine::Other(text) if is_banner(text) => {
                            banner = Some(format!("{text}\n"))
                        }
                        _ if is_from_firmware(&seen) => last_line = Instant::now(),
                        _ => {}
                    }
                    watch(seen)
                })?;
                if let Some(banner) = banner.filter(|_| !reader.is_over()) {
                    let unfinished_line = bytes.rsplit(|&byte| byte == b'\n').next();
                    return Ok(End::Reset(
                        [banner.as_bytes(), unfinished_line.unwrap_or(&[])].concat(),
                    ));
                }
                before_line_feed = bytes.ends_with(b"\r");
            }
            Event::Interrupted => return Ok(End::Early("interrupted".into())),
            Event::Timeout => {
                let silent = match reader.current() {
                    None => format!("{silence:?} went by"),
                    Some(_) => format!("hang: nothing came for {silence:?}"),
                };
                return Ok(limits.expired().map_or(End::Silent(silent), End::Early));
            }
            Event::Closed => return Ok(End::Closed),
        }
    }
    Ok(End::Over)
}
