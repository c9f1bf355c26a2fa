//! The device tree that a loader will pass to the image.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use firstlight_platform::Board;

use super::card::Card;
use super::overlay;
use crate::device_tree::{self, MAGIC, MAX_BYTES};
use crate::input;

pub(crate) enum Tree {
    /// It is inside the loader, and not on this partition.
    LoadersOwn,
    /// The card names this file, which is not on this partition, so the loader's own is used.
    Missing(String),
    /// This one, with any overlays applied.
    Known { name: String, bytes: Vec<u8> },
    /// The loader picks one of these files for its board, and applies the overlays.
    OneOf { files: Vec<PathBuf>, overlays: Vec<PathBuf> },
}

impl Tree {
    pub(crate) fn read(card: &Card, file: &Path, overlays: &[PathBuf]) -> Result<Self> {
        Ok(Self::Known { name: card.name_of(file), bytes: read(file, overlays)? })
    }

    /// One of those `files` that are named as device trees are.
    pub(crate) fn one_of(mut files: Vec<PathBuf>, overlays: Vec<PathBuf>) -> Self {
        files.retain(|file| {
            let name = file.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
            name.ends_with(".dtb") || name.starts_with("dtb")
        });
        if files.is_empty() { Self::LoadersOwn } else { Self::OneOf { files, overlays } }
    }

    /// Whether it is known to be for one of Amlogic's chips.
    pub(crate) fn is_amlogic(&self) -> bool {
        let is_amlogic = |bytes: &[u8]| {
            let root = Board::parse(bytes).ok().and_then(|board| board.at("/"));
            root.is_some_and(|root| root.strings("compatible").any(|it| it.starts_with("amlogic")))
        };
        match self {
            Self::LoadersOwn | Self::Missing(_) => false,
            Self::Known { bytes, .. } => is_amlogic(bytes),
            Self::OneOf { files, .. } => {
                let mut trees = files.iter().flat_map(|file| read(file, &[])).peekable();
                trees.peek().is_some() && trees.all(|bytes| is_amlogic(&bytes))
            }
        }
    }
}

/// The tree in `file`, with `overlays` applied. As U-Boot does, it skips any that is no overlay.
pub(crate) fn read(file: &Path, overlays: &[PathBuf]) -> Result<Vec<u8>> {
    overlays.iter().try_fold(device_tree::read(file)?, |tree, path| {
        let overlaid = input::read(path, MAX_BYTES).and_then(|bytes| {
            if bytes.starts_with(&MAGIC) { overlay::apply(&tree, &bytes) } else { Ok(tree) }
        });
        overlaid.with_context(|| format!("cannot apply {} to {}", path.display(), file.display()))
    })
}
