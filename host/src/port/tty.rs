//! A serial port of this computer.

use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::time::Duration;
use std::{fs, process};

use anyhow::{Result, anyhow};
use serialport::{ClearBuffer, SerialPort, TTYPort};

use super::wire::{WRITE_TIMEOUT, Wire};
use crate::notice::tell;

/// Opens it as 8N1 without flow control.
pub(super) fn open(name: &str, baud: u32) -> Result<TTYPort> {
    let opened = serialport::new(name, baud).open_native();
    let tty = opened.map_err(|error| anyhow!(why_not_open(name, baud, &error)))?;
    if let Some(others) = other_users(name) {
        tell!("firstlight: {name} is also open in {others}, which may take some of its bytes");
    }
    // Reading empties the buffer too, and the next read tells of a port that has gone.
    let _ = tty.clear(ClearBuffer::Input);
    Ok(tty)
}

impl Wire for TTYPort {
    fn receive(&mut self, max_wait: Duration) -> io::Result<Vec<u8>> {
        let mut buffer = [0; 4096];
        self.set_timeout(max_wait)?;
        match self.read(&mut buffer)? {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            length => Ok(buffer[..length].to_vec()),
        }
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.set_timeout(WRITE_TIMEOUT)?;
        self.write_all(bytes)
    }

    fn backlog_pause(&self) -> Duration {
        Duration::from_millis(50)
    }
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
