//! Keeps an output from overwriting another file of the same command.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// Whether both exist, and are one file.
pub fn same(one: &Path, other: &Path) -> bool {
    same_file::is_same_file(one, other).unwrap_or(false)
}

fn ensure_free(path: &Path, taken: bool) -> Result<()> {
    ensure!(!taken, "{} is given twice, and would be overwritten", path.display());
    Ok(())
}

/// Refuses an output that is one of these existing files.
pub fn refuse<'a>(path: &Path, others: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    ensure_free(path, others.into_iter().any(|other| same(path, other)))
}

/// The same for an output that is created later, as the others may be. It needs somewhere to go.
pub fn refuse_ahead(path: &Path, others: &[&Path]) -> Result<()> {
    let ours = place(path).with_context(|| format!("cannot write {}", path.display()))?;
    let clashes = |other: &&Path| same(other, path) || place(other).is_ok_and(|it| it == ours);
    ensure_free(path, others.iter().any(clashes))
}

/// Where a file is or would be, however its path is spelt.
fn place(path: &Path) -> Result<PathBuf> {
    let whole = std::path::absolute(path)?;
    let (folder, name) = whole.parent().zip(whole.file_name()).context("it names no file")?;
    ensure!(!whole.is_dir(), "it is a folder");
    Ok(folder.canonicalize()?.join(name))
}
