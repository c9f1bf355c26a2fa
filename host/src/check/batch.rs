//! The verdicts of many saved logs.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Result, anyhow, ensure};
use walkdir::{DirEntry, WalkDir};

use super::BLOCK;
use crate::image::Image;
use crate::log::{NumberedLine, SavedLog};
use crate::report::{Batch, BoardResult, Unreadable};
use crate::reporter::{Reporter, Reporting};
use crate::{output, symbols};

/// A log, or a folder that cannot be listed.
type Found = Result<PathBuf, Unreadable>;

/// The files in a folder and in those below it, in the order of their names. Hidden files and
/// firstlight's reports are no logs. Nor is a pipe or a device, which might never end.
fn logs_in(folder: &Path) -> Result<Vec<Found>> {
    let is_visible = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut logs = Vec::new();
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(is_visible) {
        match entry.map(DirEntry::into_path) {
            Ok(path) if !path.is_file() => {}
            Ok(path) if output::is_report(&path)? => {}
            Ok(path) => logs.push(Ok(path)),
            Err(error) => logs.push(Err(Unreadable {
                log: error.path().unwrap_or(folder).display().to_string(),
                error: error.io_error().map_or(error.to_string(), ToString::to_string),
            })),
        }
    }
    if logs.is_empty() {
        logs.push(Err(Unreadable {
            log: folder.display().to_string(),
            error: "it has no logs".into(),
        }));
    }
    Ok(logs)
}

fn judge(path: &Path, reporter: &Reporter<'_>, build: Option<&str>) -> Result<BoardResult> {
    let mut file = File::open(if path == "-" { Path::new("/dev/stdin") } else { path })?;
    let mut reader = reporter.criteria.reader(build.map(String::from));
    let (mut saved, mut block) = (SavedLog::default(), vec![0; BLOCK]);
    loop {
        let length = file.read(&mut block)?;
        for NumberedLine { number, text } in saved.lines(&block[..length])? {
            reader.take(number, &text)?;
        }
        if length == 0 {
            break;
        }
    }
    let (boots, boot) = (reader.boots(), reader.finish("the log ends"));
    Ok(BoardResult::new(path.display().to_string(), &reporter.judge(boot, boots)))
}

/// Judges each of the `paths`, and each log in those that are folders. If there is an `image_path`,
/// every log has to be from that image.
pub fn check_all(
    paths: &[PathBuf],
    image_path: Option<&Path>,
    reporting: &Reporting,
) -> Result<Batch> {
    ensure!(
        reporting.log.is_none(),
        "--log saves one log, so it does not go with many or a folder"
    );
    let image = Image::load(image_path)?;
    let build = symbols::expected_build(image_path, &image)?;
    let reporter = Reporter::new(reporting, &image)?;
    let (mut logs, mut unreadable) = (Vec::new(), Vec::new());
    for path in paths {
        for found in if path.is_dir() { logs_in(path)? } else { vec![Ok(path.clone())] } {
            found.map_or_else(|it| unreadable.push(it), |path| logs.push(path));
        }
    }
    let share = logs.len().div_ceil(thread::available_parallelism()?.get()).max(1);
    let judge_each = |paths: &[PathBuf]| {
        Vec::from_iter(paths.iter().map(|path| judge(path, &reporter, build.as_deref())))
    };
    let results = thread::scope(|scope| {
        let workers = Vec::from_iter(logs.chunks(share).map(|it| scope.spawn(|| judge_each(it))));
        let joined = workers.into_iter().map(|worker| worker.join());
        joined.collect::<Result<Vec<_>, _>>().map_err(|_| anyhow!("a log's reader panicked"))
    })?;
    let mut boards = Vec::new();
    for (path, result) in logs.iter().zip(results.into_iter().flatten()) {
        match result {
            Ok(board) => boards.push(board),
            Err(error) => unreadable
                .push(Unreadable { log: path.display().to_string(), error: format!("{error:#}") }),
        }
    }
    Ok(reporter.finish_batch(boards, unreadable))
}
