//! QEMU: building ours, its command line, and the running process.

mod command;
mod first_silicon;
mod machines;
mod models;
mod process;
mod recipe;

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use command::Launch;
pub use models::{Model, blame};
pub use process::Process;

use crate::cache;

/// Where our QEMU is, or will be once it is built. A release has it beside the command, in a folder
/// with the name that it would have in the cache.
pub fn ours() -> Result<PathBuf> {
    let binary = Path::new(&cache::name_for("qemu", recipe::of_qemu())).join("qemu-system-aarch64");
    match env::current_exe().map(|command| command.with_file_name(&binary)) {
        Ok(released) if released.exists() => Ok(released),
        _ => Ok(cache::folder()?.join(binary)),
    }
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
