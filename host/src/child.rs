//! Child processes that do not outlive this one, however it ends. Nor do their own children.

use std::io::{self, PipeWriter};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Output, Stdio};

use rustix::process::{Signal, set_parent_process_death_signal};

/// From Linux's `fcntl.h`: chooses the signal that `O_ASYNC` sends.
const F_SETSIG: libc::c_int = 10;

/// The write end of a pipe that a child's process group has the read end of. When it closes, by a
/// drop or by our death, the kernel kills that group.
pub(crate) struct KillOnDrop {
    _pipe: PipeWriter,
}

/// Starts a command in a process group of its own, where the terminal's Ctrl-C does not reach it.
pub(crate) fn spawn(mut command: Command) -> io::Result<(Child, KillOnDrop)> {
    let (theirs, ours) = io::pipe()?;
    let attach = move || {
        let pipe = theirs.as_raw_fd();
        // SAFETY: these calls take no pointer, and the closure owns the descriptor.
        unsafe {
            libc::fcntl(pipe, libc::F_SETOWN, -libc::getpid());
            libc::fcntl(pipe, F_SETSIG, libc::SIGKILL);
            libc::fcntl(pipe, libc::F_SETFL, libc::O_ASYNC);
            libc::fcntl(pipe, libc::F_SETFD, 0);
        }
        // For a child that closes its descriptors, or a sandbox that refuses the calls above.
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    };
    // SAFETY: the closure only makes system calls, and allocates nothing.
    unsafe { command.pre_exec(attach) };
    Ok((command.process_group(0).spawn()?, KillOnDrop { _pipe: ours }))
}

/// Runs a command without input to its end, and returns what it printed.
pub(crate) fn output(mut command: Command) -> io::Result<Output> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (child, _kill_on_drop) = spawn(command)?;
    child.wait_with_output()
}

/// Runs a script to its end. It shares the terminal, where `sudo` may ask for a password, and if this
/// process dies it gets SIGTERM, so that it can finish an installation and clean up.
pub(crate) fn script(command: &mut Command) -> io::Result<ExitStatus> {
    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) };
    command.stdin(Stdio::null()).status()
}
