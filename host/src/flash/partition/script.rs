//! U-Boot's boot scripts, in each of the containers that they come in.

mod commands;
mod hush;
mod plan;
mod trace;

use std::path::Path;

use anyhow::{Context, Result, ensure};
pub(crate) use plan::set_up;

use super::loader::ODROID_SCRIPT;
use super::{fit, text};
use crate::flash::CRC_32;
use crate::input;

const MAGIC: u32 = 0x2705_1956;
const HEADER_BYTES: usize = 64;
/// Linux, arm64, a script, not compressed.
const KIND: [u8; 4] = [5, 22, 6, 0];
const ODROID_HEADING_END: &str = "-UBOOT-CONFIG";
const ODROIDS_OF_32_BITS: [&str; 2] = ["ODROIDC", "ODROIDXU"];

enum Container {
    /// A legacy image, as `mkimage -T script` makes it.
    Legacy,
    /// A FIT whose script has this name. A U-Boot that reads one may lack the legacy format.
    Fit(String),
    /// Plain text under this heading, which names the board.
    Odroid(String),
}

impl Container {
    /// The container of the `old` script at `path`.
    fn like(old: Option<&Vec<u8>>, path: &Path) -> Result<Self> {
        let old = old.map_or(&[][..], Vec::as_slice);
        if path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(ODROID_SCRIPT)) {
            let heading = odroid_heading(old).context("its first line does not name an ODROID")?;
            let board = heading[..heading.len() - ODROID_HEADING_END.len()].to_ascii_uppercase();
            ensure!(!ODROIDS_OF_32_BITS.contains(&&*board), "{board} is a 32-bit board");
            return Ok(Self::Odroid(heading));
        }
        let Some(script) = fit::script_in(old) else { return Ok(Self::Legacy) };
        ensure!(!script.is_signed, "it is signed, so U-Boot may run no other. Use --serial");
        Ok(Self::Fit(script.name))
    }

    fn pack(&self, text: &str) -> Result<Vec<u8>> {
        match self {
            Self::Legacy => legacy_image(text.as_bytes()),
            Self::Fit(name) => Ok(fit::pack_script(name, text)),
            Self::Odroid(heading) => Ok(format!("{heading}\n{text}").into()),
        }
    }
}

fn legacy_image(text: &[u8]) -> Result<Vec<u8>> {
    // The data is a list of its parts' lengths, ended by 0, and then the one part.
    let data = [&u32::try_from(text.len())?.to_be_bytes(), &[0; 4], text].concat();
    // Magic, the header's CRC, time, size, load address, entry point, the data's CRC.
    let words = [MAGIC, 0, 0, u32::try_from(data.len())?, 0, 0, CRC_32.checksum(&data)];
    let mut file = [words.map(u32::to_be_bytes).as_flattened(), &KIND, b"firstlight"].concat();
    file.resize(HEADER_BYTES, 0);
    let crc = CRC_32.checksum(&file);
    file[4..8].copy_from_slice(&crc.to_be_bytes());
    Ok([file, data].concat())
}

fn in_legacy_image(file: &[u8]) -> Option<&[u8]> {
    file.get(HEADER_BYTES + 8..).filter(|_| file.starts_with(&MAGIC.to_be_bytes()))
}

/// The line that makes a `boot.ini` an ODROID's, such as `ODROIDN2-UBOOT-CONFIG`.
pub(crate) fn odroid_heading(file: &[u8]) -> Option<String> {
    let text = input::text(file);
    let mut lines = text.split(['\n', '\r']).map(str::trim);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with(['#', ';']))?;
    first.to_ascii_uppercase().ends_with(ODROID_HEADING_END).then(|| first.into())
}

/// Whether a flash of any version made this legacy image, with nothing changed since.
pub(crate) fn is_untouched(file: &[u8]) -> bool {
    in_legacy_image(file).is_some_and(|text| legacy_image(text).is_ok_and(|ours| ours == file))
}

/// Whether a flash made this script, in any container. Someone may have edited it since.
pub(crate) fn is_marked(file: &[u8]) -> bool {
    source(file).contains(commands::MARK)
}

/// Whether a flash made this script for a card that had none.
pub(crate) fn was_added(file: &[u8]) -> bool {
    source(file).contains(commands::WAS_ADDED)
}

/// Whether this is the start of a legacy image that a flash made.
pub(crate) fn is_start_of_ours(start: &[u8]) -> bool {
    let size = start.as_chunks().0.get(3).map(|&size| u32::from_be_bytes(size) as usize);
    start.starts_with(&MAGIC.to_be_bytes())
        && start.get(..HEADER_BYTES).is_some_and(text::mentions_firstlight)
        && size.is_some_and(|size| start.len() < HEADER_BYTES + size)
}

/// The commands in a script's file.
pub(crate) fn source(file: &[u8]) -> String {
    match (in_legacy_image(file), fit::script_in(file)) {
        (Some(text), _) => input::text(text).into(),
        (_, Some(script)) => input::text(&script.text).into(),
        _ if odroid_heading(file).is_some() => {
            input::text(file).replace("\r\n", "\n").replace('\r', "\n")
        }
        _ => String::new(),
    }
}
