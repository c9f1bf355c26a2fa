//! The verdict of a saved log, or of many.

mod batch;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use anyhow::{Context, Result};
pub use batch::check_all;
use firstlight_protocol::log::Line;

use crate::image::Image;
use crate::log::{InputLine, NumberedLine, SavedLog};
use crate::report::Report;
use crate::reporter::{Reporter, Reporting};
use crate::symbols;

const BLOCK: usize = 64 << 10;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Reads the log at `path`, or standard input for `-`, and shows each line to `watch`. If there is an
/// `image_path`, the log has to be from that image.
pub fn check(
    path: &Path,
    image_path: Option<&Path>,
    reporting: &Reporting,
    mut watch: impl FnMut(InputLine<'_>) -> Result<()>,
) -> Result<Report> {
    let image = Image::load(image_path)?;
    let build = symbols::expected_build(image_path, &image)?;
    let unreadable = || format!("cannot read {}", path.display());
    let input = match path == "-" {
        true => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        false => File::open(path),
    };
    let (input, mut reporter) =
        (input.with_context(unreadable)?, Reporter::new(reporting, &image)?);
    reporter.log_name = path.display().to_string();
    if let (true, Some(log)) = (input.metadata()?.is_file(), &mut reporter.log) {
        log.hold_back()?;
    }
    let (mut saved, mut reader) = (SavedLog::default(), reporter.criteria.reader(build));
    for block in read_ahead(input)? {
        let block = block.with_context(unreadable)?;
        for NumberedLine { number, text } in saved.lines(&block)? {
            let seen = reader.take(number, &text)?;
            if let (InputLine::Log(text, _), Some(log)) = (&seen, &mut reporter.log) {
                log.write(format!("{text}\n").as_bytes());
            }
            watch(seen)?;
        }
        if block.is_empty() {
            break;
        }
    }
    let mut cause = "the log ends";
    if INTERRUPTED.load(Ordering::Relaxed) {
        cause = "interrupted";
        reader.revoke_pass("interrupted before the end of the log".into());
    }
    let (boots, boot) = (reader.boots(), reader.finish(cause));
    if let (Some(problem), Some(log)) = (&boot.problem, &mut reporter.log) {
        // The damaged lines were left out, so without this the clean log might pass.
        log.write(format!("{}\n", Line::BailOut(problem)).as_bytes());
    }
    Ok(reporter.finish(boot, boots))
}

/// The file's blocks, with an empty one at its end or on Ctrl-C. A pipe may never end by itself.
fn read_ahead(mut input: File) -> Result<Receiver<io::Result<Vec<u8>>>> {
    let (sender, blocks) = sync_channel(1);
    let on_signal = sender.clone();
    ctrlc::set_handler(move || {
        INTERRUPTED.store(true, Ordering::Relaxed);
        let _ = on_signal.send(Ok(Vec::new()));
    })?;
    thread::spawn(move || {
        let mut buffer = vec![0; BLOCK];
        loop {
            let block = input.read(&mut buffer).map(|length| buffer[..length].to_vec());
            let is_last = !block.as_ref().is_ok_and(|block| !block.is_empty());
            if sender.send(block).is_err() || is_last {
                break;
            }
        }
    });
    Ok(blocks)
}
