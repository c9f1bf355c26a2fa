//! Booting a first-silicon image, which takes nothing from a loader: its options and its device tree
//! have to be inside it.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use dtoolkit::Node;
use dtoolkit::fdt::Fdt;
use dtoolkit::model::DeviceTree;

use super::Launch;
use super::Machine;
use super::command::{escaped, text};
use super::machines::{Kind, Purpose};
use crate::image::Image;
use crate::notice::tell;
use crate::{child, device_tree, scratch};

/// The tree is that of `--dtb`, or else the one that is embedded in the image, or else the machine's own.
pub(crate) fn launch(
    purpose: Purpose,
    machine: &Machine,
    image: &Image,
    bootargs: &str,
) -> Result<Launch> {
    let (mut machine, mut image) = (machine.clone(), image.clone());
    let given = machine.dtb.as_deref().map(device_tree::read).transpose()?;
    let (name, _) = machine.name_and_properties();
    let kind = Kind::named(name)?;
    if !matches!(kind, Kind::Board(_)) {
        // QEMU does not get the tree, so it keeps its models.
        machine.dtb = None;
    }
    if matches!(kind, Kind::Virt) {
        machine.el.get_or_insert(3);
    }
    match (given, image.tree(), kind) {
        (Some(tree), ..) => image.embed_tree(&tree)?,
        (None, Some(_), _) => {}
        (None, None, _) => match own_tree(purpose, kind, &machine, &image)? {
            Some(tree) => image.embed_tree(&tree)?,
            None => tell!(
                "firstlight: the image in this line lacks the machine's device tree, which a dry run \
                 does not fetch or build: run once without --dry-run, or give --dtb"
            ),
        },
    }
    let options = format!("{} {bootargs}", image.options()?);
    image.set_options(options.trim())?;
    if image.tree().is_some() {
        image.check_bootable()?;
    }
    Launch::with_loader(purpose, &machine, &image, "")
}

/// The machine's own tree. A dry run goes without, if that would take a download or a build.
fn own_tree(
    purpose: Purpose,
    kind: Kind,
    machine: &Machine,
    image: &Image,
) -> Result<Option<Vec<u8>>> {
    let is_dry = purpose == Purpose::DryRun;
    if let Kind::Board(board) = kind {
        if is_dry && board.check_dtb().is_err() {
            return Ok(None);
        }
        return device_tree::read(&board.dtb(purpose)?).map(Some);
    }
    let Launch { line, ours, .. } = Launch::with_loader(purpose, machine, image, "")?;
    let lacks_loader = kind.loader(purpose)?.is_some_and(|file| !Path::new(file).exists());
    if is_dry && (lacks_loader || ours && !super::is_set_up()) {
        return Ok(None);
    }
    if ours {
        super::setup()?;
    }
    let with = super::models::names(machine).map(|names| format!(" with {names}"));
    let context = || format!("QEMU gave no device tree{}", with.unwrap_or_default());
    tree_of(&line).map(Some).with_context(context)
}

/// The tree that QEMU makes for this machine and its models.
fn tree_of(line: &[String]) -> Result<Vec<u8>> {
    // QEMU renames the file into its place, so it needs a folder.
    let folder = scratch::Folder::new()?;
    let file = folder.path().join("tree");
    let dump = format!("dumpdtb={}", escaped(text(&file)?));
    let mut qemu = Command::new(&line[0]);
    qemu.args(&line[1..]).args(["-machine", &dump]);
    let ran = child::output(qemu).with_context(|| format!("cannot run {}", line[0]))?;
    let said = String::from_utf8_lossy(&ran.stderr);
    let has_tree = file.metadata().is_ok_and(|file| file.len() != 0);
    ensure!(ran.status.success() && has_tree, "it ended with {}: {}", ran.status, said.trim());
    let mut tree = DeviceTree::from_fdt(&Fdt::new(&device_tree::read(&file)?)?);
    // Nothing uses these 32 nodes, which would take half of the room that the image leaves its tree.
    let names = Vec::from_iter(tree.root.children_mut().map(|node| (*node).name().to_string()));
    for name in names.iter().filter(|name| name.starts_with("virtio_mmio@")) {
        tree.root.remove_child(name);
    }
    Ok(tree.to_dtb())
}
