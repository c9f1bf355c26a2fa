//! Works out what the Pi's firmware will do with `config.txt` and the files that it includes.

use anyhow::{Context, Result, bail, ensure};
use firstlight_protocol::options::Options;
use firstlight_uarts::{Choice, PI_5_HEADER};

use super::{ALL, configure, conflicts, is_config, is_overridden};
use crate::flash::partition::card::{Card, count_included};
use crate::flash::partition::setup::Setup;
use crate::flash::partition::text;
use crate::flash::partition::tree::Tree;

/// Where the UART of [`PI_5_HEADER`] is once Linux has set PCIe up again.
const HEADER_UART_IN_LINUX: u64 = 0x1f_0003_0000;
/// The firmware takes these in place of its own stub, without a setting.
const DEFAULT_STUBS: [&str; 3] = ["armstub8.bin", "armstub8-gic.bin", "armstub8-2712.bin"];
/// What shows that a stub holds a loader: a UEFI volume, U-Boot, or TF-A's package of later stages.
const LOADER_SIGNS: [&[u8]; 3] = [b"_FVH", b"U-Boot 20", &[0x01, 0x00, 0x64, 0xaa]];
const MAX_STUB_BYTES: u64 = 64 << 20;
const MAX_INCLUDES: usize = 64;
/// No Pi that can run the image passes these filters, on an ordinary boot. A Zero 2 W passes `[pi0]`
/// and `[pi0w]`.
const NEVER: [&str; 3] = ["[none]", "[tryboot]", "[pi1]"];
/// How the names of device trees start, for the Pis that can run the image and for the others.
const CHIPS: [&str; 5] = ["bcm2710", "bcm2711", "bcm2712", "bcm2837", "bcm2838"];
const CHIPS_OF_32_BITS: [&str; 4] = ["bcm2708", "bcm2709", "bcm2835", "bcm2836"];

/// A line that applies to some 64-bit Pi.
struct Setting {
    key: String,
    value: String,
    /// The included file that has it.
    file: Option<String>,
    /// Whether it applies to every Pi.
    is_unfiltered: bool,
}

#[derive(Default)]
struct Reader {
    settings: Vec<Setting>,
    /// The last filter, unless that was `[all]`.
    filter: Option<String>,
    includes: usize,
    included_bytes: usize,
}

impl Reader {
    fn settings(card: &Card, bytes: &[u8]) -> Result<Vec<Setting>> {
        let mut reader = Self::default();
        reader.read(card, bytes, None)?;
        Ok(reader.settings)
    }

    fn read(&mut self, card: &Card, bytes: &[u8], file: Option<&str>) -> Result<()> {
        for line in text::lines(bytes) {
            let (key, value) = line.setting();
            let value = String::from_utf8_lossy(value).into_owned();
            if line.is_filter() {
                // Only [all] ends [none].
                if key == ALL || self.filter.as_deref() != Some("[none]") {
                    self.filter = Some(key).filter(|key| key != ALL);
                }
            } else if self.filter.as_deref().is_some_and(|filter| NEVER.contains(&filter)) {
                continue;
            } else if key == "include" {
                self.includes += 1;
                ensure!(
                    self.includes <= MAX_INCLUDES,
                    "its includes go round in a circle, or are too many, at {value}"
                );
                let included = card.text(&value)?.unwrap_or_default();
                count_included(&mut self.included_bytes, included.as_bytes())?;
                self.read(card, included.as_bytes(), Some(&value))?;
            } else {
                let (file, is_unfiltered) = (file.map(String::from), self.filter.is_none());
                self.settings.push(Setting { key, value, file, is_unfiltered });
            }
        }
        Ok(())
    }
}

