//! The user's command that cycles a board's power.

use std::io;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// How long the command may take.
const MAX_TIME: Duration = Duration::from_secs(120);

/// The command runs while the console is being read, since the board may boot before it has ended.
pub(super) struct PowerSwitch {
    /// Exactly as the user gave it. Nothing is ever put into it, or into its environment.
    command: String,
    running: Option<(Child, Instant)>,
    failure: Option<String>,
}

impl PowerSwitch {
    pub(super) fn new(command: &str) -> Self {
        Self { command: command.into(), running: None, failure: None }
    }

    /// Starts the command. It is not killed with this process, which would leave the board switched off.
    pub(super) fn start(&mut self) -> Result<(), String> {
        let mut shell = Command::new("/bin/sh");
        // Standard output has the log.
        shell.args(["-c", &self.command]).stdin(Stdio::null()).stdout(io::stderr());
        let child = shell.spawn().map_err(|why| format!("--power-cycle cannot be run: {why}"))?;
        self.running = Some((child, Instant::now()));
        Ok(())
    }

    /// Whether the command is still running, or why it has failed.
    pub(super) fn is_running(&mut self) -> Result<bool, String> {
        let Some((child, started)) = &mut self.running else { return Ok(false) };
        let failure = match child.try_wait() {
            Ok(None) if started.elapsed() < MAX_TIME => return Ok(true),
            Ok(None) => Some(format!("did not end in {MAX_TIME:?}")),
            Ok(Some(status)) => (!status.success()).then(|| format!("failed ({status})")),
            Err(why) => Some(format!("was lost ({why})")),
        };
        self.running = None;
        self.failure = failure.map(|how| format!("the command of --power-cycle {how}"));
        self.failure.clone().map_or(Ok(false), Err)
    }

    /// What went wrong, unless the command has ended well or was never run.
    pub(super) fn problem(&self) -> Option<String> {
        let unfinished =
            self.running.as_ref().map(|_| "the command of --power-cycle has not ended");
        self.failure.clone().or(unfinished.map(String::from))
    }
}
