//! The scripts and sources that build QEMU and fetch device trees. They are embedded in this library.

use std::ffi::OsStr;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cache::hash;
use crate::{child, scratch};

/// The files, by their paths in the repository.
const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/recipe.rs"));

/// The hash of those that QEMU is built from. `scripts/qemu.sh` gets the same from `sha256sum`.
pub(crate) fn hash_of_qemu() -> String {
    let mut files = Vec::from_iter(FILES.iter().filter(|(name, _)| *name != "scripts/fetch-dtbs"));
    files.sort_by_key(|(name, _)| name);
    let list =
        String::from_iter(files.iter().map(|(name, bytes)| format!("{}  {name}\n", hash(bytes))));
    hash(list.as_bytes())
}

/// Runs bash with these arguments, in a copy of the files. The script says what went wrong.
pub(crate) fn run(arguments: &[&OsStr]) -> Result<()> {
    let copy = scratch::Folder::new()?;
    for (name, bytes) in FILES {
        let path = copy.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::write(path, bytes)?;
    }
    let mut bash = Command::new("bash");
    // The user's relative path has to survive the change of folder.
    if let Some(tarball) =
        std::env::var_os("FIRSTLIGHT_QEMU_TARBALL").filter(|path| !path.is_empty())
    {
        bash.env("FIRSTLIGHT_QEMU_TARBALL", std::path::absolute(tarball)?);
    }
    let status = child::script(bash.args(arguments).current_dir(copy.path()));
    ensure!(status.context("cannot run bash")?.success(), "the step above failed");
    Ok(())
}

/// Installs a Debian package, unless it is there.
pub(crate) fn need_package(name: &str) -> Result<()> {
    run(&["-c", "source scripts/packages.sh && need_packages \"$0\"", name].map(OsStr::new))
}
