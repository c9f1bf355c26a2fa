//! `firstlight image`: an image with options built in, for loaders that pass none.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use firstlight_protocol::glob;
use firstlight_protocol::options::built_in;
use object::{Object, ObjectSection};

use super::Image;
use crate::args::{Choosing, Contents};
use crate::overwrite;

/// Where `register_test!` leaves each test's name, ended by a NUL.
const NAMES_SECTION: &str = ".firstlight.tests";

pub fn write(path: &Path, contents: &Contents) -> Result<()> {
    let image = prepare(contents)?;
    overwrite::refuse(path, contents.image.as_deref())?;
    fs::write(path, &image.flat).with_context(|| format!("cannot write {}", path.display()))?;
    eprintln!("firstlight: wrote {}, {} bytes", path.display(), image.flat.len());
    Ok(())
}

/// The image to put on a board. Chosen options replace any that it had.
pub fn prepare(Contents { image, choosing }: &Contents) -> Result<Image> {
    let mut image = Image::load(image.as_deref())?;
    if let Some(elf) = &image.elf {
        check_globs(elf, choosing)?;
    }
    let words: Vec<_> = choosing.settings().map(|setting| setting.to_string()).collect();
    if !words.is_empty() {
        build_in(&mut image.flat, &words.join(" "))?;
    }
    Ok(image)
}

/// Finds now what the firmware would refuse on the board.
fn check_globs(elf: &[u8], choosing: &Choosing) -> Result<()> {
    let elf = object::File::parse(elf)?;
    let Some(section) = elf.section_by_name(NAMES_SECTION) else { return Ok(()) };
    let names = String::from_utf8_lossy(section.data()?);
    let Choosing { only, skip, force, .. } = choosing;
    for (flag, globs) in [("only", only), ("skip", skip), ("force", force)] {
        for glob in globs {
            ensure!(
                names.split_terminator('\0').any(|name| glob::matches(glob, name)),
                "--{flag} '{glob}' matches no test; `firstlight run --list` shows the tests"
            );
        }
    }
    Ok(())
}

fn build_in(flat: &mut [u8], options: &str) -> Result<()> {
    let slot = flat.get_mut(built_in::OFFSET..).and_then(|rest| rest.split_first_chunk_mut());
    let room = match slot {
        Some((&mut built_in::MAGIC, rest)) if rest.len() >= built_in::BYTES => {
            &mut rest[..built_in::BYTES]
        }
        _ => bail!("the image has no slot for options, or one of another version of firstlight"),
    };
    ensure!(
        options.len() <= room.len(),
        "the options take {} bytes, and the image has room for {}; use fewer, wider globs",
        options.len(),
        room.len()
    );
    room.fill(0);
    room[..options.len()].copy_from_slice(options.as_bytes());
    Ok(())
}
