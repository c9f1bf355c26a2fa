//! Which loader's files decide what a partition boots.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::card::Card;
use super::loader::{self, CONFIG, ODROID_SCRIPT, SCRIPT};
use super::text_format::TextFormat;
use super::{disk, raspberry_pi, script};

const EXTLINUX: &str = "extlinux.conf";
/// Where U-Boot looks, in the partition's root and in `boot/`.
const U_BOOT: [&str; 3] = ["extlinux/extlinux.conf", "boot.scr.uimg", SCRIPT];
/// Where U-Boot keeps its UEFI variables.
const EFI_VARIABLES: &str = "ubootefi.var";
const MAX_SETTINGS_BYTES: u64 = 16 << 20;

/// The files, of which one may have yet to be made. A Raspberry Pi's comes before any U-Boot.
pub(crate) fn find(folder: &Path) -> Result<Vec<PathBuf>> {
    let names = names_in(folder)?;
    let has_firmware = names.iter().any(|name| raspberry_pi::is_firmware(name));
    let read = |path: &Path| disk::read(&folder.join(path)).map(Option::unwrap_or_default);
    match look_up(folder, CONFIG)? {
        Some(path)
            if has_firmware
                || raspberry_pi::is_config(&TextFormat::decode(&read(&path)?).plain) =>
        {
            return Ok(vec![path]);
        }
        // A U-Boot partition may have the device trees of every board, but not this.
        None if names.iter().any(|name| raspberry_pi::is_start_file(name)) => {
            return Ok(vec![CONFIG.into()]);
        }
        _ => {}
    }
    let mut found = Vec::new();
    for prefix in ["", "boot/"] {
        // Other systems have files of this name too.
        if let Some(path) = look_up(folder, &format!("{prefix}{ODROID_SCRIPT}"))?
            && script::odroid_heading(&read(&path)?).is_some()
        {
            found.push(path);
        }
        for name in U_BOOT {
            found.extend(look_up(folder, &format!("{prefix}{name}"))?);
        }
    }
    found.extend(names.iter().filter(|it| loader::is_layerscape_script(it)).map(PathBuf::from));
    found.extend(look_up(folder, EXTLINUX)?);
    if found.is_empty()
        && (is_imx(&names) || has_u_boot(&names) && is_efi(folder)? && !has_boot_order(folder)?)
    {
        found.push(SCRIPT.into());
    }
    Ok(found)
}

/// Whether it is an EFI system partition that no change to a loader's file would start the image from.
pub(crate) fn starts_by_uefi(folder: &Path) -> Result<bool> {
    let found = find(folder)?;
    let is_pi = found.iter().any(|path| path.as_os_str().eq_ignore_ascii_case(CONFIG));
    Ok(is_efi(folder)? && !is_pi && (found.is_empty() || has_boot_order(folder)?))
}

/// U-Boot's EFI boot manager may then start the installed system before anything else is read.
fn has_boot_order(folder: &Path) -> Result<bool> {
    let variables =
        Card::around(folder, Path::new(CONFIG))?.bytes(EFI_VARIABLES, MAX_SETTINGS_BYTES)?;
    let name = Vec::from_iter("BootOrder".encode_utf16().flat_map(u16::to_le_bytes));
    Ok(variables.unwrap_or_default().windows(name.len()).any(|it| it == name))
}

pub(crate) fn has_u_boot_files(folder: &Path) -> Result<bool> {
    Ok(has_u_boot(&names_in(folder)?))
}

