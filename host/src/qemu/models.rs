//! `--soc`: the user's hardware models, which run inside QEMU, and may take it down with them.

use std::convert::Infallible;
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use object::{Object, ObjectKind, ReadCache};

use super::Machine;
use super::Process;
use crate::live::{End, Event};
use crate::log::Reader;

/// How long QEMU gets to exit by itself after the log's last line.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// A hardware model for QEMU's bridge to load.
#[derive(Clone, PartialEq, Eq)]
pub enum Model {
    /// The emulated SoC.
    BuiltIn,
    /// One of the user's.
    Library {
        /// Its shared library.
        path: PathBuf,
        /// The text that it is created with.
        options: String,
    },
}

impl FromStr for Model {
    type Err = Infallible;

    /// A path may have commas too, so the options start after the longest part that is a file.
    fn from_str(text: &str) -> Result<Self, Infallible> {
        let splits = text.rmatch_indices(',').map(|(at, _)| (&text[..at], &text[at + 1..]));
        let found = [(text, "")].into_iter().chain(splits).find(|it| Path::new(it.0).is_file());
        let (path, options) = found.or(text.split_once(',')).unwrap_or((text, ""));
        Ok(match text {
            "builtin" => Self::BuiltIn,
            _ => Self::Library { path: path.into(), options: options.into() },
        })
    }
}

/// As `--soc` takes it.
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn => f.write_str("builtin"),
            Self::Library { path, options } if options.is_empty() => path.display().fmt(f),
            Self::Library { path, options } => write!(f, "{},{options}", path.display()),
        }
    }
}

impl Model {
    /// Its shared library, unless it is the built-in one.
    pub fn library(&self) -> Option<&Path> {
        if let Self::Library { path, .. } = self { Some(path) } else { None }
    }
}

/// Refuses what is no shared library, before QEMU is built for it. The bridge checks the rest.
pub(crate) fn check(path: &Path) -> Result<()> {
    let read = || {
        ensure!(path.metadata()?.is_file(), "it is not a file");
        let bytes = ReadCache::new(File::open(path)?);
        let kind = object::File::parse(&bytes).map(|library| library.kind());
        ensure!(kind == Ok(ObjectKind::Dynamic), "it is not a shared library, or is cut short");
        Ok(())
    };
    read().with_context(|| format!("cannot use the model {}", path.display()))
}

/// A phrase that names the user's libraries, if there are any.
pub(crate) fn names(machine: &Machine) -> Option<String> {
    let models = machine.soc.iter().filter_map(Model::library).map(|path| ("model", path));
    let libraries = models.chain(machine.extensions.paths().map(|path| ("extension", path)));
    libraries
        .map(|(kind, path)| format!("the {kind} {}", path.display()))
        .reduce(|all, next| format!("{all} and {next}"))
}

/// Why the log ended early, if one of the user's libraries may have ended QEMU. A crash or a
/// failure after the last test takes a pass away.
pub(crate) fn library_failure(
    machine: &Machine,
    qemu: &mut Process,
    end: &End,
    reader: &mut Reader,
) -> Result<Option<String>> {
    let Some(models) = names(machine).filter(|_| qemu.has_libraries) else { return Ok(None) };
    let is_gone = match end {
        End::Early(_) | End::Silent(_) | End::Reset(_) => qemu.has_ended(),
        End::Closed => true,
        End::Over => closes_soon(qemu) || qemu.has_ended(),
    };
    if !is_gone {
        return Ok(None);
    }
    let status = qemu.wait()?.status;
    let cause = match status.code() {
        None => format!("QEMU crashed with {models} in it ({status})"),
        Some(_) if reader.boots() == 0 => bail!("QEMU did not start with {models} ({status})"),
        Some(0) => format!("the machine was reset or switched off, or {models} called exit"),
        Some(_) => format!("QEMU ended with {models} in it ({status})"),
    };
    if matches!(end, End::Over) && !status.success() {
        reader.revoke_pass(format!("{cause} after the last test"));
    }
    Ok(Some(cause))
}

fn closes_soon(qemu: &Process) -> bool {
    let start = Instant::now();
    loop {
        match qemu.next(EXIT_TIMEOUT.saturating_sub(start.elapsed())) {
            Event::Serial(_) => {}
            Event::Closed => return true,
            Event::Interrupted | Event::Timeout => return false,
        }
    }
}
