//! `run --shell`: connects the user to the firmware's bench shell, and says how that ended.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use firstlight_host::live::Event;
use firstlight_host::qemu::{Exit, Process};
use firstlight_protocol::log::Verdict;
use firstlight_protocol::shell::{Command, Editor, PROMPT};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Termios};

use crate::terminal::{self, tell};

/// What is typed when the input runs out. It ends a line, then a `loop`, then the shell.
const LEAVE: &[u8] = b"\r\rexit\r";

/// Returns the shell's own exit status after `exit`. Any other end has no verdict, though QEMU's
/// status is 0 after a reset too.
pub(crate) fn connect(qemu: &mut Process) -> Result<u8> {
    let _keys = SingleKeys::begin()?;
    let (mut screen, mut last_line) = (Editor::default(), String::new());
    let (mut keyboard, mut input_thread) = (Some(qemu.keyboard()?), None);
    let (input_ended, without_exit) = mpsc::channel();
    let cause = loop {
        match qemu.next(Duration::MAX) {
            Event::Serial(bytes) => {
                terminal::echo(&bytes);
                for byte in bytes {
                    // The shell echoes each line as it is edited, so an editor arrives at the same text.
                    last_line = screen.press(byte, |_| {}).unwrap_or(last_line);
                    // A UART may drop what comes before it is enabled.
                    if screen.line() == PROMPT
                        && let Some(keyboard) = keyboard.take()
                    {
                        let input_ended = input_ended.clone();
                        input_thread = Some(thread::spawn(move || {
                            type_input(keyboard, || input_ended.send(()).unwrap_or(()))
                        }));
                    }
                }
            }
            Event::Interrupted => break "interrupted".into(),
            Event::Timeout | Event::Closed => {
                let Exit { status, stderr } = qemu.wait()?;
                let exited = last_line.strip_prefix(PROMPT).is_some_and(is_exit);
                match status.code() {
                    Some(1..) if input_thread.is_none() && !stderr.is_empty() => {
                        bail!("QEMU did not start the image ({status}): {stderr}")
                    }
                    Some(2) if input_thread.is_none() => return Ok(terminal::USAGE),
                    _ if exited && without_exit.try_recv().is_ok() => {
                        break "the input ended".into();
                    }
                    Some(code @ 0..=3) if exited => return Ok(code.try_into()?),
                    Some(0) => break "the machine was reset or switched off".into(),
                    Some(3) => break "the firmware gave up".into(),
                    _ => break format!("QEMU ended with {status} {stderr}").trim().to_string(),
                }
            }
        }
    };
    tell!("\nfirstlight: NO VERDICT: {cause} before the shell's `exit`");
    Ok(Verdict::Incomplete.exit_status())
}

fn is_exit(line: &str) -> bool {
    Command::parse(line) == Ok(Command::Exit)
}

/// Passes standard input on, and leaves the shell when it ends. If it had no `exit` of its own, this
/// calls `without_exit` first.
fn type_input(mut keyboard: File, without_exit: impl FnOnce()) -> io::Result<()> {
    let (mut editor, mut buffer, mut has_exit) = (Editor::default(), [0; 4096], false);
    let mut note = |keys: &[u8]| {
        let lines = keys.iter().filter_map(|&key| editor.press(key, |_| {}));
        has_exit |= lines.filter(|line| is_exit(line)).count() != 0;
    };
    while let Ok(length @ 1..) = io::stdin().read(&mut buffer) {
        note(&buffer[..length]);
        keyboard.write_all(&buffer[..length])?;
    }
    note(b"\r");
    if !has_exit {
        without_exit();
    }
    keyboard.write_all(LEAVE)
}

/// While this lives, the terminal hands over each key at once, and leaves the echo to the shell.
struct SingleKeys(Termios);

impl SingleKeys {
    fn begin() -> io::Result<Option<Self>> {
        if !io::stdin().is_terminal() {
            return Ok(None);
        }
        let before = termios::tcgetattr(io::stdin())?;
        let mut modes = before.clone();
        modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::IEXTEN;
        modes.input_modes -= InputModes::ICRNL;
        modes.special_codes[SpecialCodeIndex::VMIN] = 1;
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &modes)?;
        Ok(Some(Self(before)))
    }
}

impl Drop for SingleKeys {
    fn drop(&mut self) {
        // A terminal that has hung up has no modes to restore.
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}
