//! QEMU: building ours, its command line, and the running process.

mod command;
mod process;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
pub use command::{LOAD_ADDRESS, command_line};
pub use process::{Event, Process};

use crate::cache;

/// The files that QEMU is built from, by their paths in the repository.
const RECIPE: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/recipe.rs"));

/// Where our QEMU is, or will be once it is built. A release has it beside the command, in a folder
/// with the name that it would have in the cache.
pub fn ours() -> Result<PathBuf> {
    let parts = RECIPE.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]);
    let binary = Path::new(&cache::name_for("qemu", parts)).join("qemu-system-aarch64");
    match env::current_exe().map(|command| command.with_file_name(&binary)) {
        Ok(released) if released.exists() => Ok(released),
        _ => Ok(cache::folder()?.join(binary)),
    }
}

/// Our QEMU, built first if it is not in the cache.
pub fn setup() -> Result<PathBuf> {
    let binary = ours()?;
    if !binary.exists() {
        let recipe = tempfile::tempdir().context("cannot make a temporary folder: set TMPDIR")?;
        for (name, bytes) in RECIPE {
            let path = recipe.path().join(name);
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            fs::write(path, bytes)?;
        }
        let mut build = Command::new("bash");
        build.args(["scripts/build-qemu", "emulator/qemu"].map(|name| recipe.path().join(name)));
        let status = build.args(binary.parent()).stdin(Stdio::null()).status();
        ensure!(
            status.context("cannot run bash, which builds QEMU")?.success(),
            "QEMU was not built"
        );
    }
    Ok(binary)
}
