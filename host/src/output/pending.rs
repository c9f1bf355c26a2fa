//! A file's new contents, which take its place whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat};
use tempfile::{Builder, NamedTempFile};

/// The mode of a new file, before the umask.
const MODE: u32 = 0o666;

pub(crate) struct PendingFile<'a> {
    path: PathBuf,
    bytes: &'a [u8],
    /// None if the folder takes no new file.
    copy: Option<Copy>,
}

/// The new contents, in the same folder.
enum Copy {
    /// It has no name yet, so a kill leaves nothing behind.
    Unnamed(File),
    /// For file systems that have no such files, such as FAT and NFS.
    Named(NamedTempFile),
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn names() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(".firstlight-").permissions(Permissions::from_mode(MODE));
    builder
}

impl<'a> PendingFile<'a> {
    /// Writes the bytes beside `path`, which is absolute and no symbolic link.
    pub(crate) fn new(path: &Path, bytes: &'a [u8]) -> io::Result<Self> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let copy = match rustix::fs::open(folder_of(path), flags, Mode::from_raw_mode(MODE)) {
            Ok(file) => Copy::Unnamed(file.into()),
            Err(_) => match names().tempfile_in(folder_of(path)) {
                Err(error) if cannot_be_replaced(path, &error) => {
                    return Ok(Self { path: path.into(), bytes, copy: None });
                }
                named => Copy::Named(named?),
            },
        };
        let mut file = match &copy {
            Copy::Unnamed(file) => file,
            Copy::Named(named) => named.as_file(),
        };
        if let Ok(old) = fs::metadata(path) {
            // Only root may give a file away, and FAT has neither owners nor modes.
            let _ = fchown(file, Some(old.uid()), Some(old.gid()));
            let _ = file.set_permissions(old.permissions());
        }
        file.write_all(bytes)?;
        file.sync_all()?;
        Ok(Self { path: path.into(), bytes, copy: Some(copy) })
    }

    /// Puts it in the file's place. A file that can be written and not replaced is overwritten.
    pub(crate) fn commit(self) -> io::Result<()> {
        let Self { path, bytes, copy } = self;
        let named = match copy {
            None => return fs::write(path, bytes),
            Some(Copy::Named(named)) => named.into_temp_path(),
            Some(Copy::Unnamed(file)) => {
                let from = format!("/proc/self/fd/{}", file.as_raw_fd());
                let link = |to: &Path| Ok(linkat(CWD, &from, CWD, to, AtFlags::SYMLINK_FOLLOW)?);
                names().make_in(folder_of(&path), link)?.into_temp_path()
            }
        };
        match named.persist(&path).map_err(|failure| failure.error) {
            Err(error) if cannot_be_replaced(&path, &error) => fs::write(path, bytes),
            result => result,
        }
    }
}

/// Whether the error is that of a file in someone else's folder, or of one that is mounted by itself.
fn cannot_be_replaced(path: &Path, error: &io::Error) -> bool {
    use ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    path.exists() && matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy)
}
