//! Temporary files and folders that not even SIGKILL leaves behind.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use tempfile::TempDir;

/// A file without a name in any folder.
pub(crate) fn file() -> Result<File> {
    tempfile::tempfile().context("cannot make a temporary file: set TMPDIR")
}

/// A temporary file that a child process can open too, for as long as this lives.
pub(crate) struct Scratch {
    _file: File,
    path: PathBuf,
}

impl Scratch {
    pub(crate) fn new() -> Result<Self> {
        let (file, process) =
            (file()?, fs::canonicalize("/proc/self").context("/proc is missing")?);
        Ok(Self { path: process.join(format!("fd/{}", file.as_raw_fd())), _file: file })
    }

    pub(crate) fn holding(bytes: &[u8]) -> Result<Self> {
        let scratch = Self::new()?;
        fs::write(scratch.path(), bytes).context("cannot write a temporary file: set TMPDIR")?;
        Ok(scratch)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

/// A temporary folder. It cannot be without a name, so a process stands by to remove it if this one dies.
pub(crate) struct Folder {
    folder: TempDir,
    remover: Child,
}

impl Folder {
    pub(crate) fn new() -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder: set TMPDIR")?;
        // Its input ends when we do. In a group of its own, it outlives the terminal's Ctrl-C.
        let mut remover = Command::new("/bin/sh");
        remover.args(["-c", r#"read -r _; rm -rf -- "$0""#]).arg(folder.path()).process_group(0);
        remover.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { remover: remover.spawn().context("cannot run /bin/sh")?, folder })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.remover.wait();
    }
}
