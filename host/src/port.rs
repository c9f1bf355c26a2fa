//! A board's console and its power, and what is probably wrong when the console gives nothing of use.

mod network;
mod power;
mod telnet;
mod tty;
mod wire;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use network::Connection;
use power::PowerSwitch;
use wire::{Wire, is_timeout};

use crate::live::Event;

/// How soon Ctrl-C is noticed.
const POLL: Duration = Duration::from_millis(100);
/// What still comes after this many of a wire's pauses is being sent now.
const MAX_BACKLOG: u32 = 10;
/// Power-on makes a few bytes of noise at any baud rate.
const GLITCH_BYTES: u64 = 16;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub(crate) struct Port {
    /// It is missing only while [`Self::may_vanish`].
    wire: Option<Box<dyn Wire>>,
    name: String,
    baud: u32,
    power: Option<PowerSwitch>,
    /// Whether the power is being cycled. An adapter that the board powers then goes and comes back.
    may_vanish: bool,
    /// Why the port is of no more use.
    failure: Option<String>,
    /// How many bytes have arrived, and how many of those no console would send.
    received: u64,
    noise: u64,
}

fn connect(name: &str, baud: u32) -> Result<Box<dyn Wire>> {
    Ok(match network::is_url(name) {
        true => Box::new(Connection::open(name, baud)?),
        false => Box::new(tty::open(name, baud)?),
    })
}

impl Port {
    /// Opens it, and drops what was sent before. From here on, Ctrl-C is an [`Event`].
    pub(crate) fn open(name: &str, baud: u32, power_cycle: Option<&str>) -> Result<Self> {
        let wire = connect(name, baud)?;
        ctrlc::set_handler(|| INTERRUPTED.store(true, Ordering::Relaxed))?;
        let (pause, started) = (wire.backlog_pause(), Instant::now());
        let mut port = Self {
            wire: Some(wire),
            name: name.into(),
            baud,
            power: power_cycle.map(PowerSwitch::new),
            may_vanish: false,
            failure: None,
            received: 0,
            noise: 0,
        };
        // An earlier boot's log may lie in the kernel's buffer, and more of it further up the line.
        while started.elapsed() < MAX_BACKLOG * pause
            && matches!(port.next(pause), Event::Serial(_))
        {}
        Ok(Self { received: 0, noise: 0, ..port })
    }

    pub(crate) fn next(&mut self, max_wait: Duration) -> Event {
        let started = Instant::now();
        while !INTERRUPTED.load(Ordering::Relaxed) {
            let left = max_wait.saturating_sub(started.elapsed());
            self.is_switching();
            if self.failure.is_some() {
                return Event::Closed;
            } else if left.is_zero() {
                return Event::Timeout;
            }
            match self.wire.as_mut().map(|wire| wire.receive(left.min(POLL))) {
                Some(Ok(bytes)) if !bytes.is_empty() => {
                    self.received += bytes.len() as u64;
                    self.noise += bytes.iter().filter(|&&byte| !is_text(byte)).count() as u64;
                    return Event::Serial(bytes);
                }
                Some(Err(error)) if !is_timeout(&error) => self.lose_wire(),
                Some(_) => {}
                None => {
                    thread::sleep(left.min(POLL));
                    self.wire = connect(&self.name, self.baud).ok();
                }
            }
        }
        Event::Interrupted
    }

    /// Returns false if the port has gone.
    pub(crate) fn write(&mut self, bytes: &[u8]) -> bool {
        if self.wire.as_mut().is_some_and(|wire| wire.send(bytes).is_err()) {
            self.lose_wire();
        }
        self.failure.is_none()
    }

    fn lose_wire(&mut self) {
        self.wire = None;
        if !self.may_vanish {
            self.failure = Some(self.gone());
        }
    }

    pub(crate) fn has_power_switch(&self) -> bool {
        self.power.is_some()
    }

    /// Begins to cycle the power. If that fails, the port counts as gone.
    pub(crate) fn cycle_power(&mut self) {
        if let Some(power) = &mut self.power {
            self.failure = self.failure.take().or_else(|| power.start().err());
            (self.may_vanish, self.received, self.noise) = (true, 0, 0);
        }
    }

    /// Whether the command that cycles the power is still running.
    pub(crate) fn is_switching(&mut self) -> bool {
        let state = self.power.as_mut().map_or(Ok(false), PowerSwitch::is_running);
        state.map_err(|why| self.failure = Some(why)).unwrap_or(false)
    }

    /// Why the last power cycle cannot be trusted.
    pub(crate) fn power_failure(&self) -> Option<String> {
        self.power.as_ref()?.problem()
    }

    /// Notes that the board has come up, so that the port has to stay, and its baud rate is right.
    pub(crate) fn board_is_up(&mut self) {
        (self.may_vanish, self.noise) = (false, 0);
    }

    /// Whether the port has gone, or the user has asked to stop.
    pub(crate) fn has_ended(&self) -> bool {
        self.failure.is_some() || INTERRUPTED.load(Ordering::Relaxed)
    }

    /// How long `bytes` take on the wire.
    pub(crate) fn time_for(&self, bytes: usize) -> Duration {
        Duration::from_secs_f64(bytes as f64 * 10.0 / f64::from(self.baud))
    }

    /// The message for a port that has gone.
    pub(crate) fn gone(&self) -> String {
        self.failure.clone().unwrap_or_else(|| match network::is_url(&self.name) {
            true => format!("the connection to {} was dropped", self.name),
            false => format!("{} was unplugged or closed", self.name),
        })
    }

    /// The message for a line on which much of what arrives is not text.
    pub(crate) fn wrong_baud_rate(&self) -> Option<String> {
        (self.noise >= GLITCH_BYTES && self.noise * 4 > self.received).then(|| {
            format!(
                "what arrives is not text, so {} is probably the wrong baud rate: most boards \
                 use --baud 115200, and Rockchip's --baud 1500000",
                self.baud
            )
        })
    }

    /// What to check when the awaited text never came. `if_text` is for a serial line that works.
    pub(crate) fn diagnosis(&self, if_text: &str) -> String {
        let name = &self.name;
        self.wrong_baud_rate().unwrap_or_else(|| match self.received {
            _ if self.wire.is_none() => format!("{}, and did not come back", self.gone()),
            0 => format!(
                "{name} was silent: check the board's power, the ground wire, and that the \
                 board's TX goes to the adapter's RX"
            ),
            count if count < 4 * GLITCH_BYTES && self.noise > 0 => format!(
                "{name} was silent but for a little noise: check the wiring and the baud rate"
            ),
            _ => if_text.into(),
        })
    }
}

fn is_text(byte: u8) -> bool {
    matches!(byte, b' '..=b'~' | b'\x08' | b'\t' | b'\n' | b'\r' | b'\x1b')
}
