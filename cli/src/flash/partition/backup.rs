//! The user's files as they were before the first flash, kept on the partition itself.
//!
//! A copy is on the card before the record names it, and the record before the file is touched.

use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::disk;
use super::loader::Loader;
use crate::flash::{BUNDLE_NAME, CRC_32, IMAGE_NAME};

const FOLDER: &str = "firstlight.undo";
const RECORD: &str = "record.json";
/// The version of the record.
const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    format: u64,
    /// In the order in which a flash writes them.
    files: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    path: PathBuf,
    /// Of the copy. A file that did not exist has none.
    crc32: Option<u32>,
}

pub struct Backup {
    folder: PathBuf,
    record: Record,
}

impl Backup {
    /// The partition's backup, which is empty if it has not been flashed.
    pub fn open(partition: &Path) -> Result<Self> {
        let folder = partition.join(FOLDER);
        ensure!(!folder.is_symlink(), "{} is a link", folder.display());
        let path = folder.join(RECORD);
        let record = disk::read(&path)?.map(|bytes| parse(&bytes)).transpose();
        let record = record.with_context(|| {
            format!("cannot use {}; your original files are beside it", path.display())
        })?;
        if record.is_none() {
            refuse_orphans(partition, &folder)?;
        }
        Ok(Self { folder, record: record.unwrap_or(Record { format: FORMAT, files: Vec::new() }) })
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.record.files.iter().map(|entry| entry.path.as_path())
    }

    pub fn has(&self, path: &Path) -> bool {
        self.paths().any(|known| known == path)
    }

    fn copy_of(&self, path: &Path) -> PathBuf {
        self.folder.join(path.to_string_lossy().replace('/', "-"))
    }

    /// What the file had before the first flash, if it was there.
    pub fn original(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let entry = self.record.files.iter().find(|entry| entry.path == path);
        let Some(crc32) = entry.and_then(|entry| entry.crc32) else { return Ok(None) };
        let copy = self.copy_of(path);
        let bytes = disk::read(&copy)?.filter(|bytes| CRC_32.checksum(bytes) == crc32);
        bytes
            .map(Some)
            .with_context(|| format!("the backup {} is missing or damaged", copy.display()))
    }

    /// Notes what these files have now, unless an earlier flash has noted them.
    pub fn add<'a>(
        &mut self,
        files: impl Iterator<Item = (&'a Path, Option<&'a [u8]>)>,
    ) -> Result<()> {
        let made =
            fs::create_dir_all(&self.folder).and_then(|()| disk::sync_folder_of(&self.folder));
        made.with_context(|| format!("cannot create {}", self.folder.display()))?;
        for (path, bytes) in files {
            if !self.has(path) {
                bytes.iter().try_for_each(|bytes| disk::write(&self.copy_of(path), bytes))?;
                let crc32 = bytes.map(|bytes| CRC_32.checksum(bytes));
                self.record.files.push(Entry { path: path.into(), crc32 });
            }
        }
        disk::write(&self.folder.join(RECORD), &serde_json::to_vec_pretty(&self.record)?)
    }

    /// Removes the backup. Returns whether there was one, or the start of one.
    pub fn discard(&self) -> Result<bool> {
        if !self.folder.exists() {
            return Ok(false);
        }
        disk::remove(&self.folder.join(RECORD))?;
        let removed =
            fs::remove_dir_all(&self.folder).and_then(|()| disk::sync_folder_of(&self.folder));
        removed.with_context(|| format!("cannot remove {}", self.folder.display()))?;
        Ok(true)
    }
}

/// Without a record, a copy that differs from its file may be the user's only original. A flash or
/// an undo that was cut off leaves only copies that are the same.
fn refuse_orphans(partition: &Path, folder: &Path) -> Result<()> {
    for copy in fs::read_dir(folder).into_iter().flatten() {
        let copy = copy?;
        let path = PathBuf::from(copy.file_name().to_string_lossy().replace('-', "/"));
        ensure!(
            !is_flashed(&path) || disk::read(&copy.path())? == disk::read(&partition.join(&path))?,
            "{} has no {RECORD}, and holds your original {}: copy that back by hand, then delete the folder",
            folder.display(),
            path.display()
        );
    }
    Ok(())
}

/// Whether a flash writes such a file.
fn is_flashed(path: &Path) -> bool {
    path.ends_with(IMAGE_NAME) || path.ends_with(BUNDLE_NAME) || Loader::of(path).is_some()
}

fn parse(bytes: &[u8]) -> Result<Record> {
    let json: serde_json::Value = serde_json::from_slice(bytes)?;
    let format = &json["format"];
    ensure!(*format == FORMAT, "it has format {format}, and this firstlight reads format {FORMAT}");
    let record: Record = serde_json::from_value(json)?;
    for Entry { path, .. } in &record.files {
        let inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(inside && is_flashed(path), "it names {}, which no flash writes", path.display());
    }
    Ok(record)
}
