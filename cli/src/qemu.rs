//! QEMU: building ours, its command line, and the running process.

mod command;
mod machines;
mod process;
mod recipe;

use std::path::PathBuf;

use anyhow::{Context, Result};
pub use command::Launch;
pub use process::{Event, Process};

use crate::cache;

/// Where our QEMU is, or will be once it is built.
pub fn ours() -> Result<PathBuf> {
    Ok(cache::path_for("qemu", recipe::of_qemu())?.join("qemu-system-aarch64"))
}

/// Our QEMU, built first if it is not in the cache.
pub fn setup() -> Result<PathBuf> {
    let binary = ours()?;
    if let (false, Some(folder)) = (binary.exists(), binary.parent()) {
        let arguments =
            ["scripts/build-qemu".as_ref(), "emulator/qemu".as_ref(), folder.as_os_str()];
        recipe::run(&arguments).context("QEMU was not built")?;
    }
    Ok(binary)
}
