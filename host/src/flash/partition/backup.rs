//! The user's files as they would be without any flash, and a record of what the flashes wrote. Both
//! are kept on the partition itself.
//!
//! A copy is on the card before the record relies on it, and the record before the file is touched.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::loader::Loader;
use super::{disk, format_1, text};
use crate::flash::{CRC_32, PAYLOADS};

pub(crate) const FOLDER: &str = "firstlight.undo";
const RECORD: &str = "record.json";
/// The record's name once the files are restored, until the copies have been deleted.
const UNDONE_RECORD: &str = "undone.json";
/// The version of the record. Format 1 has only the `path` and `crc32` of each file.
const FORMAT: u64 = 2;

#[derive(Serialize, Deserialize)]
struct Record {
    format: u64,
    files: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    path: PathBuf,
    /// Of the copy. A file that would not exist has none.
    crc32: Option<u32>,
    /// Of a newer copy, while that is taking the old one's place.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_crc32: Option<u32>,
    /// The CRC-32 of each version from a flash that the file may have. Format 1 has none.
    written: Option<Vec<u32>>,
    /// The lines that flashes have added to a loader's text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    added: Vec<String>,
}

/// What the backup has to know of a file before a flash writes anything.
pub(crate) struct FileVersions<'a> {
    pub path: &'a Path,
    /// What an undo would leave.
    pub original: Option<&'a [u8]>,
    /// What an earlier flash wrote, if the file still has just that.
    pub earlier: Option<&'a [u8]>,
    /// What this flash will write, if anything.
    pub new: Option<&'a [u8]>,
}

pub(crate) struct Backup {
    partition: PathBuf,
    folder: PathBuf,
    record: Record,
}

impl Backup {
    /// The partition's backup, which is empty if it has not been flashed.
    pub(crate) fn open(partition: &Path) -> Result<Self> {
        let folder = partition.join(FOLDER);
        ensure!(!folder.is_symlink(), "{} is a link", folder.display());
        let record = read_record(&folder.join(RECORD))?;
        if record.is_none() && !folder.join(UNDONE_RECORD).exists() {
            refuse_orphans(partition, &folder)?;
        }
        let record = record.unwrap_or(Record { format: FORMAT, files: Vec::new() });
        Ok(Self { partition: partition.into(), folder, record })
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.record.files.iter().map(|entry| entry.path.as_path())
    }

    fn entry(&self, path: &Path) -> Option<&Entry> {
        self.record.files.iter().find(|entry| entry.path == path)
    }

    pub(crate) fn has(&self, path: &Path) -> bool {
        self.entry(path).is_some()
    }

    /// The record's name for this file. On FAT, a file that is written anew may change its case.
    pub(crate) fn spelling_of(&self, path: &Path) -> PathBuf {
        let identity = |path: &Path| {
            fs::metadata(self.partition.join(path)).map(|file| (file.dev(), file.ino())).ok()
        };
        let is_same = |known: &&Path| {
            known.as_os_str().eq_ignore_ascii_case(path) && identity(known) == identity(path)
        };
        self.paths().find(is_same).unwrap_or(path).into()
    }

    /// Whether a flash wrote these very bytes there.
    pub(crate) fn wrote(&self, path: &Path, bytes: &[u8]) -> bool {
        self.entry(path).is_some_and(|entry| match &entry.written {
            Some(written) => written.contains(&CRC_32.checksum(bytes)),
            None => format_1::looks_written(path, bytes),
        })
    }

    /// The lines that flashes are recorded to have added to this file.
    pub(crate) fn added(&self, path: &Path) -> &[String] {
        self.entry(path).map_or(&[], |entry| &entry.added)
    }

    fn copy_of(&self, path: &Path) -> PathBuf {
        self.folder.join(path.to_string_lossy().replace('/', "-"))
    }

    /// What an undo would have left at the time of the last flash.
    pub(crate) fn original(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let Some(entry) = self.entry(path).filter(|it| it.crc32.is_some()) else { return Ok(None) };
        let copy = self.copy_of(path);
        let is_whole = |bytes: &Vec<u8>| {
            [entry.crc32, entry.next_crc32].contains(&Some(CRC_32.checksum(bytes)))
        };
        let bytes = disk::read(&copy)?.filter(is_whole);
        let bytes = bytes
            .with_context(|| format!("the backup {} is missing or damaged", copy.display()))?;
        let may_be_outdated = entry.written.is_none() && Loader::of(path) == Some(Loader::Script);
        let newer = || format_1::newer_script(&self.partition.join(path), &copy);
        Ok(may_be_outdated.then(newer).flatten().or(Some(bytes)))
    }

