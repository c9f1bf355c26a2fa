//! U-Boot's `extlinux.conf`.

mod menu;
mod plan;

use menu::{Entry, Menu};
pub(crate) use plan::set_up;

use super::text::{self, Line};
use crate::flash::{BUNDLE_NAME, IMAGE_NAME, TREE_NAME};

pub(crate) const CHOOSING_KEYS: &[&str] = &["default"];
const LABEL: &str = "firstlight";
/// The keywords that choose a device tree, its folder, and its overlays.
const TREE_FILE: [&str; 2] = ["fdt", "devicetree"];
const TREE_FOLDER: [&str; 2] = ["fdtdir", "devicetreedir"];
const OVERLAYS: [&str; 2] = ["fdtoverlays", "devicetree-overlay"];
const KERNEL: [&str; 2] = ["kernel", "linux"];
/// The other keywords that belong to an entry, and not to the whole menu.
const OF_AN_ENTRY: [&str; 5] = ["append", "initrd", "ipappend", "kaslrseed", "localboot"];
/// In tenths of a second: the longest wait at a menu that is left alone, and what replaces others.
const MAX_TIMEOUT: u64 = 100;
const TIMEOUT: u64 = 10;
/// Makes a comment of a line that the user added to our entry, while there is no such entry. Left
/// as it was, it would become a part of the entry before.
const DISABLED_ENTRY_LINE: &[u8] = b"#firstlight entry# ";

/// What a flash adds that depends on the card.
#[derive(Default)]
pub(crate) struct Additions {
    pub with_bundle: bool,
    pub shortens_wait: bool,
    /// The keywords and values that give our entry its device tree.
    pub tree_lines: Vec<(String, Vec<u8>)>,
}

fn waits_too_long(menu: &Menu) -> bool {
    menu.prompts && !(1..=MAX_TIMEOUT).contains(&menu.timeout)
}

fn tree_lines(entry: &Entry) -> Vec<(String, Vec<u8>)> {
    let keys = [TREE_FILE, TREE_FOLDER, OVERLAYS];
    let is_of_tree = |(key, _): &&(String, _)| keys.as_flattened().contains(&&**key);
    entry.settings.iter().filter(is_of_tree).cloned().collect()
}

/// What a flash of any version may have added, as far as the file itself shows.
pub(crate) fn predicted_additions(old: &[u8], with_bundle: bool) -> Additions {
    let menu = Menu::without_includes(old);
    let marked = menu.entries.iter().filter(|entry| entry.is_marked_default);
    let mut tree_lines = Vec::from_iter(menu.attempts().take(1).chain(marked).flat_map(tree_lines));
    tree_lines.push(("fdt".into(), TREE_NAME.into()));
    Additions { with_bundle, shortens_wait: waits_too_long(&menu), tree_lines }
}

/// Adds an entry, as the default.
pub(crate) fn configure(old: &[u8], additions: &Additions) -> Vec<u8> {
    let with_bundle = additions.with_bundle;
    let (mut lines, mut users_own) = (Vec::new(), Vec::new());
    let would_replace_ours =
        |key: &str| KERNEL.contains(&key) || key == "localboot" || with_bundle && key == "initrd";
    for line in text::lines(old) {
        match line.bytes.strip_prefix(DISABLED_ENTRY_LINE).map(Line::new) {
            Some(own) if !would_replace_ours(&own.key()) => users_own.push(own),
            _ => lines.push(line),
        }
    }
    // A relative path starts at this file's folder, wherever that is on its partition.
    let ours = format!("default {LABEL}\nlabel {LABEL}\n  kernel {IMAGE_NAME}");
    let mut block = Vec::from_iter(ours.lines().map(Vec::from));
    block.splice(..0, additions.shortens_wait.then(|| format!("timeout {TIMEOUT}").into()));
    block.extend(with_bundle.then(|| format!("  initrd {BUNDLE_NAME}").into()));
    // U-Boot takes the first line with a keyword, so ours would hide the user's.
    let is_chosen = |key: &str| {
        let is_overlays = |key: &str| OVERLAYS.contains(&key);
        users_own.iter().map(|own| own.key()).any(|own| match is_overlays(key) {
            true => is_overlays(&own),
            false => [TREE_FILE, TREE_FOLDER].as_flattened().contains(&&*own),
        })
    };
    for (key, value) in additions.tree_lines.iter().filter(|(key, _)| !is_chosen(key)) {
        block.push([b"  ", key.as_bytes(), b" ", value].concat());
    }
    let conflicts = |line: &Line<'_>| {
        let (key, value) = line.setting();
        names_default(&key) || marks_default(&key, value) || is_broken_include(line)
    };
    // U-Boot would take a CR for a part of a name.
    let mut file = text::edit(&lines, conflicts, &block, b"\n");
    // A comment does not end an entry.
    for own in users_own {
        file.extend([own.bytes.trim_ascii_end(), b"\n"].concat());
    }
    file
}

/// The lines that are not from a flash.
pub(crate) fn without_flash(lines: &[Line<'_>]) -> Vec<u8> {
    let (mut file, mut is_in_our_entry) = (Vec::new(), false);
    for line in lines {
        let (key, value) = line.setting();
        if key == "label" {
            is_in_our_entry = line.is_from_flash;
        }
        if !line.is_from_flash {
            if is_in_our_entry && belongs_to_an_entry(&key, value) {
                file.extend(DISABLED_ENTRY_LINE);
            }
            file.extend(line.bytes);
        }
    }
    file
}

fn is_keyword_of_an_entry(key: &str) -> bool {
    [TREE_FILE, TREE_FOLDER, OVERLAYS, KERNEL].as_flattened().contains(&key)
        || OF_AN_ENTRY.contains(&key)
}

fn belongs_to_an_entry(key: &str, value: &[u8]) -> bool {
    is_keyword_of_an_entry(key)
        || key == "menu" && matches!(&*Line::new(value).key(), "label" | "default")
}

fn names_default(key: &str) -> bool {
    matches!(key, "default" | "ontimeout")
}

fn marks_default(key: &str, value: &[u8]) -> bool {
    key == "menu" && value.eq_ignore_ascii_case(b"default")
}

/// U-Boot takes a CR or a space after an included file's name for a part of it, and then gives up.
fn is_broken_include(line: &Line<'_>) -> bool {
    let (key, value) = line.setting();
    let is_include = key == "include" || key == "menu" && Line::new(value).key() == "include";
    is_include && !line.bytes.strip_suffix(b"\n").unwrap_or(line.bytes).ends_with(value)
}
