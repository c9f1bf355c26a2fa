//! U-Boot's `extlinux.conf`.

use anyhow::Result;

use super::text::{self, Line};
use crate::flash::{BUNDLE_NAME, IMAGE_NAME};

const LABEL: &str = "firstlight";
/// The keywords that choose a device tree.
const TREE: [&str; 6] =
    ["fdt", "fdtdir", "fdtoverlays", "devicetree", "devicetreedir", "devicetree-overlay"];

/// Adds an entry, as the default, with the device tree of the entry that was the default.
pub fn configure(old: &[u8], with_bundle: bool) -> Result<Vec<u8>> {
    let lines = text::lines(old)?;
    // A relative path starts at this file's folder, wherever that is on its partition.
    let ours = format!("default {LABEL}\nlabel {LABEL}\n  kernel {IMAGE_NAME}");
    let mut block = Vec::from_iter(ours.lines().map(Vec::from));
    block.extend(with_bundle.then(|| format!("  initrd {BUNDLE_NAME}").into()));
    for (key, value) in default_entry(&lines).iter().map(Line::setting) {
        if TREE.contains(&&*key) {
            block.push([b"  ", key.as_bytes(), b" ", value].concat());
        }
    }
    let in_the_way = |key: &str, value: &[u8]| names_default(key) || marks_default(key, value);
    // U-Boot would take a CR for a part of a name.
    Ok(text::edit(&lines, in_the_way, &block, b"\n"))
}

fn names_default(key: &str) -> bool {
    matches!(key, "default" | "ontimeout")
}

fn marks_default(key: &str, value: &[u8]) -> bool {
    key == "menu" && value.eq_ignore_ascii_case(b"default")
}

/// The lines of the entry that is chosen last, or else of the first.
fn default_entry<'a>(lines: &'a [Line<'a>]) -> &'a [Line<'a>] {
    let is_label = |line: &Line<'_>| line.setting().0 == "label";
    let entries = lines.chunk_by(|_, next| !is_label(next));
    let mut entries = entries.filter(|entry| is_label(&entry[0])).peekable();
    let first = entries.peek().copied();
    let (mut label, mut chosen) = (None, None);
    for (key, value) in lines.iter().map(Line::setting) {
        match &*key {
            "label" => label = Some(value),
            key if names_default(key) => chosen = Some(value),
            key if marks_default(key, value) => chosen = label,
            _ => {}
        }
    }
    entries.find(|entry| Some(entry[0].setting().1) == chosen).or(first).unwrap_or_default()
}
