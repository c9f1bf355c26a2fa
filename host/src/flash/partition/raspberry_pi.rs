//! The Raspberry Pi's `config.txt`.

mod plan;

pub(crate) use plan::set_up;

use super::text::{self, Line};
use crate::flash::{BUNDLE_NAME, IMAGE_NAME};

pub(crate) const CHOOSING_KEYS: &[&str] = &["kernel", "initramfs"];
/// The filter that ends all others, such as `[pi4]`.
const ALL: &str = "[all]";
const SETTINGS: [(&str, &str); 7] = [
    ("arm_64bit", "1"),
    // The default has changed between versions of the Pi's firmware.
    ("kernel_address", "0x200000"),
    ("auto_initramfs", "0"),
    ("enable_uart", "1"),
    // A Pi 5 would refuse a kernel that it does not know to support it.
    ("os_check", "0"),
    // On a Pi 5 the UART on pins 8 and 10 is behind PCIe. These have it set up, and left reachable.
    ("enable_rp1_uart", "1"),
    ("pciex4_reset", "0"),
];
/// These would choose another kernel, move ours, or put a RAM disk or the tree in its memory.
const CONFLICTING_KEYS: [&str; 7] = [
    "kernel",
    "kernel_old",
    "initramfs",
    "ramfsfile",
    "ramfsaddr",
    "device_tree_address",
    "device_tree_end",
];
/// With these, a relative name may be looked for in another folder.
const PREFIXING: [&str; 3] = ["os_prefix", "upstream_kernel", "include"];
/// More that only a Pi's file has.
const PI_ONLY_KEYS: [&str; 7] =
    ["armstub", "dtoverlay", "dtparam", "gpu_mem", "[all]", "[pi4]", "[pi5]"];

pub(crate) fn is_start_file(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.starts_with("start") && name.ends_with(".elf")
}

/// Whether a file of this name shows that the `config.txt` beside it is a Pi's.
pub(crate) fn is_firmware(name: &str) -> bool {
    let starts = ["bcm27", "bootcode.bin", "cmdline.txt", "kernel8.img", "kernel_2712.img"];
    is_start_file(name) || starts.iter().any(|start| name.to_ascii_lowercase().starts_with(start))
}

/// Whether it has a setting of the Pi's.
pub(crate) fn is_config(file: &[u8]) -> bool {
    text::lines(file).iter().any(|line| {
        let key = line.key();
        is_ours(&key) || PI_ONLY_KEYS.contains(&&*key)
    })
}

fn is_ours(key: &str) -> bool {
    CONFLICTING_KEYS.contains(&key) || is_overridden(key)
}

/// Whether our block, which comes last, makes an earlier line with this key harmless.
fn is_overridden(key: &str) -> bool {
    key == "kernel" || SETTINGS.iter().any(|(ours, _)| key == *ours)
}

fn conflicts(key: &str, value: &[u8], starts_kernel: impl Fn(&[u8]) -> bool) -> bool {
    // An empty device_tree would leave the image without one.
    is_ours(key)
        || key == "device_tree" && value.is_empty()
        || key == "armstub" && !starts_kernel(value)
}

/// `starts_kernel` tells whether the armstub of that name does so, and not UEFI or another loader.
pub(crate) fn configure(
    old: &[u8],
    with_bundle: bool,
    starts_kernel: impl Fn(&[u8]) -> bool,
) -> Vec<u8> {
    let lines = text::lines(old);
    let prefixed = lines.iter().any(|line| PREFIXING.contains(&&*line.key()));
    let root = if prefixed { "/" } else { "" };
    let kernel = format!("kernel={root}{IMAGE_NAME}");
    let mut block = vec![ALL.into(), kernel.into()];
    block.extend(SETTINGS.map(|(key, value)| format!("{key}={value}").into()));
    // Clear of the image's stacks and heaps, which `followkernel` might not count.
    block.extend(with_bundle.then(|| format!("initramfs {root}{BUNDLE_NAME} 0x8000000").into()));
    let conflicts = |line: &Line<'_>| {
        let (key, value) = line.setting();
        conflicts(&key, value, &starts_kernel)
    };
    let line_end: &[u8] = if old.contains(&b'\r') { b"\r\n" } else { b"\n" };
    text::edit(&lines, conflicts, &block, line_end)
}

/// The lines that are not from a flash. The flash's `[all]` stays if a later setting relies on it.
pub(crate) fn without_flash(lines: &[Line<'_>]) -> Vec<u8> {
    let (mut file, mut is_filtered) = (Vec::new(), false);
    // Our `[all]` and its place in `file`, while it is all that ends a filter.
    let mut dropped = None;
    for line in lines {
        let key = line.key();
        if line.is_from_flash {
            if key == ALL && is_filtered {
                dropped = Some((file.len(), line.bytes));
            }
            continue;
        }
        if key == ALL {
            (is_filtered, dropped) = (false, None);
        } else if !key.is_empty() && !key.starts_with('#') {
            // Filters of different kinds add up, so another filter relies on it as a setting does.
            if let Some((at, all)) = dropped.take() {
                file.splice(at..at, all.iter().copied());
                is_filtered = false;
            }
            is_filtered |= line.is_filter();
        }
        file.extend(line.bytes);
    }
    file
}
