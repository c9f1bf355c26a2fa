//! QEMU: building ours, its command line, and the running process.

mod checksums;
mod command;
mod first_silicon;
mod machine;
mod machines;
mod models;
mod process;
mod recipe;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use checksums::Checksums;
pub(crate) use command::Launch;
pub use machine::Machine;
pub(crate) use machines::{Purpose, RK3588};
pub use models::Model;
pub(crate) use models::{check as check_model, library_failure};
pub use process::{Exit, Process};

use crate::cache;
use crate::notice::tell;

const PROGRAM: &str = "qemu-system-aarch64";
const CHECKSUMS: &str = "SHA256SUMS";

/// The name of our QEMU's folder, in the cache and in a release.
fn folder_name() -> String {
    format!("qemu-{:.16}", recipe::hash_of_qemu())
}

/// Our QEMU's folder beside the command, if this is a release.
fn released() -> Option<PathBuf> {
    let folder = env::current_exe().ok()?.with_file_name(folder_name());
    folder.join(PROGRAM).exists().then_some(folder)
}

fn cached() -> Result<PathBuf> {
    Ok(cache::folder()?.join(folder_name()))
}

/// Where our QEMU is, or will be once it is built.
pub fn ours() -> Result<PathBuf> {
    Ok(released().map_or_else(cached, Ok)?.join(PROGRAM))
}

fn is_set_up() -> bool {
    released().map_or_else(cached, Ok).and_then(|folder| checked(&folder)).is_ok()
}

/// Our QEMU, built first if it is not in the cache or is damaged there.
pub fn setup() -> Result<PathBuf> {
    if let Some(folder) = released() {
        return checked(&folder).context("unpack the release archive again");
    }
    let folder = cached()?;
    match checked(&folder) {
        Ok(program) => return Ok(program),
        Err(damage) if folder.exists() => tell!("firstlight: {damage:#}; building QEMU again"),
        Err(_) => {}
    }
    let arguments = ["scripts/build-qemu".as_ref(), "emulator/qemu".as_ref(), folder.as_os_str()];
    recipe::run(&arguments).context("QEMU was not built")?;
    checked(&folder).with_context(|| format!("delete {}, and try again", folder.display()))
}

/// The program in `folder`, if it is as it was built. A damaged one could crash or hang, and the chip
/// would get the blame. A program that has only lost its right to run gets that back.
fn checked(folder: &Path) -> Result<PathBuf> {
    let files = Checksums::read(folder, &folder.join(CHECKSUMS), PROGRAM)?.verify(|_| true)?;
    for program in files.iter().filter(|file| file.ends_with(PROGRAM)) {
        if program.metadata()?.permissions().mode() & 0o100 == 0 {
            fs::set_permissions(program, PermissionsExt::from_mode(0o755))
                .with_context(|| format!("cannot make {} executable", program.display()))?;
        }
    }
    Ok(folder.join(PROGRAM))
}
