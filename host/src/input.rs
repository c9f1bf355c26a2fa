//! Reads the user's files.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};

/// A whole file of at most `limit` bytes, which is whole MiB. The caller's error names the file.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    // A pipe or a device has no length to look at first.
    let fits = file.metadata()?.len() <= limit
        && file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit;
    ensure!(fits, "it is larger than {} MiB", limit >> 20);
    Ok(bytes)
}

/// A saved text file: UTF-8, or UTF-16 with a byte-order mark.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
