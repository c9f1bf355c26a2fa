//! Works out what each file would be if no flash had touched it, with everyone else's changes kept.
//! An undo writes that, and a flash starts from it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::backup::Backup;
use super::loader::{self, Loader};
use super::{disk, format_1, script, search, text};
use crate::flash::{BUNDLE_NAME, EFI_NAME, PAYLOADS};

/// A file that loses its end in a power cut keeps whole sectors.
const SECTOR: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    /// As a flash left it, or as it was before.
    Intact,
    /// Someone has edited the loader's text since, and the flash's lines are still in it.
    Edited,
    /// It has nothing from a flash: someone has replaced or deleted it, or no flash has written it.
    Foreign,
    /// It is damaged, or is our script with someone's edits. It has to be copied aside.
    Inseparable,
    /// Its folder is gone, or a link or a folder has taken its place.
    Unreachable,
}

pub(crate) struct File {
    /// On the partition.
    pub path: PathBuf,
    pub state: State,
    pub now: Option<Vec<u8>>,
    /// What it would have without any flash. `None` if it would not exist.
    pub unflashed: Option<Vec<u8>>,
}

/// Every file that a flash has written or would write. The loaders' files come last.
pub(crate) fn examine_partition(folder: &Path, backup: &Backup) -> Result<Vec<File>> {
    let recorded = Vec::from_iter(backup.paths().map(Path::to_path_buf));
    // What stops a flash from finding its loader need not stop an undo.
    let found = search::find(folder).unwrap_or_default();
    let mut paths = Vec::from_iter(found.iter().map(|path| backup.spelling_of(path)));
    paths.extend(recorded.iter().filter(|path| Loader::of(path).is_some()).cloned());
    let mut loaders = examine_all(folder, backup, paths)?;

    // A deleted file is put back, unless the system has moved on to another.
    if loaders.iter().any(|file| file.state == State::Foreign && file.now.is_some()) {
        for file in loaders.iter_mut().filter(|file| file.now.is_none()) {
            if file.state == State::Intact {
                (file.state, file.unflashed) = (State::Foreign, None);
            }
        }
    }

    let beside = |file: &File| PAYLOADS.map(|name| file.path.with_file_name(name));
    let mut paths = Vec::from_iter(loaders.iter().flat_map(beside));
    if search::starts_by_uefi(folder).unwrap_or_default() {
        paths.extend([BUNDLE_NAME, EFI_NAME].map(|name| backup.spelling_of(Path::new(name))));
    }
    paths.extend(recorded.into_iter().filter(|path| Loader::of(path).is_none()));
    let mut files = examine_all(folder, backup, paths)?;
    // Where the record has been deleted, the loader's file shows that a flash was here.
    let unrecorded = loaders.iter().filter(|file| !backup.has(&file.path));
    let flashed = Vec::from_iter(unrecorded.filter(|it| it.now != it.unflashed).flat_map(beside));
    for file in files.iter_mut().filter(|it| flashed.contains(&it.path) && !backup.has(&it.path)) {
        if file.now.as_ref().is_some_and(|now| format_1::looks_written(&file.path, now)) {
            (file.state, file.unflashed) = (State::Intact, None);
        }
    }
    files.extend(loaders);
    Ok(files)
}

fn examine_all(folder: &Path, backup: &Backup, mut paths: Vec<PathBuf>) -> Result<Vec<File>> {
    paths.sort();
    paths.dedup();
    paths.into_iter().map(|path| examine(folder, backup, path)).collect()
}

fn examine(folder: &Path, backup: &Backup, path: PathBuf) -> Result<File> {
    if !disk::is_reachable(folder, &path) {
        return Ok(File { path, state: State::Unreachable, now: None, unflashed: None });
    }
    let (now, original) = (disk::read(&folder.join(&path))?, backup.original(&path)?);
    let (state, unflashed) = match now.as_deref() {
        Some(now) if Some(now) != original.as_deref() => separate(backup, &path, now, original),
        _ => (State::Intact, original),
    };
    Ok(File { path, state, now, unflashed })
}

/// For a file that is there, and differs from the backup's `original`.
fn separate(
    backup: &Backup,
    path: &Path,
    now: &[u8],
    original: Option<Vec<u8>>,
) -> (State, Option<Vec<u8>>) {
    let foreign = || (State::Foreign, Some(now.to_vec()));
    let (is_recorded, before) = (backup.has(path), original.as_deref().unwrap_or_default());
    if backup.wrote(path, now) || is_recorded && is_cut_short(path, now, before) {
        return (State::Intact, original);
    }
    match Loader::of(path) {
        None => foreign(),
        Some(Loader::Script) if script::is_untouched(now) => (State::Intact, original),
        Some(Loader::Script) if !is_recorded && script::is_marked(now) => (State::Intact, original),
        Some(Loader::Script) => {
            let is_derived = text::mentions_firstlight(now) && !text::mentions_firstlight(before);
            if is_recorded && is_derived { (State::Inseparable, original) } else { foreign() }
        }
        Some(_) if is_recorded && loader::is_binary(now) => (State::Inseparable, original),
        Some(loader) => {
            match loader.take_out(now, is_recorded.then_some(before), backup.added(path)) {
                None => foreign(),
                Some(rest) if rest == before => (State::Intact, original),
                Some(rest) => (State::Edited, Some(rest)),
            }
        }
    }
}

/// Whether this is what a power cut leaves of the file: its start, perhaps followed by zeros.
fn is_cut_short(path: &Path, now: &[u8], original: &[u8]) -> bool {
    let kept = &now[..now.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
    let Some(loader) = Loader::of(path) else { return kept.is_empty() };
    if loader == Loader::Script && script::is_start_of_ours(kept) {
        return true;
    }
    // Someone who deletes the last lines of a text leaves whole ones.
    let is_text = loader != Loader::Script || script::odroid_heading(now).is_some();
    if is_text && now.ends_with(b"\n") && !now.len().is_multiple_of(SECTOR) {
        return false;
    }
    let flashed = [false, true].map(|it| loader.predicted_flash(original, it).unwrap_or_default());
    original.starts_with(kept) || flashed.iter().any(|whole| whole.starts_with(kept))
}