/// Refuses a partition on which a change to the `used` files would not get the image started.
pub(crate) fn check(folder: &Path, used: &[&Path]) -> Result<()> {
    let (name, names) = (folder.display(), lower_case(&names_in(folder)?));
    let card = Card::around(folder, Path::new(CONFIG))?;
    let read = |file: &str| card.bytes(file, MAX_SETTINGS_BYTES).map(Option::unwrap_or_default);
    let is_any = |wanted: fn(&Path) -> bool| used.iter().any(|path| wanted(path));
    if used.is_empty() {
        ensure!(
            !card.has("efi"),
            "{name} has neither a boot script nor an EFI program. If it is Linux's /boot, flash the \
             partition that Linux mounts at /boot/efi"
        );
        ensure!(
            !names.iter().any(|name| name.ends_with(".dtb")),
            "{name} has a device tree and no boot script, so its loader has the kernel's name built \
             in. Use --serial; or, if that loader looks for a boot.scr, make an empty one here and \
             flash again"
        );
        bail!(
            "{name} is not a boot partition: it has neither a Raspberry Pi's config.txt, nor U-Boot's \
             extlinux/extlinux.conf, boot.scr or boot.ini, nor an EFI program. Is the partition mounted there?"
        );
    }
    if is_any(|path| path.as_os_str().eq_ignore_ascii_case(CONFIG)) {
        return Ok(());
    }
    ensure!(
        is_any(|path| !path.as_os_str().eq_ignore_ascii_case(EXTLINUX))
            || folder
                .canonicalize()?
                .file_name()
                .is_some_and(|it| it.eq_ignore_ascii_case("extlinux")),
        "U-Boot does not look for {name}/{EXTLINUX}: move it into a folder named extlinux"
    );
    // TI's U-Boot runs this command before it looks for extlinux.conf, unless it has a script.
    let settings = String::from_utf8_lossy(&read("uEnv.txt")?).into_owned();
    let active = || settings.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    ensure!(
        is_any(|path| path.as_os_str().eq_ignore_ascii_case(SCRIPT))
            || !active().any(|line| line.starts_with("uenvcmd="))
            || !active().any(|line| line.contains("booti ") || line.contains("bootm ")),
        "the uenvcmd in {name}/uEnv.txt would boot Linux first: make that line a comment"
    );
    Ok(())
}

/// Whether these are the files of NXP's i.MX cards: a kernel and device trees. Their U-Boot runs a
/// `boot.scr` if there is one.
fn is_imx(names: &[String]) -> bool {
    let names = lower_case(names);
    let is_tree = |name: &String| {
        name.trim_start_matches("fsl-").starts_with("imx") && name.ends_with(".dtb")
    };
    names.iter().any(is_tree) && names.iter().any(|name| name.starts_with("image"))
}

/// Whether it has an EFI program, such as `EFI/BOOT/BOOTAA64.EFI`. Linux's `/boot/efi` is only the
/// place where such a partition is mounted.
fn is_efi(folder: &Path) -> Result<bool> {
    Ok(!Card::around(folder, Path::new(SCRIPT))?.matching("efi/*.efi").is_empty())
}

/// Whether these files on an EFI partition are U-Boot's, which looks for a script there too.
fn has_u_boot(names: &[String]) -> bool {
    let is_sign = |name: &String| {
        name.starts_with("u-boot") || [EFI_VARIABLES, "uboot.env", "dtb"].contains(&&**name)
    };
    lower_case(names).iter().any(is_sign)
}

fn lower_case(names: &[String]) -> Vec<String> {
    names.iter().map(|name| name.to_ascii_lowercase()).collect()
}

fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    let mut names = Vec::from_iter(entries.iter().filter_map(|e| e.file_name().into_string().ok()));
    // Lower case first, should a file system tell the cases apart.
    names.sort_by(|a, b| b.cmp(a));
    Ok(names)
}

/// Finds a path in any case, as FAT does. Links to folders, such as `boot -> .`, are not followed.
fn look_up(folder: &Path, wanted: &str) -> Result<Option<PathBuf>> {
    let mut path = PathBuf::new();
    for part in wanted.split('/') {
        let parent = folder.join(&path);
        if parent.is_symlink() || !parent.is_dir() {
            return Ok(None);
        }
        match names_in(&parent)?.into_iter().find(|name| name.eq_ignore_ascii_case(part)) {
            Some(name) => path.push(name),
            None => return Ok(None),
        }
    }
    Ok(Some(path))
}
