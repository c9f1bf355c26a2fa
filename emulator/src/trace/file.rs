//! The trace's file. Nothing tells the emulator that the run is over, so each write ends the JSON,
//! and the next one overwrites that ending.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::{Events, SEPARATOR};

/// The size at which a trace stops growing.
pub const MAX_BYTES: u64 = 256 << 20;

const HEAD: &str = r#"{"displayTimeUnit":"ns","traceEvents":[
{"ph":"M","name":"process_name","pid":1,"args":{"name":"SoC"}}"#;
// These have the same length, so a full disk has room for the second.
const WHOLE: &str = "\n],\"whole\":true }\n";
const CUT: &str = "\n],\"whole\":false}\n";
/// More than the longest event.
const TAIL_BYTES: u64 = 4096;

/// A trace that is being written.
pub struct TraceFile {
    file: File,
    /// Where the last event ends, or `None` once no more can be added.
    end: Option<u64>,
}

impl TraceFile {
    /// Makes a trace in which nothing has happened.
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut events = Events(HEAD.into());
        events.name_tracks();
        let (file, end) = (File::create(path)?, events.0.len() as u64);
        file.write_all_at((events.0 + WHOLE).as_bytes(), 0)?;
        Ok(Self { file, end: Some(end) })
    }

    /// Moves the events into the file. If they do not fit, the trace ends here, and says so.
    pub(crate) fn append(&mut self, Events(text): &mut Events) {
        if let Some(end) = self.end.filter(|_| !text.is_empty()) {
            let new_end = end + text.len() as u64;
            text.push_str(WHOLE);
            let fits = end + text.len() as u64 <= MAX_BYTES
                && self.file.write_all_at(text.as_bytes(), end).is_ok();
            self.end = fits.then_some(new_end);
            if !fits {
                // The emulator cannot report an error here. `mend` will meet the same one, and return it.
                let _ = end_at(&self.file, end, CUT);
            }
        }
        text.clear();
    }

    /// Drops the torn event of a writer that was killed in the middle of a write. Returns `false` if
    /// the trace had stopped before that, for lack of room.
    pub fn mend(path: &Path) -> io::Result<bool> {
        let file = File::options().read(true).write(true).open(path)?;
        let length = file.metadata()?.len();
        let start = length.saturating_sub(TAIL_BYTES);
        let mut tail = vec![0; crate::cast::index(length - start)];
        file.read_exact_at(&mut tail, start)?;
        let ends_with =
            |ending: &str| tail.strip_suffix(ending.as_bytes()).is_some_and(|t| t.ends_with(b"}}"));
        if ends_with(CUT) {
            return Ok(false);
        } else if !ends_with(WHOLE) {
            match tail.windows(SEPARATOR.len()).rposition(|bytes| bytes == SEPARATOR.as_bytes()) {
                Some(last) => end_at(&file, start + last as u64, WHOLE)?,
                None => drop(Self::create(path)?),
            }
        }
        Ok(true)
    }
}

fn end_at(file: &File, end: u64, ending: &str) -> io::Result<()> {
    file.set_len(end + ending.len() as u64)?;
    file.write_all_at(ending.as_bytes(), end)
}
