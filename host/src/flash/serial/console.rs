//! Talks to U-Boot's command line, whatever its prompt is.

use std::time::{Duration, Instant};
use std::{fmt, mem};

use anyhow::{Result, bail};

use super::autoboot;
use super::ymodem::Line;
use crate::flash::hexadecimal;
use crate::live::{Event, SILENCE};
use crate::session::{BoardState, Link, NoAnswer, POWER_ON};

/// U-Boot polls its UART, and the smallest FIFO holds this many bytes.
const FIFO: usize = 8;
/// The most that one command may print. A large device tree takes a third of it.
const MAX_ANSWER: usize = 1 << 20;
pub(super) const UNKNOWN_COMMAND: &str = "Unknown command";

/// U-Boot has left the command that it was given, so loading has to begin again.
#[derive(Debug)]
pub(super) struct Derailed {
    pub why: String,
    /// Whether it has fallen silent, and is not known to have been reset.
    pub is_silent: bool,
}

impl fmt::Display for Derailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.why)
    }
}

impl std::error::Error for Derailed {}

pub(super) struct Console<'a, 'b> {
    link: &'a mut Link<'b>,
    /// What has arrived and has not been taken.
    pending: Vec<u8>,
    /// With the line feed before it.
    prompt: String,
    /// Whether U-Boot's banner is the command's answer, and no sign of a reset.
    expects_banner: bool,
}

impl<'a, 'b> Console<'a, 'b> {
    pub(super) fn new(link: &'a mut Link<'b>) -> Self {
        Self { link, pending: Vec::new(), prompt: String::new(), expects_banner: false }
    }

    /// Waits for a U-Boot that is starting, or already at its prompt.
    pub(super) fn stop_autoboot(
        &mut self,
        state: BoardState,
        stop_string: Option<&str>,
    ) -> Result<()> {
        let is_restarting = matches!(state, BoardState::Restarting(_));
        if let BoardState::Restarting(said) = state {
            self.pending = said;
        }
        let deadline = Instant::now() + self.link.limits.patience(POWER_ON);
        let Some(prompt) = autoboot::stop(self, is_restarting, stop_string, deadline)? else {
            let waited = self.link.limits.expired().unwrap_or(format!("{POWER_ON:?} went by"));
            let why = self.link.port.diagnosis(
                "text arrived, but no prompt: reset the board after starting this command, check \
                 that the adapter's TX goes to the board's RX, and that autoboot can be stopped; if \
                 that takes a certain text, give it with --stop-string",
            );
            bail!(NoAnswer(format!("{waited} before U-Boot's prompt; {why}")))
        };
        self.prompt = prompt;
        // Until its command has ended, the power may yet go off.
        while self.link.port.is_switching() && !self.link.has_ended() {
            self.receive(Instant::now() + Duration::from_millis(100))?;
        }
        self.link.port.board_is_up();
        Ok(())
    }

    /// Takes whatever arrives next. `None` if the time runs out first.
    pub(super) fn take(&mut self, deadline: Instant) -> Result<Option<Vec<u8>>> {
        let has_any = !self.pending.is_empty() || self.receive(deadline)?;
        Ok(has_any.then(|| mem::take(&mut self.pending)))
    }

    /// Runs a command, and returns what it printed.
    pub(super) fn command(&mut self, command: &str) -> Result<String> {
        self.enter(command)?;
        self.finish()
    }

    /// What U-Boot says about its release.
    pub(super) fn version(&mut self) -> Result<String> {
        self.expects_banner = true;
        let said = self.command("version");
        self.expects_banner = false;
        said
    }

    /// Whether U-Boot has a command.
    pub(super) fn has(&mut self, command: &str) -> Result<bool> {
        Ok(!self.command(&format!("help {command}"))?.contains(UNKNOWN_COMMAND))
    }

    /// The value of a variable that holds an address.
    pub(super) fn address(&mut self, variable: &str) -> Result<Option<u64>> {
        let said = self.command(&format!("printenv {variable}"))?;
        Ok(said
            .lines()
            .find_map(|line| hexadecimal(line.strip_prefix(variable)?.strip_prefix('=')?)))
    }

    /// Runs a command until it prints one of `signs`. If it ends first, gives what it printed.
    pub(super) fn begin(&mut self, command: &str, signs: &[&str]) -> Result<Result<(), String>> {
        self.enter(command)?;
        let prompt = self.prompt.clone();
        match self.wait_for(&[signs, &[&prompt]].concat())? {
            (sign, _) if sign < signs.len() => Ok(Ok(())),
            _ => self.finish().map(Err),
        }
    }

