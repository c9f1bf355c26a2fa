//! Reads a compiled device tree (DTB).

use std::path::Path;

use anyhow::{Context, Result, ensure};
use firstlight_platform::Board;

use crate::input;

pub(crate) const MAGIC: [u8; 4] = [0xd0, 0x0d, 0xfe, 0xed];
/// The arm64 boot protocol's limit.
pub(crate) const MAX_BYTES: u64 = 2 << 20;

/// The bytes of a file that holds a valid device tree.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let bytes = input::read(path, MAX_BYTES)?;
        ensure!(
            bytes.starts_with(&MAGIC),
            "it is not a DTB: the magic number of a DTB is missing; if it is source, compile it with dtc"
        );
        Board::parse(&bytes)?;
        Ok(bytes)
    };
    read().with_context(|| format!("cannot use {}", path.display()))
}
