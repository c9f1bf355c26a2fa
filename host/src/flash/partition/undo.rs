//! `flash --undo`: takes out what the flashes changed, and leaves what others have changed since.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::backup::{self, Backup};
use super::loader::Loader;
use super::unflashed::{self, File, State};
use super::{Print, disk, script};

/// Undoes the flashes on the partition at `folder`, and describes each change to `print`.
pub fn undo(folder: &Path, print: Print<'_>) -> Result<()> {
    let _lock = disk::lock(folder)?;
    let backup = Backup::open(folder)?;
    // All are read first, so that a damaged backup stops the undo before it has begun.
    let mut files = unflashed::examine_partition(folder, &backup)?;
    files.retain(|file| backup.has(&file.path) || file.now != file.unflashed);
    for File { path, now, unflashed, .. } in &files {
        ensure!(
            Loader::of(path) != Some(Loader::Script)
                || now.as_deref().is_none_or(script::was_added)
                || unflashed.is_some(),
            "{} is firstlight's, and the copy of yours was deleted with {}: put your script back, \
             or delete this one, and undo again",
            folder.join(path).display(),
            backup::FOLDER
        );
    }
    // The loaders' files go first, so that none is left naming a deleted image.
    files.iter().rev().try_for_each(|file| restore(folder, file, print))?;
    print(match (files.is_empty(), backup.discard()?) {
        (true, false) => "There is no flash to undo here.",
        _ => "The flash is undone. Anything that others have changed since is kept.",
    })
}

fn restore(folder: &Path, file: &File, print: Print<'_>) -> Result<()> {
    let (full_path, name) = (folder.join(&file.path), file.path.display());
    if file.state == State::Unreachable {
        return print(&format!("skip {name}: it or its folder has been replaced or deleted"));
    }
    copy_aside(folder, file, print)?;
    match &file.unflashed {
        _ if file.now == file.unflashed => disk::remove_temporary(&full_path)?,
        Some(bytes) => disk::write(&full_path, bytes)?,
        None => disk::remove(&full_path)?,
    }
    print(&match (file.state, &file.unflashed) {
        (State::Foreign, Some(_)) => format!("leave {name}: it has been replaced since the flash"),
        (State::Foreign, None) => format!("skip {name}: it has been deleted since the flash"),
        (State::Edited, _) => format!("change {name}: only the flash's lines are taken out"),
        (_, Some(_)) => format!("restore {name}"),
        (_, None) => format!("remove {name}"),
    })
}

/// Before a file is replaced, saves it if it has someone's changes that cannot be carried over.
pub(crate) fn copy_aside(folder: &Path, file: &File, print: Print<'_>) -> Result<()> {
    let (State::Inseparable, Some(bytes)) = (file.state, &file.now) else { return Ok(()) };
    let mut names = disk::aside_names(&file.path);
    let free = names.find(|name| !folder.join(name).exists()).context("no name is free")?;
    disk::write(&folder.join(&free), bytes)?;
    print(&format!(
        "{} was changed after the flash; that version is now {}",
        file.path.display(),
        free.display()
    ))
}
