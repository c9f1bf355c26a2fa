//! The user's cache folder. What is made from the command's own contents is named by their hash.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::output::PendingFile;

pub(crate) fn folder() -> Result<PathBuf> {
    let all = dirs::cache_dir().context("there is no cache folder: set XDG_CACHE_HOME or HOME")?;
    Ok(all.join("firstlight"))
}

/// The file name for something called `name`, made from these `parts`.
pub(crate) fn name_for<'a>(name: &str, parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update(part.len().to_le_bytes());
        hash.update(part);
    }
    let digits: String = hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{name}-{digits}")
}

/// A file with these bytes, for QEMU to open. It appears whole or not at all.
pub(crate) fn file(name: &str, bytes: &[u8]) -> Result<PathBuf> {
    let path = folder()?.join(name_for(name, [bytes]));
    if !fs::read(&path).is_ok_and(|kept| kept == bytes) {
        let folder = path.parent().unwrap_or(&path);
        let write = || -> std::io::Result<()> {
            fs::create_dir_all(folder)?;
            PendingFile::new(&path, bytes)?.commit()
        };
        write().with_context(|| {
            format!(
                "cannot write to {}; set XDG_CACHE_HOME to a folder that you can write to",
                folder.display()
            )
        })?;
    }
    Ok(path)
}
