//! The text of our boot script.
//!
//! Each statement has a line of its own, as the ODROID-C2 runs a script line by line.

use anyhow::{Result, ensure};

use super::trace::{Assumption, Load, TreeChoice};
use crate::flash::{BUNDLE_NAME, IMAGE_NAME};

/// Starts every script.
pub(crate) const MARK: &str = "# Written by firstlight, to boot its image.";
/// Follows that if there was no script, so that an undo may delete this one.
pub(crate) const WAS_ADDED: &str = "# The card had no script before.";

/// How U-Boot's boot commands name the partition that a script is from: the standard ones,
/// Hardkernel's, NXP's and TI's.
const DEVICES: [&str; 4] = [
    "${devtype} ${devnum}:${distro_bootpart}",
    "${devtype} ${devnum}",
    "mmc ${mmcdev}:${mmcpart}",
    "mmc ${mmcdev}",
];
/// Those on which an ODROID's `cfgload` looks, with no variable to say which.
const ODROID_DEVICES: [&str; 2] = ["mmc 0:1", "mmc 1:1"];
/// Where a board's tree usually is, by the names that U-Boots have for it.
pub(crate) const USUAL_TREES: [&str; 4] = [
    "${prefix}dtb/${fdtfile}",
    "${prefix}dtbs/${fdtfile}",
    "${prefix}${fdtfile}",
    "${prefix}${fdt_file}",
];

#[derive(Default)]
pub(crate) struct Commands {
    /// The script's folder on the partition, with a `/` at each end.
    pub folder: String,
    pub was_added: bool,
    pub is_for_odroid: bool,
    pub with_bundle: bool,
    /// The trees to try before the usual ones.
    pub trees: Vec<TreeChoice>,
    pub overlays: Vec<Load>,
    /// Where the old script put its RAM disk.
    pub ramdisk_address: Option<String>,
}

impl Commands {
    pub(crate) fn text(&self) -> Result<String> {
        let mut lines = vec![MARK.to_string()];
        lines.extend(self.was_added.then(|| WAS_ADDED.into()));
        lines.extend(self.find_partition());
        lines.extend(self.choose_addresses()?);
        lines.extend(self.load_tree()?);
        let load = |address, name| format!("${{fl_load}} ${{fl_from}} {address} ${{fl_dir}}{name}");
        let image = load("${fl_kernel}", IMAGE_NAME);
        lines.push(match self.with_bundle {
            true => format!(
                "{image} && {} && booti ${{fl_kernel}} ${{fl_initrd}}:${{filesize}} ${{fl_tree}}",
                load("${fl_initrd}", BUNDLE_NAME)
            ),
            false => format!("{image} && booti ${{fl_kernel}} - ${{fl_tree}}"),
        });
        Ok(lines.join("\n") + "\n")
    }

    /// Sets `fl_from` and `fl_dir` to where the image is.
    fn find_partition(&self) -> Vec<String> {
        let otherwise =
            |change| format!("test -e ${{fl_from}} ${{fl_dir}}{IMAGE_NAME} || {change}");
        let mut lines = vec![
            format!("setenv fl_from \"{}\"", DEVICES[0]),
            "setenv fl_dir ${prefix}".into(),
            otherwise(format!("setenv fl_dir {}", self.folder)),
        ];
        let others =
            DEVICES[1..].iter().chain(ODROID_DEVICES.iter().filter(|_| self.is_for_odroid));
        lines.extend(others.map(|device| otherwise(format!("setenv fl_from \"{device}\""))));
        lines
    }

