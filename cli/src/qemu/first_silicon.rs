//! Booting a first-silicon image, which takes nothing from a loader: its options and its device tree
//! have to be inside it.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Launch;
use super::command::{escaped, text};
use super::machines::Kind;
use crate::args::Machine;
use crate::image::Image;
use crate::probe;

/// The tree is that of `--dtb`, or else the one that the image carries, or else the machine's own.
pub fn launch(machine: &Machine, image: &Image, bootargs: &str) -> Result<Launch> {
    let (mut machine, mut image) = (machine.clone(), image.clone());
    let given = machine.dtb.as_deref().map(probe::read_tree).transpose()?;
    let kind = Kind::named(machine.machine.split(',').next().unwrap_or_default())?;
    if !matches!(kind, Kind::Board(_)) {
        // QEMU does not get the tree, so it keeps its models.
        machine.dtb = None;
    }
    if matches!(kind, Kind::Virt) {
        machine.el.get_or_insert(3);
    }
    match (given, image.tree(), kind) {
        (Some(tree), ..) => image.carry(&tree)?,
        (None, Some(_), _) => {}
        (None, None, Kind::Board(board)) => image.carry(&probe::read_tree(&board.dtb()?)?)?,
        (None, None, _) => {
            let tree = tree_of(Launch::by_loader(&machine, &image, "")?);
            let with = super::models::names(&machine)
                .map(|names| format!(" with {names}"))
                .unwrap_or_default();
            image.carry(&tree.with_context(|| format!("QEMU gave no device tree{with}"))?)?
        }
    }
    let options = format!("{} {bootargs}", image.options()?);
    image.set_options(options.trim())?;
    image.review()?;
    Launch::by_loader(&machine, &image, "")
}

/// The tree that QEMU makes for this machine and its models.
fn tree_of(Launch { line, ours, .. }: Launch) -> Result<Vec<u8>> {
    if ours {
        super::setup()?;
    }
    let file = tempfile::NamedTempFile::new()?;
    let dump = format!("dumpdtb={}", escaped(text(file.path())?));
    let mut qemu = Command::new(&line[0]);
    let ran = qemu.args(&line[1..]).args(["-machine", &dump]).stdin(Stdio::null()).output();
    let ran = ran.with_context(|| format!("cannot run {}", line[0]))?;
    let said = String::from_utf8_lossy(&ran.stderr);
    let has_tree = file.path().metadata()?.len() != 0;
    ensure!(ran.status.success() && has_tree, "it ended with {}: {}", ran.status, said.trim());
    probe::read_tree(file.path())
}
