//! A running QEMU, which does not outlive this process, however that ends.

use std::io::{Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::{Context, Result};
use rustix::process::{Signal, set_parent_process_death_signal};

use super::Launch;
use crate::live::Event;

pub struct Process {
    child: Child,
    events: Receiver<Event>,
    stderr: fs::File,
    pub(super) has_libraries: bool,
}

impl Process {
    /// Starts it. From here on, Ctrl-C is an [`Event`].
    pub fn start(Launch { line, keys, has_libraries, .. }: &Launch) -> Result<Self> {
        let (sender, events) = mpsc::sync_channel(16);
        let on_signal = sender.clone();
        ctrlc::set_handler(move || drop(on_signal.send(Event::Interrupted)))?;

        let stderr = tempfile::tempfile().context("cannot make a temporary file: set TMPDIR")?;
        let mut command = Command::new(&line[0]);
        let mut socket = None;
        if *has_libraries {
            // What a library prints goes to our standard error. In the log, it would break up lines.
            let (ours, theirs) = UnixStream::pair()?;
            let words =
                line[1..].iter().map(|word| if word == "stdio" { "chardev:log" } else { word });
            command.args(["-chardev", "socket,id=log,fd=0"]).args(words);
            command.stdin(OwnedFd::from(theirs)).stdout(io::stderr());
            socket = Some(ours);
        } else {
            command.args(&line[1..]).stdin(Stdio::piped()).stdout(Stdio::piped());
            command.stderr(stderr.try_clone()?);
        }
        // SAFETY: the closure makes one system call, and allocates nothing.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        // In a group of its own, it does not get the terminal's Ctrl-C before we do.
        let mut child =
            command.process_group(0).spawn().with_context(|| format!("cannot run {}", line[0]))?;

        let (mut keyboard, mut serial): (Box<dyn Write + Send>, Box<dyn Read + Send>) = match socket
        {
            Some(socket) => (Box::new(socket.try_clone()?), Box::new(socket)),
            None => (
                Box::new(child.stdin.take().context("QEMU has no input")?),
                Box::new(child.stdout.take().context("QEMU has no output")?),
            ),
        };
        let mut keys = *keys;
        thread::spawn(move || {
            let (mut buffer, mut before_prompt) = ([0; 4096], String::new());
            while let Ok(length @ 1..) = serial.read(&mut buffer) {
                if let Some((prompt, answer)) = keys {
                    before_prompt += &String::from_utf8_lossy(&buffer[..length]);
                    if before_prompt.contains(prompt) {
                        // If it has gone already, the events will say so.
                        (_, keys) = (keyboard.write_all(answer.as_bytes()), None);
                    }
                }
                sender.send(Event::Serial(buffer[..length].to_vec()))?;
            }
            sender.send(Event::Closed)
        });
        Ok(Self { child, events, stderr, has_libraries: *has_libraries })
    }

    pub fn next(&self, patience: Duration) -> Event {
        if patience.is_zero() {
            return Event::Timeout;
        }
        self.events.recv_timeout(patience).unwrap_or(Event::Timeout)
    }

    /// Whether it has ended. A process that a model started may still hold the serial line open.
    pub fn has_ended(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(Some(_)))
    }

    /// Waits for a QEMU that has closed its serial line. Returns how it ended, and what it said.
    pub fn last_words(&mut self) -> io::Result<(ExitStatus, String)> {
        let (status, mut said) = (self.child.wait()?, Vec::new());
        self.stderr.rewind()?;
        (&self.stderr).take(4096).read_to_end(&mut said)?;
        Ok((status, String::from_utf8_lossy(&said).trim().to_string()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The group includes a QEMU behind a wrapper script. An error means that all have gone.
        if let Ok(None) = self.child.try_wait() {
            let _ = rustix::process::kill_process_group(
                rustix::process::Pid::from_child(&self.child),
                Signal::KILL,
            );
            let _ = self.child.wait();
        }
    }
}
