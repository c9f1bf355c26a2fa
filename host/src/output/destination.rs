//! What a path leads to, however it is spelt.

use std::fs::{self, File};
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Access, OFlags};

/// How many symbolic links Linux follows.
const MAX_LINKS: usize = 40;

/// Each holds a path without symbolic links, but for those of `/proc/PID/fd`.
pub(crate) enum Destination {
    /// A regular file, or none yet.
    File(PathBuf),
    /// A device or a named pipe.
    Device(PathBuf),
    /// What a process has open, whatever that is: `/dev/stdout` and `/dev/fd/3` lead here.
    Descriptor(PathBuf),
}

impl Destination {
    pub(crate) fn of(path: &Path) -> Result<Self> {
        let is_folder = path.is_dir() || path.as_os_str().as_bytes().ends_with(b"/");
        ensure!(!is_folder, "it is a folder");
        let mut path = std::path::absolute(path)?;
        for _ in 0..MAX_LINKS {
            let (folder, name) = path.parent().zip(path.file_name()).context("it names no file")?;
            let folder = folder.canonicalize().context("cannot create it")?;
            let whole = folder.join(name);
            if folder.starts_with("/proc") && folder.ends_with("fd") {
                ensure!(whole.exists(), "that descriptor is not open");
                return Ok(Self::Descriptor(whole));
            }
            match fs::read_link(&whole) {
                Ok(target) => path = folder.join(target),
                Err(_) if whole.is_file() || !whole.exists() => return Ok(Self::File(whole)),
                Err(_) => return Ok(Self::Device(whole)),
            }
        }
        bail!("its symbolic links form a loop")
    }

    pub(crate) fn path(&self) -> &Path {
        let (Self::File(path) | Self::Device(path) | Self::Descriptor(path)) = self;
        path
    }

    pub(crate) fn is_stdout(&self) -> bool {
        matches!(self, Self::Descriptor(path) if own_descriptor(path) == Some(1))
    }

    /// A terminal or a socket may be standard input and standard output at once.
    pub(crate) fn could_harm_an_input(&self) -> bool {
        match self {
            Self::File(_) => true,
            Self::Device(path) => path != "/dev/null",
            Self::Descriptor(path) => path.is_file(),
        }
    }

    /// Opens anything but a regular file, without truncating it.
    pub(crate) fn open_stream(&self) -> io::Result<Option<File>> {
        let mut options = File::options();
        options.custom_flags(OFlags::NOCTTY.bits().cast_signed());
        match self {
            Self::File(_) => Ok(None),
            Self::Device(path) => options.write(true).open(path).map(Some),
            // A duplicate shares its position with the original, so neither overwrites the other.
            Self::Descriptor(path) => match own_descriptor(path) {
                // SAFETY: `of` found it open, and nothing closes what this process has inherited.
                Some(number) => unsafe { BorrowedFd::borrow_raw(number) }
                    .try_clone_to_owned()
                    .map(|copy| Some(copy.into())),
                None => options.append(true).open(path).map(Some),
            },
        }
    }
}

fn own_descriptor(path: &Path) -> Option<RawFd> {
    let is_own = path.starts_with(fs::canonicalize("/proc/self").ok()?);
    path.file_name().filter(|_| is_own)?.to_str()?.parse().ok()
}

/// Finds out whether a regular file can be written, and neither creates nor changes it.
pub(crate) fn check_writable(path: &Path) -> Result<()> {
    match File::options().write(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let folder = path.parent().unwrap_or(path);
            rustix::fs::access(folder, Access::WRITE_OK).context("cannot create it")
        }
        opened => Ok(opened.map(drop)?),
    }
}

/// Equal for two paths that are one file, or would be.
#[derive(PartialEq, Eq)]
pub(crate) enum Identity {
    Existing { device: u64, inode: u64 },
    Absent(PathBuf),
}

impl Identity {
    pub(crate) fn of(path: &Path) -> Self {
        match fs::metadata(path) {
            Ok(file) => Self::Existing { device: file.dev(), inode: file.ino() },
            Err(_) => {
                Self::Absent(Destination::of(path).map_or(path.into(), |it| it.path().into()))
            }
        }
    }
}