    /// Brings the copies and the record up to date. `versions` has to include every recorded file.
    pub(crate) fn update(&mut self, versions: &[FileVersions<'_>]) -> Result<()> {
        self.finish_discarding()?;
        let made =
            fs::create_dir_all(&self.folder).and_then(|()| disk::sync_folder_of(&self.folder));
        made.with_context(|| format!("cannot create {}", self.folder.display()))?;
        self.record.format = FORMAT;
        let checksum = |bytes: &[u8]| CRC_32.checksum(bytes);
        let mut files = Vec::new();
        for &FileVersions { path, original, earlier, new } in versions {
            if let Some(original) = original {
                self.write_copy(path, original)?;
            }
            let mut added = self.added(path).to_vec();
            if Loader::of(path).is_some_and(|loader| loader != Loader::Script) {
                added.extend([earlier, new].into_iter().flatten().flat_map(text::block_of));
                added.sort();
                added.dedup();
            }
            let written = Some([earlier, new].into_iter().flatten().map(checksum).collect());
            let crc32 = original.map(checksum);
            files.push(Entry { path: path.into(), crc32, next_crc32: None, written, added });
        }
        self.record.files = files;
        self.write_record()
    }

    fn write_copy(&mut self, path: &Path, bytes: &[u8]) -> Result<()> {
        let copy = self.copy_of(path);
        let old = disk::read(&copy)?;
        if old.as_deref() == Some(bytes) {
            return Ok(());
        }
        let entry = self.record.files.iter_mut().find(|entry| entry.path == path);
        if let (Some(entry), Some(old)) = (entry.filter(|entry| entry.crc32.is_some()), old) {
            [entry.crc32, entry.next_crc32] = [&old, bytes].map(|it| Some(CRC_32.checksum(it)));
            self.write_record()?;
        }
        disk::write(&copy, bytes)
    }

    fn write_record(&self) -> Result<()> {
        disk::write(&self.folder.join(RECORD), &serde_json::to_vec_pretty(&self.record)?)
    }

    /// Removes the backup, but no file that someone else has put in its folder. Returns whether
    /// there was a backup, or the start of one.
    pub(crate) fn discard(&self) -> Result<bool> {
        if !self.folder.exists() {
            return Ok(false);
        }
        let record = self.folder.join(RECORD);
        let cannot = || format!("cannot remove {}", self.folder.display());
        if record.exists() {
            let undone = self.folder.join(UNDONE_RECORD);
            fs::rename(&record, &undone)
                .and_then(|()| disk::sync_folder_of(&undone))
                .with_context(cannot)?;
        }
        self.finish_discarding()?;
        // A flash that was cut off before its record leaves temporary files, and copies that equal the files.
        for (copy, path) in copies_in(&self.folder) {
            let is_redundant =
                || Some(fs::read(&copy).ok()? == fs::read(self.partition.join(&path)).ok()?);
            if disk::is_temporary(&copy) || is_flashed(&path) && is_redundant() == Some(true) {
                disk::remove(&copy)?;
            }
        }
        match fs::remove_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(true),
            removed => {
                removed.and_then(|()| disk::sync_folder_of(&self.folder)).with_context(cannot)?;
                Ok(true)
            }
        }
    }

    /// Deletes the copies of a record that has been undone, and then that record.
    fn finish_discarding(&self) -> Result<()> {
        let undone = self.folder.join(UNDONE_RECORD);
        let Some(record) = read_record(&undone)? else { return Ok(()) };
        record.files.iter().try_for_each(|entry| disk::remove(&self.copy_of(&entry.path)))?;
        disk::remove(&undone)
    }
}

/// Each file in the backup's folder, and the path on the partition that its name stands for.
fn copies_in(folder: &Path) -> Vec<(PathBuf, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .map(|it| (it.path(), it.file_name().to_string_lossy().replace('-', "/").into()))
        .collect()
}

/// Without a record, a copy that differs from its file may be the user's only original. A flash
/// that was cut off leaves only copies that are the same.
fn refuse_orphans(partition: &Path, folder: &Path) -> Result<()> {
    for (copy, path) in copies_in(folder) {
        ensure!(
            !is_flashed(&path) || disk::read(&copy)? == disk::read(&partition.join(&path))?,
            "{} has no {RECORD}, and holds your original {}: copy that back by hand, then delete the folder",
            folder.display(),
            path.display()
        );
    }
    Ok(())
}

/// Whether a flash writes such a file.
fn is_flashed(path: &Path) -> bool {
    let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
    let is_payload = PAYLOADS.iter().any(|name| path.ends_with(name));
    is_inside && (is_payload || Loader::of(path).is_some())
}

fn read_record(path: &Path) -> Result<Option<Record>> {
    let record = disk::read(path)?.map(|bytes| parse(&bytes)).transpose();
    record.with_context(|| {
        format!("cannot use {}; your original files are beside it", path.display())
    })
}

fn parse(bytes: &[u8]) -> Result<Record> {
    let json: serde_json::Value = serde_json::from_slice(bytes)?;
    let format = json["format"].as_u64().context("it names no format")?;
    ensure!(
        (1..=FORMAT).contains(&format),
        "it has format {format}, and this firstlight reads formats 1 to {FORMAT}"
    );
    let record: Record = serde_json::from_value(json)?;
    for Entry { path, .. } in &record.files {
        ensure!(is_flashed(path), "it names {}, which no flash writes", path.display());
    }
    Ok(record)
}
