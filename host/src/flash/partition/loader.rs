//! The loaders' files on a boot partition.

use std::path::Path;

use anyhow::{Result, ensure};

use super::text::{self, BlockHints};
use super::text_format::{Decoded, TextFormat};
use super::{extlinux, raspberry_pi, script};

pub(crate) const CONFIG: &str = "config.txt";
pub(crate) const SCRIPT: &str = "boot.scr";
pub(crate) const ODROID_SCRIPT: &str = "boot.ini";

/// Joins the lines that are not from a flash, so that they mean to their loader what they did.
type WithoutFlash = fn(&[text::Line<'_>]) -> Vec<u8>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Loader {
    RaspberryPi,
    Extlinux,
    Script,
}

impl Loader {
    /// The loader that reads a file of this name.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        match path.file_name()?.to_ascii_lowercase().to_str()? {
            CONFIG => Some(Self::RaspberryPi),
            "extlinux.conf" => Some(Self::Extlinux),
            SCRIPT | "boot.scr.uimg" | ODROID_SCRIPT => Some(Self::Script),
            name => is_layerscape_script(name).then_some(Self::Script),
        }
    }

    /// What a flash would make of the text `old`, without a look at the rest of the card. `None` for a script.
    pub(crate) fn predicted_flash(self, old: &[u8], with_bundle: bool) -> Option<Vec<u8>> {
        let old = plain_text(old).ok()?;
        match self {
            Self::RaspberryPi => Some(raspberry_pi::configure(&old, with_bundle, |_| true)),
            Self::Extlinux => {
                Some(extlinux::configure(&old, &extlinux::predicted_additions(&old, with_bundle)))
            }
            Self::Script => None,
        }
    }

    /// Its text `file` without what a flash changed, or `None` if it has nothing from one. If the
    /// flash is on record, `original` is what it started from, and `recorded` the lines that it added.
    pub(crate) fn take_out(
        self,
        file: &[u8],
        original: Option<&[u8]>,
        recorded: &[String],
    ) -> Option<Vec<u8>> {
        let (choosing_keys, without_flash): (_, WithoutFlash) = match self {
            Self::RaspberryPi => (raspberry_pi::CHOOSING_KEYS, raspberry_pi::without_flash),
            Self::Extlinux => (extlinux::CHOOSING_KEYS, extlinux::without_flash),
            Self::Script => return None,
        };
        let Decoded { format, plain } = TextFormat::decode(file);
        let Decoded { format: original_format, plain: original_plain } =
            TextFormat::decode(original.unwrap_or_default());
        // A record of format 1 has no lines, and an update may have renamed the device tree in ours.
        let mut added = recorded.to_vec();
        for base in [&original_plain, &text::before_block(&plain)] {
            added.extend(text::block_of(&self.predicted_flash(base, true).unwrap_or_default()));
        }
        let has_own_name = original.is_some() && !text::mentions_firstlight(&original_plain);
        let hints = BlockHints { added: &added, choosing_keys, has_own_name };
        let mut rest = without_flash(&text::mark_flash_lines(&plain, &hints)?);
        text::trim_added_line_end(&mut rest, &original_plain);
        // A flash writes plain text, so any other format is from someone who saved the file since.
        Some(if format == TextFormat::default() { original_format } else { format }.encode(rest))
    }

    /// Its file, to show to the user.
    pub(crate) fn text(self, file: &[u8]) -> String {
        let text = if self == Self::Script {
            script::source(file).into()
        } else {
            TextFormat::decode(file).plain
        };
        String::from_utf8_lossy(&text).replace(|c: char| c.is_control() && !"\n\t".contains(c), "")
    }
}

/// The U-Boot of NXP's Layerscape boards looks for a script such as `ls1046ardb_boot.scr`.
pub(crate) fn is_layerscape_script(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["ls1", "ls2", "lx2"].iter().any(|chip| name.starts_with(chip)) && name.ends_with("_boot.scr")
}

pub(crate) fn is_binary(file: &[u8]) -> bool {
    TextFormat::decode(file).plain.contains(&0)
}

/// A text file as a loader can read it. It would take a byte-order mark for a part of the first word.
pub(crate) fn plain_text(file: &[u8]) -> Result<Vec<u8>> {
    ensure!(
        !is_binary(file),
        "it is binary, or UTF-16 without a byte-order mark: save it as plain text"
    );
    let plain = TextFormat::decode(file).plain;
    ensure!(
        !text::lines(&plain).iter().any(|line| line.bytes.trim_ascii().contains(&b'\r')),
        "some of its lines end in CR alone, and others in LF: save it with LF"
    );
    Ok(plain)
}
