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

/// The SHA-256 of `bytes`, as `sha256sum` prints it.
pub(crate) fn hash(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A file with these bytes, for QEMU to open. It appears whole or not at all.
pub(crate) fn file(name: &str, bytes: &[u8]) -> Result<PathBuf> {
    let path = folder()?.join(format!("{name}-{:.16}", hash(bytes)));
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
