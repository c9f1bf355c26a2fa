//! The file of `run --trace`. The emulator writes it; this begins it before, and repairs its end after.

use std::path::Path;

use anyhow::{Context, Result};
use firstlight_emulator::trace::{MAX_BYTES, TraceFile};

use crate::notice::tell;

/// A trace that is mended when this is dropped, which has to be after QEMU has gone.
pub(crate) struct Timeline<'a>(&'a Path);

impl<'a> Timeline<'a> {
    /// Starts it empty, so that it is valid even if QEMU never starts.
    pub(crate) fn begin(path: &'a Path) -> Result<Self> {
        TraceFile::create(path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self(path))
    }
}

impl Drop for Timeline<'_> {
    fn drop(&mut self) {
        let name = self.0.display();
        match TraceFile::mend(self.0) {
            Ok(true) => {}
            Ok(false) => tell!(
                "firstlight: {name} stops early: it reached {} MiB, or could not be written",
                MAX_BYTES >> 20
            ),
            Err(error) => tell!("firstlight: cannot finish {name}: {error}"),
        }
    }
}
