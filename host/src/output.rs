//! The one rule for output files, which `docs/command.md` gives in the user's terms.
//!
//! `main` calls [`claim`] before a command does anything else, and [`finish`] after it. In between,
//! the command writes by [`report`], [`products`] and [`Log`].

mod draft;
mod log;
mod place;
mod stale;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail, ensure};

pub use self::draft::Draft;
pub use self::log::Log;
use self::place::{Identity, Place};
use crate::notice::tell;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It holds a verdict, so it is emptied at once.
    Report,
    /// It is left alone until the run begins, and then written in place.
    Log,
    /// A log that QEMU writes, and seeks in.
    Trace,
    /// An image, a tensor or the like. It keeps its old bytes until the new ones are complete.
    Product,
}

/// The files that a command line names.
#[derive(Default)]
pub struct Files {
    /// Each with what it is to the command, such as "an input".
    pub inputs: Vec<(&'static str, PathBuf)>,
    pub outputs: Vec<(Kind, PathBuf)>,
}

/// An output of this process.
struct Claimed {
    kind: Kind,
    path: PathBuf,
    /// A pipe, a device or an inherited descriptor. It is opened once, and never truncated.
    stream: Option<File>,
    written: bool,
    failed: bool,
}

static CLAIMED: Mutex<Vec<Claimed>> = Mutex::new(Vec::new());

fn claimed() -> MutexGuard<'static, Vec<Claimed>> {
    CLAIMED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn mark(path: &Path, change: impl FnMut(&mut Claimed)) {
    claimed().iter_mut().filter(|output| output.path == path).for_each(change);
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Empties the reports, and refuses an output that cannot be written or would overwrite another file
/// of the command. One bad output does not keep the other reports from being emptied.
pub fn claim(files: &Files) -> Result<()> {
    let unwritten = |(kind, path): &(Kind, PathBuf)| Claimed {
        kind: *kind,
        path: path.clone(),
        stream: None,
        written: false,
        failed: false,
    };
    *claimed() = files.outputs.iter().map(unwritten).collect();
    let places = Vec::from_iter(files.outputs.iter().map(|output| claim_one(output, files)));
    let places = places.into_iter().collect::<Result<Vec<_>>>()?;
    // This comes last, as a named pipe waits for its reader.
    let mut takes_stdout = false;
    for (output, place) in claimed().iter_mut().zip(places) {
        output.stream = place.open_stream().with_context(|| cannot_write(&output.path))?;
        takes_stdout |= output.kind != Kind::Log && place.is_stdout();
    }
    // Its reader could not parse it with our own lines around it. The stream above is a duplicate.
    if takes_stdout {
        rustix::stdio::dup2_stdout(io::stderr())?;
    }
    Ok(())
}

fn claim_one((kind, path): &(Kind, PathBuf), files: &Files) -> Result<Place> {
    let name = path.display();
    ensure!(
        *kind != Kind::Trace || path.is_file() || !path.exists(),
        "--trace needs a regular file, which {name} is not"
    );
    let place = Place::of(path).with_context(|| cannot_write(path))?;
    let is_ours = |other: &Path| Identity::of(other) == Identity::of(path);
    let twice = format!("{name} is given twice, and would be overwritten");
    if place.could_harm_an_input() {
        for (role, input) in &files.inputs {
            ensure!(!is_ours(input), "{twice}: it is {role}");
        }
    }
    // Outputs to one stream follow each other. Any others would overwrite each other.
    if matches!(place, Place::File(_)) || *kind == Kind::Trace {
        ensure!(
            !["/dev/stdout", "/dev/stderr"].into_iter().any(|stream| is_ours(stream.as_ref())),
            "{name} is where this command's output goes"
        );
        let sharing = Vec::from_iter(files.outputs.iter().filter(|(_, other)| is_ours(other)));
        if sharing.len() > 1 {
            if sharing.iter().all(|(kind, _)| *kind == Kind::Report) {
                stale::empty_if_report(path, []);
            }
            bail!("{twice}");
        }
    }
    if let Place::File(file) = &place {
        place::check_writable(file).with_context(|| cannot_write(path))?;
        if *kind == Kind::Report {
            stale::empty_unless_log(file).with_context(|| cannot_write(path))?;
        }
    }
    Ok(place)
}

/// For a command line that could not be parsed, so that any word may be meant as something else:
/// empties those of the `reports` that hold an earlier report, and are none of the `others`.
pub fn withdraw(reports: &[PathBuf], others: &[PathBuf]) {
    for path in reports {
        stale::empty_if_report(path, others.iter().map(PathBuf::as_path));
    }
}

/// Names the products that were not written. Returns whether every write has succeeded.
pub fn finish() -> bool {
    let outputs = claimed();
    for Claimed { path, stream, .. } in
        outputs.iter().filter(|output| output.kind == Kind::Product && !output.written)
    {
        let is_old = stream.is_none() && path.is_file();
        let old = if is_old { "; the file of that name is an earlier one" } else { "" };
        tell!("firstlight: {} was not written{old}", path.display());
    }
    outputs.iter().all(|output| !output.failed)
}

fn stream(path: &Path) -> io::Result<Option<File>> {
    let outputs = claimed();
    let output = outputs.iter().find(|output| output.path == path);
    output.and_then(|output| output.stream.as_ref()).map(File::try_clone).transpose()
}

/// Opens an output to be written in place.
fn open(path: &Path) -> io::Result<File> {
    stream(path)?.map_or_else(|| File::create(path), Ok)
}

/// Tells of a write that failed. The command carries on, and [`finish`] remembers.
fn fail(path: &Path, error: &io::Error) {
    tell!("firstlight: {}: {error}", cannot_write(path));
    mark(path, |output| output.failed = true);
}

/// Writes a report, if it was asked for. A failure costs neither the verdict nor the other reports.
pub fn report<T: AsRef<[u8]>>(path: Option<&Path>, make: impl FnOnce() -> io::Result<T>) {
    let Some(path) = path else { return };
    let write = |bytes: T| {
        // Opening it again empties a file, so that no half of a report is left.
        open(path)?.write_all(bytes.as_ref()).inspect_err(|_| drop(open(path)))
    };
    if let Err(error) = make().and_then(write) {
        fail(path, &error);
    }
}

/// Writes one product.
pub fn product(path: &Path, bytes: &[u8]) -> Result<()> {
    products(&[(path, bytes)])
}

/// Writes products that belong together. No file is replaced until all the new ones are complete.
pub fn products(all: &[(&Path, &[u8])]) -> Result<()> {
    let mut drafts = Vec::new();
    for &(path, bytes) in all {
        let draft = match (stream(path)?, Place::of(path)) {
            (Some(mut stream), _) => stream.write_all(bytes).map(|()| None),
            (None, place) => {
                let place = place.with_context(|| cannot_write(path))?;
                Draft::new(place.path(), bytes).map(Some)
            }
        };
        match draft.with_context(|| cannot_write(path))? {
            Some(draft) => drafts.push((path, draft)),
            None => mark(path, |output| output.written = true),
        }
    }
    for (path, draft) in drafts {
        draft.commit().with_context(|| cannot_write(path))?;
        mark(path, |output| output.written = true);
    }
    Ok(())
}
