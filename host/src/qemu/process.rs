//! A running QEMU, which does not outlive this process, however that ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};

use super::command::{Launch, Reply};
use crate::child::{self, KillOnDrop};
use crate::live::Event;
use crate::notice::{self, Notice};
use crate::{input, scratch};

/// How long the last of a library's messages may take, if some daemon keeps their pipe open.
const LAST_MESSAGES: Duration = Duration::from_secs(2);
/// The most that is read of QEMU's messages at once.
const MESSAGE_BYTES: u64 = 4096;

/// How QEMU ended.
pub struct Exit {
    /// Its exit status or its signal.
    pub status: ExitStatus,
    /// The start of what it wrote to standard error.
    pub stderr: String,
}

/// A running QEMU. It is killed when this is dropped.
pub struct Process {
    child: Child,
    kill_on_drop: Option<KillOnDrop>,
    events: Receiver<Event>,
    keyboard: File,
    stderr: File,
    /// It disconnects when all that the libraries printed has been passed on.
    relayed: Option<Receiver<()>>,
    pub(super) has_libraries: bool,
}

/// Passes what comes through a pipe on to the user.
fn relay(pipe: io::PipeReader) -> Receiver<()> {
    let (running, relayed) = mpsc::channel();
    thread::spawn(move || {
        let (mut pipe, mut line, _running) = (BufReader::new(pipe), Vec::new(), running);
        while let Ok(1..) = pipe.by_ref().take(MESSAGE_BYTES).read_until(b'\n', &mut line) {
            notice::send(Notice::Verbatim(format_args!("{}", String::from_utf8_lossy(&line))));
            line.clear();
        }
    });
    relayed
}

/// Has Ctrl-C go to the latest QEMU of this process. One that came after an earlier QEMU's end goes there too.
fn send_interrupts_to(sender: SyncSender<Event>) -> Result<()> {
    static LATEST: Mutex<Option<(SyncSender<Event>, bool)>> = Mutex::new(None);
    let latest = || LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    let mut slot = latest();
    let was_interrupted = slot.as_ref().map(|&(_, was_interrupted)| was_interrupted);
    match was_interrupted {
        None => ctrlc::set_handler(move || {
            let sender = latest().as_mut().map(|(sender, was_interrupted)| {
                *was_interrupted = true;
                sender.clone()
            });
            sender.inspect(|sender| drop(sender.send(Event::Interrupted)));
        })?,
        Some(true) => sender.send(Event::Interrupted)?,
        Some(false) => {}
    }
    *slot = Some((sender, was_interrupted.unwrap_or(false)));
    Ok(())
}

impl Process {
    /// Starts it. With `catch_interrupt`, Ctrl-C is an [`Event`] from here on.
    pub(crate) fn start(launch: &Launch, catch_interrupt: bool) -> Result<Self> {
        let Launch { line, reply, has_libraries, .. } = launch;
        let (sender, events) = mpsc::sync_channel(16);
        if catch_interrupt {
            send_interrupts_to(sender.clone())?;
        }

        let (stderr, mut command) = (scratch::file()?, Command::new(&line[0]));
        let (keyboard, serial, relayed): (OwnedFd, OwnedFd, _) = if *has_libraries {
            // What a library prints goes to our standard error. In the log, it would break up lines.
            let ((ours, theirs), (messages, printed)) = (UnixStream::pair()?, io::pipe()?);
            let words =
                line[1..].iter().map(|word| if word == "stdio" { "chardev:log" } else { word });
            command.args(["-chardev", "socket,id=log,fd=0"]).args(words);
            command.stdin(OwnedFd::from(theirs)).stdout(printed.try_clone()?).stderr(printed);
            (ours.try_clone()?.into(), ours.into(), Some(relay(messages)))
        } else {
            let ((stdin, keyboard), (serial, stdout)) = (io::pipe()?, io::pipe()?);
            command.args(&line[1..]).stdin(stdin).stdout(stdout).stderr(stderr.try_clone()?);
            (keyboard.into(), serial.into(), None)
        };
        let (child, kill_on_drop) =
            child::spawn(command).with_context(|| format!("cannot run {}", line[0]))?;

        let (keyboard, mut serial) = (File::from(keyboard), File::from(serial));
        let mut typist = keyboard.try_clone()?;
        let reply = *reply;
        thread::spawn(move || {
            let (mut buffer, mut before_prompt) = ([0; 4096], String::new());
            while let Ok(length @ 1..) = serial.read(&mut buffer) {
                if let Some(Reply { prompt, keys }) = reply {
                    before_prompt += &String::from_utf8_lossy(&buffer[..length]);
                    if before_prompt.contains(prompt) {
                        // If it has gone already, the events will say so.
                        let _ = typist.write_all(keys.as_bytes());
                        before_prompt.clear();
                    }
                    // The prompt comes again after a reset, and may be split between two reads.
                    let kept = before_prompt.len().saturating_sub(prompt.len());
                    before_prompt.drain(..before_prompt.floor_char_boundary(kept));
                }
                sender.send(Event::Serial(buffer[..length].to_vec()))?;
            }
            sender.send(Event::Closed)
        });
        let (kill_on_drop, has_libraries) = (Some(kill_on_drop), *has_libraries);
        Ok(Self { child, kill_on_drop, events, keyboard, stderr, relayed, has_libraries })
    }

    /// What is written to this arrives on the machine's serial line.
    pub fn keyboard(&self) -> io::Result<File> {
        self.keyboard.try_clone()
    }

    /// Waits for what happens next on its serial line.
    pub fn next(&self, max_wait: Duration) -> Event {
        if max_wait.is_zero() {
            return Event::Timeout;
        }
        self.events.recv_timeout(max_wait).unwrap_or(Event::Timeout)
    }

    /// Whether it has ended. A process that a model started may still hold the serial line open.
    pub(super) fn has_ended(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(Some(_)))
    }

    /// Waits for a QEMU that has closed its serial line.
    pub fn wait(&mut self) -> io::Result<Exit> {
        let status = self.child.wait()?;
        self.stderr.rewind()?;
        let said = input::up_to(&self.stderr, MESSAGE_BYTES)?;
        Ok(Exit { status, stderr: String::from_utf8_lossy(&said).trim().into() })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The group includes a QEMU behind a wrapper script. An error means that all have gone.
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
        // This ends what a library has started, even if QEMU went first.
        self.kill_on_drop = None;
        let _ = self.relayed.as_ref().map(|relayed| relayed.recv_timeout(LAST_MESSAGES));
    }
}
