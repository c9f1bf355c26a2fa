//! Finds the files that a loader's settings name, as the loader would.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use firstlight_protocol::glob;

use super::text_format::TextFormat;
use crate::input;

/// The most that a script or a file of settings may have.
pub(crate) const MAX_TEXT_BYTES: u64 = 1 << 20;
const MAX_LINKS: usize = 16;

/// The partition, as seen from the folder of one loader's file.
pub(crate) struct Card {
    /// The folder that the user gave, and any above it that may be the partition's root.
    roots: Vec<PathBuf>,
    /// Where relative paths start.
    base: PathBuf,
}

impl Card {
    /// `file` is the loader's, in `folder`.
    pub(crate) fn around(folder: &Path, file: &Path) -> Result<Self> {
        let folder = folder.canonicalize()?;
        let device = |path: &Path| fs::metadata(path).map(|it| it.dev()).ok();
        let roots = std::iter::successors(Some(folder.as_path()), |inner| {
            let is_usual = inner.ends_with("boot") || inner.ends_with("extlinux");
            inner.parent().filter(|outer| is_usual && device(outer) == device(inner))
        });
        let base = folder.join(file.parent().unwrap_or(Path::new("")));
        Ok(Self { roots: roots.map(PathBuf::from).collect(), base })
    }

    /// The file or folder at `path`, which starts at the partition's root if it has a leading `/`.
    fn locate(&self, path: &str) -> Option<PathBuf> {
        self.roots.iter().find_map(|root| {
            walk(root, &self.base.strip_prefix(root).ok()?.join(path), &mut { MAX_LINKS })
        })
    }

    pub(crate) fn file(&self, path: &str) -> Option<PathBuf> {
        self.locate(path).filter(|found| found.is_file())
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.locate(path).is_some()
    }

    /// The files that match `pattern`, in order. A `*` may stand for a folder and a name in it, as
    /// U-Boot's `fdtfile` does.
    pub(crate) fn matching(&self, pattern: &str) -> Vec<PathBuf> {
        let Some(star) = pattern.find('*') else { return Vec::from_iter(self.file(pattern)) };
        let (folder, rest) = pattern.split_at(pattern[..star].rfind('/').map_or(0, |at| at + 1));
        let Some(folder) = self.locate(folder) else { return Vec::new() };
        let entries =
            |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|e| e.path());
        let rest = rest.to_ascii_lowercase();
        let is_match = |path: &PathBuf| {
            let name = path.strip_prefix(&folder).unwrap_or(path).to_string_lossy();
            glob::matches(&rest, &name.to_ascii_lowercase()) && path.is_file()
        };
        let all = entries(&folder).flat_map(|entry| entries(&entry).chain([entry]));
        let mut found = Vec::from_iter(all.filter(is_match));
        found.sort();
        found
    }

    /// The names of the folders in this one, in order.
    pub(crate) fn folders_in(&self, path: &str) -> Vec<String> {
        let entries = self.locate(path).into_iter().flat_map(fs::read_dir).flatten().flatten();
        let folders = entries.filter(|entry| entry.path().is_dir());
        let mut names = Vec::from_iter(folders.flat_map(|entry| entry.file_name().into_string()));
        names.sort();
        names
    }

    /// The text of the file at `path`, if there is one.
    pub(crate) fn text(&self, path: &str) -> Result<Option<String>> {
        let plain = self.bytes(path, MAX_TEXT_BYTES)?.map(|bytes| TextFormat::decode(&bytes).plain);
        Ok(plain.map(|bytes| input::text(&bytes).into()))
    }

    pub(crate) fn bytes(&self, path: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let bytes = self.file(path).map(|file| input::read(&file, limit)).transpose();
        bytes.with_context(|| format!("cannot read {path}"))
    }

    /// What to call a file that was found here.
    pub(crate) fn name_of(&self, file: &Path) -> String {
        file.strip_prefix(&self.roots[0]).unwrap_or(file).display().to_string()
    }
}

/// Adds a file to the `total` of bytes that a loader's file includes, which has a limit.
pub(crate) fn count_included(total: &mut usize, file: &[u8]) -> Result<()> {
    *total += file.len();
    ensure!(
        *total as u64 <= MAX_TEXT_BYTES,
        "its includes have more than {} MiB",
        MAX_TEXT_BYTES >> 20
    );
    Ok(())
}

/// Follows `path` from `root`, and never leaves that. Names match in any case, as on FAT. A link
/// with an absolute target starts at `root` again, as it does on the board.
fn walk(root: &Path, path: &Path, links_left: &mut usize) -> Option<PathBuf> {
    let mut inside = PathBuf::new();
    for part in path.iter().filter(|&part| part != "/" && part != ".") {
        if part == ".." {
            inside.pop();
            continue;
        }
        let folder = root.join(&inside);
        let name = match fs::symlink_metadata(folder.join(part)) {
            Ok(_) => part.into(),
            Err(_) => (fs::read_dir(&folder).ok()?.flatten().map(|entry| entry.file_name()))
                .find(|name| name.eq_ignore_ascii_case(part))?,
        };
        match fs::read_link(folder.join(&name)) {
            Ok(target) => {
                *links_left = links_left.checked_sub(1)?;
                let reached = walk(root, &inside.join(target), links_left)?;
                inside = reached.strip_prefix(root).ok()?.into();
            }
            Err(_) => inside.push(name),
        }
    }
    Some(root.join(inside))
}
