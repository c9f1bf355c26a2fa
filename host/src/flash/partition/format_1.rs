//! What an undo record of format 1 leaves out, worked out from the files on the partition.

use std::fs;
use std::path::Path;

use super::{disk, text};
use crate::device_tree;
use crate::flash::{BUNDLE_NAME, IMAGE_NAME, TREE_NAME};

/// Whether this is an image, a bundle or a tree, under the name that a flash gives one. Format 1 has no
/// checksums of what was written.
pub(crate) fn looks_written(path: &Path, bytes: &[u8]) -> bool {
    path.ends_with(IMAGE_NAME) && bytes.get(0x38..0x3c) == Some(b"ARM\x64")
        || path.ends_with(BUNDLE_NAME) && bytes.starts_with(b"FLBUNDLE")
        || path.ends_with(TREE_NAME) && bytes.starts_with(&device_tree::MAGIC)
}

/// The script that the system wrote after `copy` was made, if there is one. With format 1, a second
/// flash moved that script aside, and kept the outdated copy.
pub(crate) fn newer_script(script: &Path, copy: &Path) -> Option<Vec<u8>> {
    let modified = |path: &Path| fs::metadata(path).and_then(|it| it.modified()).ok();
    let aside = disk::aside_names(script).map_while(|path| Some((modified(&path)?, path)));
    let newer = aside.filter(|(time, _)| Some(*time) >= modified(copy));
    let scripts = newer.filter_map(|(time, path)| Some((time, disk::read(&path).ok()??)));
    let others = scripts.filter(|(_, bytes)| !text::mentions_firstlight(bytes));
    others.max_by_key(|(time, _)| *time).map(|(_, bytes)| bytes)
}
