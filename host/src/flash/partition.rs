//! `flash --to`: installs the image on a mounted boot partition, and takes it off again.

mod backup;
mod card;
mod console;
mod disk;
mod efi;
mod extlinux;
mod fit;
mod format_1;
mod loader;
mod overlay;
mod raspberry_pi;
mod script;
mod search;
mod setup;
#[cfg(test)]
mod tests;
mod text;
mod text_format;
mod tree;
mod undo;
mod unflashed;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use backup::{Backup, FileVersions};
use card::{Card, MAX_TEXT_BYTES};
use loader::{Loader, plain_text};
use setup::Setup;
use similar::{Algorithm, ChangeTag, capture_diff_slices};
use tree::Tree;
pub use undo::undo;
use unflashed::{File, State};

use super::{BUNDLE_NAME, IMAGE_NAME, TREE_NAME};
use crate::image::Image;

/// Amlogic's U-Boot, and so Hardkernel's, moves an image to the start of RAM plus its `text_offset`.
/// The firmware keeps the first 16 MiB, and the device tree is loaded right behind those.
const AMLOGIC_TEXT_OFFSET: u64 = 18 << 20;

/// Takes one line of the account of what is done to the partition.
type Print<'a> = &'a dyn Fn(&str) -> Result<()>;

/// A file to write.
struct Change<'a> {
    file: &'a File,
    new: Vec<u8>,
}

/// Installs the image and its bundle on the partition at `folder`, and describes each change to
/// `print`. A dry run only describes them.
pub fn install(
    folder: &Path,
    mut image: Image,
    bundle: Option<&[u8]>,
    dry_run: bool,
    print: Print<'_>,
) -> Result<()> {
    let _lock = disk::lock(folder)?;
    let mut backup = Backup::open(folder)?;
    let files = unflashed::examine_partition(folder, &backup)?;
    let (changes, descriptions) = match search::starts_by_uefi(folder)? {
        true => (efi::plan(&files, &image, bundle)?, efi::instructions(folder)?),
        false => plan_for_loaders(folder, &backup, &files, &mut image, bundle)?,
    };
    if let Some(change) = changes.iter().find(|change| change.file.state == State::Unreachable) {
        let path = folder.join(&change.file.path);
        bail!(
            "cannot use {}: it is a link or a folder, which could not be restored",
            path.display()
        );
    }
    changes.iter().try_for_each(|change| show(change, print))?;
    descriptions.iter().try_for_each(|line| print(line))?;
    if dry_run {
        return print("Nothing was changed: this is a dry run.");
    }
    let undo =
        format!("firstlight flash --to {} --undo", shlex::try_quote(&folder.to_string_lossy())?);
    let versions =
        Vec::from_iter(files.iter().filter_map(|file| versions_of(file, &changes, &backup)));
    let mut write = || {
        backup.update(&versions)?;
        for Change { file, new } in &changes {
            undo::copy_aside(folder, file, print)?;
            disk::write(&folder.join(&file.path), new)?;
        }
        anyhow::Ok(())
    };
    write().with_context(|| format!("the flash is not complete; repeat it, or run `{undo}`"))?;
    print("Written and verified. Unmount the partition before you take it out.")?;
    print(&format!("To restore it: {undo}"))
}

/// The changes that have the partition's loaders boot the image, and a description of each boot.
fn plan_for_loaders<'a>(
    folder: &Path,
    backup: &Backup,
    files: &'a [File],
    image: &mut Image,
    bundle: Option<&[u8]>,
) -> Result<(Vec<Change<'a>>, Vec<String>)> {
    let (mut setups, mut descriptions) = (Vec::new(), Vec::new());
    for (file, loader) in loaders_in_use(folder, backup, files)? {
        let (setup, description) = set_up(folder, file, loader, image, bundle.is_some())
            .with_context(|| format!("cannot use {}", folder.join(&file.path).display()))?;
        setups.push((file, setup));
        descriptions.push(format!("By {}, {description}.", file.path.display()));
    }
    Ok((plan(files, &setups, &image.flat, bundle), descriptions))
}

