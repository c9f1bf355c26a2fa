//! `flash --to`: installs the image on a mounted boot partition, and takes it off again.

mod backup;
mod disk;
mod extlinux;
mod loader;
mod raspberry_pi;
mod script;
#[cfg(test)]
mod tests;
mod text;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use backup::Backup;
use loader::Loader;
use similar::{Algorithm, ChangeTag, capture_diff_slices};

use super::{BUNDLE_NAME, IMAGE_NAME};
use crate::terminal::print_line;

/// A file to write, by its path on the partition.
struct Change {
    path: PathBuf,
    old: Option<Vec<u8>>,
    new: Vec<u8>,
}

pub fn install(folder: &Path, image: &[u8], bundle: Option<&[u8]>, dry_run: bool) -> Result<()> {
    let _lock = disk::lock(folder)?;
    let mut backup = Backup::open(folder)?;
    let changes = plan(folder, &backup, image, bundle)?;
    changes.iter().try_for_each(show)?;
    if dry_run {
        return print_line("Nothing was changed: this is a dry run.");
    }
    let undo =
        format!("firstlight flash --to {} --undo", shlex::try_quote(&folder.to_string_lossy())?);
    let mut write = || {
        backup.add(changes.iter().map(|change| (change.path.as_path(), change.old.as_deref())))?;
        for Change { path, new, .. } in &changes {
            // The other loaders' files are edited, and keep what the user has added since.
            if Loader::of(path) == Some(Loader::Script) {
                keep_edits(folder, &backup, path)?;
            }
            disk::write(&folder.join(path), new)?;
        }
        anyhow::Ok(())
    };
    write().with_context(|| format!("the flash is not complete; repeat it, or run `{undo}`"))?;
    print_line("Written and verified. Unmount the partition before you take it out.")?;
    print_line(format_args!("To restore it: {undo}"))
}

/// In order: each image comes before the file that has it booted.
fn plan(
    folder: &Path,
    backup: &Backup,
    image: &[u8],
    bundle: Option<&[u8]>,
) -> Result<Vec<Change>> {
    // A flash that was cut off may have left a file of the first one missing.
    let mut paths = loader::find(folder)?;
    paths.extend(backup.paths().map(Path::to_path_buf));
    paths.sort();
    paths.dedup();
    let mut changes: Vec<Change> = Vec::new();
    for (loader, path) in paths.into_iter().filter_map(|path| Some((Loader::of(&path)?, path))) {
        for (name, bytes) in
            [(IMAGE_NAME, image)].into_iter().chain(bundle.map(|it| (BUNDLE_NAME, it)))
        {
            let beside = path.with_file_name(name);
            if changes.iter().all(|change| change.path != beside) {
                let old = disk::read(&folder.join(&beside))?;
                changes.push(Change { path: beside, old, new: bytes.to_vec() });
            }
        }
        let base = match edits(folder, backup, &path)? {
            Some(edited) => edited,
            None => backup.original(&path)?.unwrap_or_default(),
        };
        let new = loader.configure(&base, bundle.is_some());
        let new = new.with_context(|| format!("cannot use {}", folder.join(&path).display()))?;
        changes.push(Change { old: disk::read(&folder.join(&path))?, path, new });
    }
    ensure!(
        !changes.is_empty(),
        "{} is not a boot partition: it has neither a Raspberry Pi's config.txt, nor U-Boot's \
         extlinux/extlinux.conf or boot.scr. Is the partition mounted there?",
        folder.display()
    );
    Ok(changes)
}

fn show(Change { path, old, new }: &Change) -> Result<()> {
    let verb = match old {
        None => "create",
        Some(old) if old == new => "keep",
        Some(_) => "change",
    };
    print_line(format_args!("{verb} {} ({} bytes)", path.display(), new.len()))?;
    let Some(loader) = Loader::of(path) else { return Ok(()) };
    let texts = [old.as_deref().unwrap_or_default(), new].map(|bytes| loader.text(bytes));
    let [old, new] = texts.each_ref().map(|text| Vec::from_iter(text.lines()));
    for step in capture_diff_slices(Algorithm::Myers, &old, &new) {
        for line in step.iter_changes(&old, &new).filter(|line| line.tag() != ChangeTag::Equal) {
            print_line(format!("  {} {}", line.tag(), line.value()).trim_end())?;
        }
    }
    Ok(())
}

pub fn undo(folder: &Path) -> Result<()> {
    let _lock = disk::lock(folder)?;
    let backup = Backup::open(folder)?;
    // All are read first, so that a damaged backup stops the undo before it has begun.
    let originals = backup.paths().map(|path| Ok((path, backup.original(path)?)));
    let originals = originals.collect::<Result<Vec<_>>>()?;
    for (path, original) in originals.iter().rev() {
        keep_edits(folder, &backup, path)?;
        match original {
            Some(bytes) => disk::write(&folder.join(path), bytes)?,
            None => disk::remove(&folder.join(path))?,
        }
        let verb = if original.is_some() { "restore" } else { "remove" };
        print_line(format_args!("{verb} {}", path.display()))?;
    }
    print_line(match (originals.is_empty(), backup.discard()?) {
        (true, false) => "There is no flash to undo here.",
        _ => "The files are as they were before the first flash.",
    })
}

/// A loader's file, if it has anything that is neither in the backup nor from a flash.
fn edits(folder: &Path, backup: &Backup, path: &Path) -> Result<Option<Vec<u8>>> {
    let Some(loader) = Loader::of(path) else { return Ok(None) };
    let original = backup.original(path)?.unwrap_or_default();
    let flashed = [false, true].map(|it| loader.configure(&original, it).unwrap_or_default());
    let is_known = |now: &[u8]| {
        backup.has(path) && flashed.iter().chain([&original]).any(|known| known.starts_with(now))
    };
    Ok(disk::read(&folder.join(path))?.filter(|now| !is_known(now)))
}

/// Before a file is replaced, copies it aside if someone has changed it since the flash.
fn keep_edits(folder: &Path, backup: &Backup, path: &Path) -> Result<()> {
    let Some(edited) = edits(folder, backup, path)? else { return Ok(()) };
    let mut names = (1..).map(|number| path.with_added_extension(format!("edited-{number}")));
    let free = names.find(|name| !folder.join(name).exists()).context("no name is free")?;
    disk::write(&folder.join(&free), &edited)?;
    print_line(format_args!(
        "{} was changed after the flash; that version is now {}",
        path.display(),
        free.display()
    ))
}
