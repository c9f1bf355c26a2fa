//! The file of `--log`.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::scratch;

/// An earlier log stays until this one begins. From then on, each write goes straight to the file.
pub(crate) struct Log {
    path: PathBuf,
    state: State,
}

enum State {
    Untouched,
    Open(File),
    /// What has been written waits in this temporary file.
    HeldBack(File),
    /// It could not be written, and the user has been told.
    Failed,
}

impl Log {
    pub(crate) fn new(path: &Path) -> Self {
        Self { path: path.into(), state: State::Untouched }
    }

    /// Keeps the earlier log until [`Self::finish`]. This is for a log that is made from a saved
    /// one, which may yet be refused, and which a kill does not lose.
    pub(crate) fn hold_back(&mut self) -> Result<()> {
        self.state = State::HeldBack(scratch::file()?);
        Ok(())
    }

    /// Drops the earlier log, unless that has been done.
    pub(crate) fn begin(&mut self) {
        if let State::Untouched = self.state {
            match super::open(&self.path) {
                Ok(file) => self.state = State::Open(file),
                Err(error) => self.fail(&error),
            }
        }
    }

    /// A log that cannot be written ends there, and the run goes on to its verdict.
    pub(crate) fn write(&mut self, bytes: &[u8]) {
        self.begin();
        if let State::Open(file) | State::HeldBack(file) = &mut self.state
            && let Err(error) = file.write_all(bytes)
        {
            self.fail(&error);
        }
    }

    /// Leaves this run's log in the file, even if that is empty.
    pub(crate) fn finish(mut self) {
        self.begin();
        if let State::HeldBack(held) = &mut self.state
            && let Err(error) =
                held.rewind().and_then(|()| io::copy(held, &mut super::open(&self.path)?))
        {
            self.fail(&error);
        }
    }

    fn fail(&mut self, error: &io::Error) {
        super::fail(&self.path, error);
        self.state = State::Failed;
    }
}
