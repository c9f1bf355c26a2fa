//! Files on a card that may be pulled out at any moment.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Advice, fadvise};

use super::loader::Loader;
use crate::input;

const TEMPORARY: &str = "firstlight-new";
/// Well above the most that a flash takes, so that whatever it makes of that can be undone.
const MAX_LOADER_BYTES: u64 = 16 << 20;
/// The most that any other file may have, such as a model's bundle. It is FAT's limit too.
const MAX_BYTES: u64 = 4 << 30;

/// Keeps a second flash out of `folder` while the result lives.
pub(crate) fn lock(folder: &Path) -> Result<File> {
    let name = folder.display();
    let handle = File::open(folder).with_context(|| format!("cannot open {name}"))?;
    ensure!(
        folder.is_dir(),
        "{name} is not a folder: mount the boot partition, and give its folder"
    );
    // Some file systems have no locks, which is no reason to refuse them.
    if let Err(TryLockError::WouldBlock) = handle.try_lock() {
        bail!("another flash is at work in {name}");
    }
    Ok(handle)
}

/// The file's bytes, or `None` if there is no such file.
pub(crate) fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    let read = || match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        metadata => {
            ensure!(metadata?.is_file(), "it is a link or a folder, which could not be restored");
            let limit = if Loader::of(path).is_some() { MAX_LOADER_BYTES } else { MAX_BYTES };
            input::read(path, limit).map(Some)
        }
    };
    read().with_context(|| format!("cannot use {}", path.display()))
}

/// Whether `path` in `folder` is a file or could become one, with no link on the way to it.
pub(crate) fn is_reachable(folder: &Path, path: &Path) -> bool {
    let kind_of = |path: &Path| fs::symlink_metadata(folder.join(path)).map(|it| it.file_type());
    let mut parents = path.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty());
    // Any error but a missing folder is for the caller to meet, and to report.
    parents.all(|parent| {
        kind_of(parent).map_or_else(|why| why.kind() != ErrorKind::NotFound, |it| it.is_dir())
    }) && !kind_of(path).is_ok_and(|kind| !kind.is_file())
}

/// The names under which versions of a file are saved, in order.
pub(crate) fn aside_names(path: &Path) -> impl Iterator<Item = PathBuf> {
    (1..).map(|number| path.with_added_extension(format!("edited-{number}")))
}

/// Where a file is written before it takes its place. The name is fixed, so that what an
/// interrupted write leaves is found again.
fn temporary_of(path: &Path) -> PathBuf {
    path.with_added_extension(TEMPORARY)
}

pub(crate) fn is_temporary(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == TEMPORARY)
}

/// Removes what an interrupted write of this file has left.
pub(crate) fn remove_temporary(path: &Path) -> Result<()> {
    let temporary = temporary_of(path);
    if temporary.exists() { remove(&temporary) } else { Ok(()) }
}

/// Replaces a file in one step, with bytes that have been read back from the medium.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let temporary = temporary_of(path);
    let write = || {
        remove_file(&temporary)?;
        let mut file = File::create_new(&temporary)?;
        file.write_all(bytes)?;
        if let Ok(old) = fs::metadata(path) {
            // FAT has no permissions, and may refuse to set any.
            let _ = file.set_permissions(old.permissions());
        }
        file.sync_all()?;
        // Or the read would come from memory.
        fadvise(&file, 0, None, Advice::DontNeed)?;
        ensure!(
            fs::read(&temporary)? == bytes,
            "it does not read back as it was written; the card may be faulty"
        );
        fs::rename(&temporary, path)?;
        Ok(sync_folder_of(path)?)
    };
    let written = write().inspect_err(|_| drop(fs::remove_file(&temporary)));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Removes a file if it is there, and its temporary file.
pub(crate) fn remove(path: &Path) -> Result<()> {
    let removed = remove_file(&temporary_of(path)).and_then(|()| remove_file(path));
    removed
        .and_then(|()| sync_folder_of(path))
        .with_context(|| format!("cannot remove {}", path.display()))
}

fn remove_file(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

pub(crate) fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(path.parent().unwrap_or(path))?.sync_all()
}