/// `options` are those that are built into the image.
pub(crate) fn set_up(card: &Card, old: &[u8], with_bundle: bool, options: &str) -> Result<Setup> {
    // Raspberry Pi OS keeps a note under this name in /boot, to say where the real file is.
    ensure!(
        is_config(old) || !card.has("firmware") || card.has("start.elf") || card.has("start4.elf"),
        "it has no settings, and this is Linux's /boot, which a Pi does not read: flash the \
         partition that Linux mounts at /boot/firmware"
    );
    let settings = Reader::settings(card, old)?;
    let last = |key: &str| settings.iter().rfind(|setting| setting.key == key);
    refuse_other_boot_files(card, last("boot_ramdisk"))?;
    let starts_kernel = |stub: &[u8]| starts_kernel(card, &String::from_utf8_lossy(stub));
    for Setting { key, value, file, .. } in &settings {
        if let Some(file) = file
            && !is_overridden(key)
            && conflicts(key, value.as_bytes(), starts_kernel)
        {
            bail!(
                "it includes {file}, whose `{key}` line would keep the image from starting: make \
                 that line a comment, or move it into this file"
            );
        }
    }
    let names_stub = |it: &Setting| it.is_unfiltered && starts_kernel(it.value.as_bytes());
    if !last("armstub").is_some_and(names_stub) {
        for stub in DEFAULT_STUBS.iter().filter(|stub| card.has(stub)) {
            ensure!(
                starts_kernel(stub.as_bytes()),
                "the firmware would take {stub} as its armstub, and that starts a loader of its \
                 own in full_path of the image: rename the file"
            );
        }
    }
    let chosen = Options::parse([options, ""]).0.console.map(Choice::from_option);
    ensure!(
        !matches!(chosen, Some(Ok(uart)) if uart.address == HEADER_UART_IN_LINUX),
        "a Pi 5's header UART has that address only in Linux: give --console {PI_5_HEADER}"
    );

    let prefix = last("os_prefix").map_or("", |setting| &setting.value);
    let tree = tree_of(card, last("device_tree").filter(|it| !it.value.is_empty()), prefix)?;
    // One image serves every model, so the card has to be meant for a Pi 5.
    let has = |pattern: &str| !card.matching(pattern).is_empty();
    let can_boot_pi_5 = has("bcm2712*.dtb") || !has("bcm2*.dtb");
    let is_for_pi_5 = |it: &Setting| can_boot_pi_5 && (it.is_unfiltered || !has("start*.elf"));
    // `dtparam=uart0_console` needs no help, as it changes the tree's console. This setting may not.
    let uses_header = last("enable_rp1_uart").is_some_and(|it| it.value == "1" && is_for_pi_5(it));
    let file = configure(old, with_bundle, starts_kernel);
    Ok(Setup { console: uses_header.then_some(PI_5_HEADER), ..Setup::new(file, tree) })
}

/// Whether this armstub goes on to the kernel, as TF-A's `bl31.bin` does.
fn starts_kernel(card: &Card, stub: &str) -> bool {
    let name = stub.rsplit('/').next().unwrap_or(stub).to_ascii_lowercase();
    let is_known = name.contains("bl31") || name.starts_with("armstub8") && !name.contains("-32");
    let holds_loader = |bytes: &[u8]| {
        LOADER_SIGNS.iter().any(|sign| bytes.windows(sign.len()).any(|it| it == *sign))
    };
    is_known && matches!(card.bytes(stub, MAX_STUB_BYTES), Ok(Some(bytes)) if !holds_loader(&bytes))
}

/// Refuses a card whose firmware will go by another `config.txt` than this one.
fn refuse_other_boot_files(card: &Card, boot_ramdisk: Option<&Setting>) -> Result<()> {
    ensure!(
        !(boot_ramdisk.is_some_and(|setting| setting.value == "1") && card.has("boot.img")),
        "with boot_ramdisk=1 the firmware boots the files inside boot.img, and not these"
    );
    let autoboot = card.text("autoboot.txt")?.unwrap_or_default();
    let autoboot = Reader::settings(card, autoboot.as_bytes())?;
    // That file is read from the first partition, for which 0 stands too.
    match autoboot.iter().rfind(|setting| setting.key == "boot_partition") {
        Some(Setting { value, .. }) if value != "0" && value != "1" => {
            bail!("autoboot.txt has boot_partition={value}: mount that partition, and flash it")
        }
        _ => Ok(()),
    }
}

fn tree_of(card: &Card, named: Option<&Setting>, prefix: &str) -> Result<Tree> {
    let find = |name: &str| card.file(&format!("{prefix}{name}")).or_else(|| card.file(name));
    if let Some(Setting { value, is_unfiltered: true, .. }) = named {
        let file =
            find(value).with_context(|| format!("device_tree={value} is not on the card"))?;
        return Tree::read(card, &file, &[]);
    }
    let trees_for = |chip| card.matching(&format!("{prefix}{chip}*.dtb"));
    let mut files = Vec::from_iter(named.and_then(|setting| find(&setting.value)));
    files.extend(CHIPS.into_iter().flat_map(trees_for));
    ensure!(
        !files.is_empty() || CHIPS_OF_32_BITS.into_iter().all(|chip| trees_for(chip).is_empty()),
        "the card has device trees only for 32-bit Pis"
    );
    Ok(Tree::one_of(files, Vec::new()))
}
