//! Talks to U-Boot's command line, whatever its prompt is.

use std::time::{Duration, Instant};
use std::{fmt, mem};

use anyhow::{Result, bail};

use super::autoboot;
use super::ymodem::Link;
use crate::flash::hexadecimal;
use crate::live::{Event, Limits, SILENCE};
use crate::monitor::POWER_ON;
use crate::output::Log;
use crate::port::Port;

/// U-Boot polls its UART, and the smallest FIFO holds this many bytes.
const FIFO: usize = 8;
/// The most that is kept while waiting for some text.
const MAX_PENDING: usize = 64 << 10;

/// The board or the line failed, and not the user's input: there is no verdict.
#[derive(Debug)]
pub(crate) struct NoAnswer(pub String);

impl fmt::Display for NoAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NoAnswer {}

pub(crate) struct Console<'a> {
    port: &'a mut Port,
    log: Option<&'a mut Log>,
    limits: &'a Limits,
    /// What has arrived and has not been taken.
    pending: Vec<u8>,
    /// With the line feed before it.
    prompt: String,
}

impl<'a> Console<'a> {
    /// Waits for a U-Boot that is starting, or already at its prompt.
    pub(crate) fn stop_autoboot(
        port: &'a mut Port,
        log: Option<&'a mut Log>,
        limits: &'a Limits,
        stop_string: Option<&str>,
    ) -> Result<Self> {
        let mut console = Self { port, log, limits, pending: Vec::new(), prompt: String::new() };
        let deadline = Instant::now() + limits.left().unwrap_or(POWER_ON);
        if let Some(prompt) = autoboot::stop(&mut console, stop_string, deadline)? {
            return Ok(Self { prompt, ..console });
        }
        let waited = limits.expired().unwrap_or(format!("{POWER_ON:?} went by"));
        let why = console.port.diagnosis(
            "text arrived, but no prompt: reset the board after starting this command, check that \
             the adapter's TX goes to the board's RX, and that autoboot can be stopped; if that \
             takes a certain text, give it with --stop-string",
        );
        bail!(NoAnswer(format!("{waited} before U-Boot's prompt; {why}")))
    }

    /// Takes whatever arrives next. `None` if the time runs out first.
    pub(crate) fn take(&mut self, deadline: Instant) -> Result<Option<Vec<u8>>> {
        Ok(self.receive(deadline)?.then(|| mem::take(&mut self.pending)))
    }

    /// Runs a command, and returns what it printed.
    pub(crate) fn command(&mut self, command: &str) -> Result<String> {
        self.enter(command)?;
        self.finish()
    }

    /// The value of a variable that holds an address.
    pub(crate) fn address(&mut self, variable: &str) -> Result<Option<u64>> {
        let said = self.command(&format!("printenv {variable}"))?;
        Ok(said
            .lines()
            .find_map(|line| hexadecimal(line.strip_prefix(variable)?.strip_prefix('=')?)))
    }

    /// Runs a command until it prints one of `signs`. If it ends first, gives what it printed.
    pub(crate) fn begin(&mut self, command: &str, signs: &[&str]) -> Result<Result<(), String>> {
        self.enter(command)?;
        let prompt = self.prompt.clone();
        match self.wait_for(&[signs, &[&prompt]].concat())? {
            (sign, _) if sign < signs.len() => Ok(Ok(())),
            _ => self.finish().map(Err),
        }
    }

    /// Drops everything to the end of the line that has `text`.
    pub(crate) fn skip_line_with(&mut self, text: &str) -> Result<()> {
        self.take_through(text)?;
        self.take_through("\n").map(drop)
    }

    /// Waits for the prompt, and returns what came before it.
    pub(crate) fn finish(&mut self) -> Result<String> {
        self.take_through(&self.prompt.clone())
    }

    /// What has arrived since the last command was entered.
    pub(crate) fn leave(self) -> Vec<u8> {
        self.port.forget_noise();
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
        let deadline = Instant::now() + SILENCE;
        loop {
            let place = |text: &str| {
                self.pending.windows(text.len()).position(|window| window == text.as_bytes())
            };
            if let Some(found) = (0..).zip(texts).find_map(|(i, text)| Some((i, place(text)?))) {
                return Ok(found);
            }
            if !self.receive(deadline)? {
                let why = self.limits.expired().unwrap_or(format!("{SILENCE:?} went by"));
                bail!(NoAnswer(format!("{why} before U-Boot sent '{}'", texts[0].trim())));
            }
        }
    }

    /// Waits for more bytes. Returns false if the time runs out first.
    fn receive(&mut self, deadline: Instant) -> Result<bool> {
        let max_wait = deadline.saturating_duration_since(Instant::now());
        match self.port.next(max_wait.min(self.limits.left().unwrap_or(max_wait))) {
            Event::Serial(bytes) => {
                self.log.iter_mut().for_each(|log| log.write(&bytes));
                self.pending.drain(..self.pending.len().saturating_sub(MAX_PENDING));
                self.pending.extend(bytes);
                Ok(true)
            }
            Event::Timeout => Ok(false),
            Event::Interrupted => bail!(NoAnswer("interrupted before the image started".into())),
            Event::Closed => bail!(NoAnswer(self.port.gone())),
        }
    }
}

impl Link for Console<'_> {
    fn send(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.port.write(bytes).map_err(|_| NoAnswer(self.port.gone()))?)
    }

    fn byte(&mut self, deadline: Instant) -> Result<Option<u8>> {
        if self.pending.is_empty() && !self.receive(deadline)? {
            return self.limits.expired().map_or(Ok(None), |why| Err(NoAnswer(why).into()));
        }
        Ok(Some(self.pending.remove(0)))
    }

    fn time_for(&self, bytes: usize) -> Duration {
        self.port.time_for(bytes)
    }
}
