//! The one rule for output files, which `docs/command.md` gives in the user's terms.
//!
//! `main` calls [`begin`] before a command does anything else, and [`finish`] after it. In between,
//! the command writes by `report`, [`products`] and `Log`.

mod destination;
mod log;
mod pending;
mod stale;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail, ensure};

use self::destination::{Destination, Identity};
pub(crate) use self::log::Log;
pub(crate) use self::pending::PendingFile;
use crate::notice::tell;

/// When an output's earlier contents go.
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
    /// Those that it reads, which no output may overwrite.
    pub inputs: Vec<Input>,
    /// Those that it writes.
    pub outputs: Vec<Output>,
}

/// A file that a command reads.
pub struct Input {
    /// What a message calls it, such as "an input".
    pub role: &'static str,
    /// Its path as it was given.
    pub path: PathBuf,
}

/// A file that a command writes.
pub struct Output {
    /// Which rule it is written by.
    pub kind: Kind,
    /// Its path as it was given.
    pub path: PathBuf,
}

/// An output of this process.
struct Registered {
    kind: Kind,
    path: PathBuf,
    /// A pipe, a device or an inherited descriptor. It is opened once, and never truncated.
    stream: Option<File>,
    written: bool,
    failed: bool,
}

static REGISTERED: Mutex<Vec<Registered>> = Mutex::new(Vec::new());

fn registered() -> MutexGuard<'static, Vec<Registered>> {
    REGISTERED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn mark(path: &Path, change: impl FnMut(&mut Registered)) {
    registered().iter_mut().filter(|output| output.path == path).for_each(change);
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Empties the reports, and refuses an output that cannot be written or would overwrite another file
/// of the command. One bad output does not keep the other reports from being emptied.
pub fn begin(files: &Files) -> Result<()> {
    let unwritten = |Output { kind, path }: &Output| Registered {
        kind: *kind,
        path: path.clone(),
        stream: None,
        written: false,
        failed: false,
    };
    *registered() = files.outputs.iter().map(unwritten).collect();
    let destinations =
        Vec::from_iter(files.outputs.iter().map(|output| check_output(output, files)));
    let destinations = destinations.into_iter().collect::<Result<Vec<_>>>()?;
    // This comes last, as a named pipe waits for its reader.
    let mut takes_stdout = false;
    for (output, destination) in registered().iter_mut().zip(destinations) {
        output.stream = destination.open_stream().with_context(|| cannot_write(&output.path))?;
        takes_stdout |= output.kind != Kind::Log && destination.is_stdout();
    }
    // Its reader could not parse it with our own lines around it. The stream above is a duplicate.
    if takes_stdout {
        rustix::stdio::dup2_stdout(io::stderr())?;
    }
    Ok(())
}

fn check_output(Output { kind, path }: &Output, files: &Files) -> Result<Destination> {
    let name = path.display();
    ensure!(
        *kind != Kind::Trace || path.is_file() || !path.exists(),
        "--trace needs a regular file, which {name} is not"
    );
    let destination = Destination::of(path).with_context(|| cannot_write(path))?;
    let is_ours = |other: &Path| Identity::of(other) == Identity::of(path);
    let twice = format!("{name} is given twice, and would be overwritten");
    if destination.could_harm_an_input() {
        for Input { role, path: input } in &files.inputs {
            ensure!(!is_ours(input), "{twice}: it is {role}");
        }
    }
    // Outputs to one stream follow each other. Any others would overwrite each other.
    if matches!(destination, Destination::File(_)) || *kind == Kind::Trace {
        ensure!(
            !["/dev/stdout", "/dev/stderr"].into_iter().any(|stream| is_ours(stream.as_ref())),
            "{name} is where this command's output goes"
        );
        let sharing = Vec::from_iter(files.outputs.iter().filter(|other| is_ours(&other.path)));
        if sharing.len() > 1 {
            if sharing.iter().all(|other| other.kind == Kind::Report) {
                stale::empty_if_report(path, []);
            }
            bail!("{twice}");
        }
    }
    if let Destination::File(file) = &destination {
        destination::check_writable(file).with_context(|| cannot_write(path))?;
        if *kind == Kind::Report {
            stale::empty_unless_log(file).with_context(|| cannot_write(path))?;
        }
    }
    Ok(destination)
}

/// For a command line that could not be parsed, so that any word may be meant as something else:
/// empties those of the `reports` that hold an earlier report, and are none of the `others`.
pub fn empty_old_reports(reports: &[PathBuf], others: &[PathBuf]) {
    for path in reports {
        stale::empty_if_report(path, others.iter().map(PathBuf::as_path));
    }
}

/// Whether a file that was found in a folder of logs is a report: an earlier one, or one of this
/// command's. The error is for a log that one of this command's reports would overwrite.
pub(crate) fn is_report(path: &Path) -> Result<bool> {
    let identity = Identity::of(path);
    let is_ours = registered().iter().any(|output| Identity::of(&output.path) == identity);
    let is_stream =
        ["/dev/stdout", "/dev/stderr"].iter().any(|it| Identity::of(it.as_ref()) == identity);
    // Of all that a report's path can hold, only a log has not been emptied.
    ensure!(
        !is_ours || path.metadata()?.len() == 0,
        "{} is one of the logs, and would be overwritten",
        path.display()
    );
    Ok(is_ours || is_stream || stale::holds_report(path))
}

/// Names the products that were not written. Returns whether every write has succeeded.
pub fn finish() -> bool {
    let outputs = registered();
    for Registered { path, stream, .. } in
        outputs.iter().filter(|output| output.kind == Kind::Product && !output.written)
    {
        let is_old = stream.is_none() && path.is_file();
        let old = if is_old { "; the file of that name is an earlier one" } else { "" };
        tell!("firstlight: {} was not written{old}", path.display());
    }
    outputs.iter().all(|output| !output.failed)
}

fn stream(path: &Path) -> io::Result<Option<File>> {
    let outputs = registered();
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
pub(crate) fn report<T: AsRef<[u8]>>(path: Option<&Path>, make: impl FnOnce() -> io::Result<T>) {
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
    let mut all_pending = Vec::new();
    for &(path, bytes) in all {
        let pending = match (stream(path)?, Destination::of(path)) {
            (Some(mut stream), _) => stream.write_all(bytes).map(|()| None),
            (None, destination) => {
                let destination = destination.with_context(|| cannot_write(path))?;
                PendingFile::new(destination.path(), bytes).map(Some)
            }
        };
        match pending.with_context(|| cannot_write(path))? {
            Some(pending) => all_pending.push((path, pending)),
            None => mark(path, |output| output.written = true),
        }
    }
    for (path, pending) in all_pending {
        pending.commit().with_context(|| cannot_write(path))?;
        mark(path, |output| output.written = true);
    }
    Ok(())
}