    fn choose_addresses(&self) -> Result<Vec<String>> {
        let first_set = |name: &str, values: &[Option<&str>]| {
            let mut lines = vec![format!("setenv {name}")];
            for value in values.iter().flatten() {
                lines.push(format!("test -n \"${{{name}}}\" || setenv {name} {}", plain(value)?));
            }
            anyhow::Ok(lines)
        };
        let mut lines = first_set("fl_kernel", &[Some("${kernel_addr_r}"), Some("${loadaddr}")])?;
        // Below the kernel's address, fdt_addr may be in flash, as it is on Layerscape.
        lines.extend([
            "setenv fl_given".into(),
            "test -n \"${fdt_addr}\" && itest ${fdt_addr} -gt ${fl_kernel} && setenv fl_given ${fdt_addr}".into(),
        ]);
        let old = self.trees.iter().map(|it| &*it.tree.address).find(|it| !it.is_empty());
        let places = [Some("${fdt_addr_r}"), old, Some("${dtbaddr}"), Some("${fl_given}")];
        lines.extend(first_set("fl_fdt", &places)?);
        if self.with_bundle {
            let old = self.ramdisk_address.as_deref();
            let places = [Some("${ramdisk_addr_r}"), old, Some("${initrd_addr}")];
            lines.extend(first_set("fl_initrd", &places)?);
        }
        // Some U-Boots have no `load`.
        lines.extend([
            "setenv fl_load load".into(),
            format!(
                "load ${{fl_from}} ${{fl_kernel}} ${{fl_dir}}{IMAGE_NAME} || setenv fl_load fatload"
            ),
        ]);
        Ok(lines)
    }

    /// Sets `fl_tree` to the address of the first tree that is on the card, or else of U-Boot's own.
    fn load_tree(&self) -> Result<Vec<String>> {
        let mut lines = Vec::from(
            [
                "setenv fl_tree ${fdtcontroladdr}",
                "test -n \"${fl_given}\" && fdt addr ${fl_given} && setenv fl_tree ${fl_given}",
                "test -n \"${fl_tree}\" || setenv fl_tree ${fl_fdt}",
                "setenv fl_get",
            ]
            .map(String::from),
        );
        let usual = USUAL_TREES
            .map(|path| TreeChoice::always(Load { path: path.into(), ..Load::default() }));
        for TreeChoice { condition, tree } in self.trees.iter().chain(&usual) {
            let (device, path) = source(tree)?;
            let mut tests = vec!["test -z \"${fl_get}\"".to_string()];
            if let Some(Assumption { variable: name, value }) = condition {
                // Within quotes, these are plain too.
                value.split([' ', '(', ')']).try_for_each(|part| plain(part).map(drop))?;
                tests.push(format!("test \"x${{{}}}\" = \"x{value}\"", plain(name)?));
            }
            // If the name is empty, the path is that of a folder.
            let name = path.rfind('$').filter(|_| path.ends_with('}')).map(|at| &path[at..]);
            tests.extend(name.map(|name| format!("test -n \"{name}\"")));
            tests.push(format!("test -e {device} {path}"));
            let get = format!("${{fl_load}} {device} ${{fl_fdt}} {path}");
            lines.push(format!("{} && setenv fl_get \"{get}\"", tests.join(" && ")));
        }
        lines.push("test -n \"${fl_fdt}\" || setenv fl_get".into());
        lines.push("test -n \"${fl_get}\" && run fl_get && setenv fl_tree ${fl_fdt}".into());
        if !self.overlays.is_empty() {
            lines.push("setenv fl_failed".into());
        }
        for overlay in &self.overlays {
            let (device, path) = source(overlay)?;
            lines.push(format!(
                "if test -n \"${{fl_get}}\" && ${{fl_load}} {device} ${{fl_kernel}} {path}; then \
                 fdt addr ${{fl_fdt}}; fdt resize 65536; fdt apply ${{fl_kernel}} || setenv fl_failed 1; fi"
            ));
        }
        // An overlay that fails leaves the tree damaged.
        let reload = "test -n \"${fl_failed}\" && run fl_get";
        lines.extend((!self.overlays.is_empty()).then(|| reload.into()));
        Ok(lines)
    }
}

/// The device and the path by which our script finds a file. One that is not on this partition may
/// be on the device that the old script named.
fn source(load: &Load) -> Result<(String, String)> {
    let is_elsewhere = load.files.is_empty() && !load.device.is_empty();
    let words = load.device.split(' ').filter(|_| is_elsewhere).map(plain);
    let device = words.collect::<Result<Vec<_>>>()?.join(" ");
    let path = plain(&load.path)?.replace("${prefix}", "${fl_dir}");
    Ok((if is_elsewhere { device } else { "${fl_from}".into() }, path))
}

/// `word`, if the shell takes it as it is, but for its variables.
fn plain(word: &str) -> Result<&str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+.,/:@=~${}".contains(c);
    ensure!(word.chars().all(is_plain), "a boot script cannot name '{word}'");
    Ok(word)
}