fn loaders_in_use<'a>(
    folder: &Path,
    backup: &Backup,
    files: &'a [File],
) -> Result<Vec<(&'a File, Loader)>> {
    let found = Vec::from_iter(search::find(folder)?.iter().map(|path| backup.spelling_of(path)));
    // A flash that was cut off may have left a loader's file missing.
    let used = files.iter().filter(|file| found.contains(&file.path) || file.unflashed.is_some());
    let used = Vec::from_iter(used.filter_map(|file| Some((file, Loader::of(&file.path)?))));
    search::check(folder, &Vec::from_iter(used.iter().map(|(file, _)| file.path.as_path())))?;
    Ok(used)
}

/// Works out what one loader needs in order to boot the image, and fits the image to it. Also returns
/// a description of that boot.
fn set_up(
    folder: &Path,
    file: &File,
    loader: Loader,
    image: &mut Image,
    with_bundle: bool,
) -> Result<(Setup, String)> {
    let card = Card::around(folder, &file.path)?;
    let old = file.unflashed.as_deref().unwrap_or_default();
    ensure!(old.len() as u64 <= MAX_TEXT_BYTES, "it is larger than {} MiB", MAX_TEXT_BYTES >> 20);
    let text = || plain_text(old);
    let setup = match loader {
        Loader::RaspberryPi => {
            let options = image.options().unwrap_or_default();
            raspberry_pi::set_up(&card, &text()?, with_bundle, options)?
        }
        Loader::Extlinux => extlinux::set_up(&card, &text()?, with_bundle)?,
        Loader::Script => script::set_up(&card, file, with_bundle)?,
    };
    if setup.is_for_odroid || setup.tree.is_amlogic() {
        image.raise_text_offset(AMLOGIC_TEXT_OFFSET);
    }
    let description = console::ensure_console(&card, &setup, image)?;
    Ok((setup, description))
}

/// In order: the images come before the files that have them booted.
fn plan<'a>(
    files: &'a [File],
    setups: &[(&File, Setup)],
    image: &[u8],
    bundle: Option<&[u8]>,
) -> Vec<Change<'a>> {
    let mut changes = Vec::new();
    for file in files {
        let mut beside = setups.iter().filter(|(it, _)| it.path.parent() == file.path.parent());
        let new = beside.find_map(|(loaders_file, setup)| match &setup.tree {
            _ if file.path == loaders_file.path => Some(setup.file.clone()),
            _ if file.path.ends_with(IMAGE_NAME) => Some(image.to_vec()),
            _ if file.path.ends_with(BUNDLE_NAME) => bundle.map(Vec::from),
            Tree::Known { bytes, .. } if setup.writes_tree && file.path.ends_with(TREE_NAME) => {
                Some(bytes.clone())
            }
            _ => None,
        });
        changes.extend(new.map(|new| Change { file, new }));
    }
    changes
}

/// What the backup has to know of a file, if this flash or an earlier one writes it.
fn versions_of<'a>(
    file: &'a File,
    changes: &'a [Change<'_>],
    backup: &Backup,
) -> Option<FileVersions<'a>> {
    let File { path, state, now, unflashed } = file;
    let new = changes.iter().find(|change| change.file.path == *path).map(|change| &change.new[..]);
    let earlier = now.as_deref().filter(|_| *state == State::Intact && now != unflashed);
    let versions_of = FileVersions { path, original: unflashed.as_deref(), earlier, new };
    (new.is_some() || earlier.is_some() || backup.has(path)).then_some(versions_of)
}

fn show(Change { file, new }: &Change<'_>, print: Print<'_>) -> Result<()> {
    let File { path, now: old, .. } = file;
    let verb = match old {
        None => "create",
        Some(old) if old == new => "keep",
        Some(_) => "change",
    };
    print(&format!("{verb} {} ({} bytes)", path.display(), new.len()))?;
    let Some(loader) = Loader::of(path) else { return Ok(()) };
    let texts = [old.as_deref().unwrap_or_default(), new].map(|bytes| loader.text(bytes));
    let [old, new] = texts.each_ref().map(|text| Vec::from_iter(text.lines()));
    for step in capture_diff_slices(Algorithm::Myers, &old, &new) {
        for line in step.iter_changes(&old, &new).filter(|line| line.tag() != ChangeTag::Equal) {
            print(format!("  {} {}", line.tag(), line.value()).trim_end())?;
        }
    }
    Ok(())
}
