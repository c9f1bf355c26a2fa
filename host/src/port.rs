//! A serial port, and what is probably wrong when it gives nothing of use.

use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, process};

use anyhow::{Result, anyhow};
use serialport::{ClearBuffer, SerialPort, TTYPort};

use crate::live::Event;
use crate::notice::tell;

/// How soon Ctrl-C is noticed.
const POLL: Duration = Duration::from_millis(100);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// An adapter or a console server hands over what it has buffered without a pause this long.
const QUIET: Duration = Duration::from_millis(50);
/// What still comes after this long is being sent now.
const MAX_BACKLOG: Duration = Duration::from_millis(500);
/// Power-on makes a few bytes of noise at any baud rate.
const GLITCH_BYTES: u64 = 16;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub(crate) struct Port {
    tty: TTYPort,
    name: String,
    baud: u32,
    /// How many bytes have arrived, and how many of those no console would send.
    received: u64,
    noise: u64,
}

impl Port {
    /// Opens it as 8N1 without flow control, and drops what was sent before. From here on, Ctrl-C
    /// is an [`Event`].
    pub(crate) fn open(name: &str, baud: u32) -> Result<Self> {
        let opened = serialport::new(name, baud).open_native();
        let tty = opened.map_err(|error| anyhow!(why_not_open(name, baud, &error)))?;
        if let Some(others) = other_users(name) {
            tell!("firstlight: {name} is also open in {others}, which may take some of its bytes");
        }
        ctrlc::set_handler(|| INTERRUPTED.store(true, Ordering::Relaxed))?;
        let mut port = Self { tty, name: name.into(), baud, received: 0, noise: 0 };
        port.drop_backlog();
        Ok(port)
    }

    /// An earlier boot's log may lie in the kernel's buffer, and more of it further up the line.
    fn drop_backlog(&mut self) {
        let started = Instant::now();
        // Reading empties the buffer too, and the next read tells of a port that has gone.
        let _ = self.tty.clear(ClearBuffer::Input);
        while started.elapsed() < MAX_BACKLOG && matches!(self.next(QUIET), Event::Serial(_)) {}
        (self.received, self.noise) = (0, 0);
    }

    pub(crate) fn next(&mut self, max_wait: Duration) -> Event {
        let (started, mut buffer) = (Instant::now(), [0; 4096]);
        while !INTERRUPTED.load(Ordering::Relaxed) {
            let left = max_wait.saturating_sub(started.elapsed());
            if left.is_zero() {
                return Event::Timeout;
            }
            let timed = self.tty.set_timeout(left.min(POLL)).map_err(io::Error::from);
            match timed.and_then(|()| self.tty.read(&mut buffer)).map_err(|error| error.kind()) {
                Ok(length @ 1..) => {
                    let bytes = &buffer[..length];
                    self.received += length as u64;
                    self.noise += bytes.iter().filter(|&&byte| !is_text(byte)).count() as u64;
                    return Event::Serial(bytes.to_vec());
                }
                Err(ErrorKind::TimedOut | ErrorKind::Interrupted) => {}
                Ok(0) | Err(_) => return Event::Closed,
            }
        }
        Event::Interrupted
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.tty.set_timeout(WRITE_TIMEOUT)?;
        self.tty.write_all(bytes)
    }

    /// How long `bytes` take on the wire.
    pub(crate) fn time_for(&self, bytes: usize) -> Duration {
        Duration::from_secs_f64(bytes as f64 * 10.0 / f64::from(self.baud))
    }

    /// Notes that the baud rate has proved right, whatever has arrived so far.
    pub(crate) fn forget_noise(&mut self) {
        self.noise = 0;
    }

    /// The message for a port that has gone.
    pub(crate) fn gone(&self) -> String {
        format!("{} was unplugged or closed", self.name)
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

fn why_not_open(name: &str, baud: u32, error: &serialport::Error) -> String {
    use serialport::ErrorKind::{Io, NoDevice};
    match error.kind() {
        Io(ErrorKind::NotFound) => {
            let ports = fs::read_dir("/dev").into_iter().flatten().flatten();
            let ports = ports.map(|entry| entry.path().display().to_string());
            let mut usb: Vec<_> =
                ports.filter(|port| port.contains("ttyUSB") || port.contains("ttyACM")).collect();
            usb.sort();
            match usb.is_empty() {
                true => format!("{name} does not exist, and no USB serial adapter is plugged in"),
                false => {
                    format!("{name} does not exist; the USB serial ports are {}", usb.join(", "))
                }
            }
        }
        Io(ErrorKind::PermissionDenied) => format!(
            "no permission to open {name}: join the group that owns it, usually with \
             `sudo usermod -aG dialout $USER`, and log in again"
        ),
        NoDevice => {
            let user = other_users(name).unwrap_or("another program".into());
            format!("{name} is busy: close {user} first")
        }
        _ if Path::new(name).is_file() => {
            format!("{name} is a file, not a serial port; `firstlight check` reads a saved log")
        }
        _ => format!("cannot use {name} as a serial port at {baud} baud: {error}"),
    }
}

/// The other processes that have the port open. Not every terminal program locks it.
fn other_users(name: &str) -> Option<String> {
    let port = fs::canonicalize(name).ok()?;
    let users = fs::read_dir("/proc").ok()?.flatten().filter_map(|entry| {
        let id =
            entry.file_name().to_str()?.parse().ok().filter(|&id: &u32| id != process::id())?;
        let mut files = fs::read_dir(entry.path().join("fd")).ok()?.flatten();
        files.find(|file| fs::read_link(file.path()).is_ok_and(|target| target == port))?;
        let program = fs::read_to_string(entry.path().join("comm")).ok()?;
        Some(format!("{} (process {id})", program.trim()))
    });
    Some(users.collect::<Vec<_>>().join(", ")).filter(|users| !users.is_empty())
}
