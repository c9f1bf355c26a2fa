//! Checks what was built or fetched against the list that `sha256sum` made of it at the time.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::input;

const MAX_LIST_BYTES: u64 = 1 << 20;

/// The checksums of one folder's files.
pub(crate) struct Checksums {
    folder: PathBuf,
    files: Vec<Entry>,
}

struct Entry {
    name: String,
    /// In hexadecimal.
    sha256: String,
}

impl Checksums {
    /// Reads the `list` of the files in `folder`, which has to include `wanted`.
    pub(crate) fn read(folder: &Path, list: &Path, wanted: &str) -> Result<Self> {
        let bytes = input::read(list, MAX_LIST_BYTES);
        let bytes = bytes.with_context(|| format!("cannot read {}", list.display()))?;
        let text = input::text(&bytes);
        let entries = text.lines().map(|line| line.split_once("  "));
        let files =
            entries.map(|it| it.map(|(sum, name)| Entry { name: name.into(), sha256: sum.into() }));
        let files = files.collect::<Option<Vec<_>>>();
        let files = files.filter(|files| files.iter().any(|file| file.name == wanted));
        let files = files.with_context(|| format!("{} is damaged", list.display()))?;
        Ok(Self { folder: folder.into(), files })
    }

    /// Checks the listed files whose names are `chosen`, and returns their paths.
    pub(crate) fn verify(&self, chosen: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
        let verify = |Entry { name, sha256 }: &Entry| {
            let path = self.folder.join(name);
            let found =
                sha256_of(&path).with_context(|| format!("cannot read {}", path.display()))?;
            ensure!(found == *sha256, "{} is damaged: its checksum has changed", path.display());
            Ok(path)
        };
        self.files.iter().filter(|file| chosen(&file.name)).map(verify).collect()
    }
}

fn sha256_of(path: &Path) -> Result<String> {
    ensure!(path.metadata()?.is_file(), "it is not a file");
    let (mut file, mut hash) =
        (BufReader::with_capacity(1 << 18, File::open(path)?), Sha256::new());
    while let piece @ [_, ..] = file.fill_buf()? {
        hash.update(piece);
        let length = piece.len();
        file.consume(length);
    }
    Ok(hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}