    /// Drops everything to the end of the line that has `text`.
    pub(super) fn skip_line_with(&mut self, text: &str) -> Result<()> {
        self.take_through(text)?;
        self.take_through("\n").map(drop)
    }

    /// Waits for the prompt, and returns what came before it.
    pub(super) fn finish(&mut self) -> Result<String> {
        self.take_through(&self.prompt.clone())
    }

    /// What has arrived since the last command was entered.
    pub(super) fn leave(self) -> Vec<u8> {
        self.link.port.board_is_up();
        self.pending
    }

    fn enter(&mut self, command: &str) -> Result<()> {
        let mut echo_at = 0;
        for end in (FIFO..command.len()).step_by(FIFO).chain([command.len()]) {
            self.send(&command.as_bytes()[mem::replace(&mut echo_at, end)..end])?;
            self.wait_for(&[&command[..end]])?;
        }
        self.take_through(command)?;
        self.send(b"\r")
    }

    fn take_through(&mut self, text: &str) -> Result<String> {
        let (_, at) = self.wait_for(&[text])?;
        let before = String::from_utf8_lossy(&self.pending[..at]).trim().replace('\r', "");
        self.pending.drain(..at + text.len());
        Ok(before)
    }

    /// Which of `texts` has arrived, and where it is. One that is listed earlier is preferred.
    fn wait_for(&mut self, texts: &[&str]) -> Result<(usize, usize)> {
        /// No banner, prompt or sign is longer.
        const OVERLAP: usize = 256;
        let (started, mut from) = (Instant::now(), 0);
        loop {
            let news = &self.pending[from..];
            let place = |text: &str| news.windows(text.len()).position(|it| it == text.as_bytes());
            let found = (0..).zip(texts).find_map(|(i, text)| Some((i, place(text)?)));
            let before = String::from_utf8_lossy(&news[..found.map_or(news.len(), |(_, at)| at)]);
            if !self.expects_banner && before.lines().skip(1).any(autoboot::is_banner) {
                let why = "the board was reset while the image was being loaded".into();
                bail!(Derailed { why, is_silent: false });
            } else if let Some((index, at)) = found {
                return Ok((index, from + at));
            }
            from = self.pending.len().saturating_sub(OVERLAP);
            let deadline = started + SILENCE + self.time_for(self.pending.len());
            if self.pending.len() > MAX_ANSWER || !self.receive(deadline)? {
                let why = self.link.limits.expired().unwrap_or(format!("{SILENCE:?} went by"));
                let why = format!("{why} before U-Boot sent '{}'", texts[0].trim());
                bail!(Derailed { why, is_silent: true });
            }
        }
    }

    /// Waits for more bytes. Returns false if the time runs out first.
    fn receive(&mut self, deadline: Instant) -> Result<bool> {
        match self.link.next(deadline.saturating_duration_since(Instant::now())) {
            Event::Serial(bytes) => {
                self.pending.extend(bytes);
                Ok(true)
            }
            Event::Timeout => Ok(false),
            Event::Interrupted => bail!(NoAnswer("interrupted before the image started".into())),
            Event::Closed => bail!(NoAnswer(self.link.port.gone())),
        }
    }

    /// Cycles the power if U-Boot has fallen silent. Returns what the board is doing then, or `None` if
    /// the session is over.
    pub(super) fn recover(&mut self, derailed: &Derailed) -> Option<BoardState> {
        if self.link.has_ended() {
            return None;
        }
        Some(if derailed.is_silent { self.link.cycle_power() } else { BoardState::Unknown })
    }
}

impl Line for Console<'_, '_> {
    fn send(&mut self, bytes: &[u8]) -> Result<()> {
        if self.link.port.write(bytes) { Ok(()) } else { bail!(NoAnswer(self.link.port.gone())) }
    }

    fn byte(&mut self, deadline: Instant) -> Result<Option<u8>> {
        if self.pending.is_empty() && !self.receive(deadline)? {
            return self.link.limits.expired().map_or(Ok(None), |why| Err(NoAnswer(why).into()));
        }
        Ok(Some(self.pending.remove(0)))
    }

    fn time_for(&self, bytes: usize) -> Duration {
        self.link.port.time_for(bytes)
    }
}
