//! Works out which device tree the user's script boots with, so that ours takes the same.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::commands::{Commands, USUAL_TREES};
use super::trace::{self, Assumption, Boot, Load, Trace, TreeChoice};
use super::{Container, hush, source};
use crate::flash::TREE_NAME;
use crate::flash::partition::card::Card;
use crate::flash::partition::fit;
use crate::flash::partition::setup::Setup;
use crate::flash::partition::tree::Tree;
use crate::flash::partition::unflashed::File;

const ARMBIAN_SETTINGS: &str = "armbianEnv.txt";
const MAX_ASSUMPTIONS: usize = 32;

pub(crate) fn set_up(card: &Card, file: &File, with_bundle: bool) -> Result<Setup> {
    // If the original is lost, our own script still shows which container it had.
    let container = Container::like(file.unflashed.as_ref().or(file.now.as_ref()), &file.path)?;
    let text = source(file.unflashed.as_deref().unwrap_or_default());
    let script = hush::parse(&text);
    let Trace { boot, tested_values, .. } = Trace::of(card, &script, None);
    let mut boot = boot.unwrap_or_default();
    ensure!(
        boot.command != "bootz" || text.contains("booti"),
        "it starts Linux with bootz, so this is a 32-bit board"
    );
    let from_fit = tree_from_fit(card, &boot)?;
    if from_fit.is_none()
        && let Some(settings) = card.text(ARMBIAN_SETTINGS)?
    {
        follow_armbian(card, &settings, &mut boot)?;
    }

    // The script may take another tree on another variant of the board.
    let variant = |assumption: Assumption| {
        let tree = Trace::of(card, &script, Some(&assumption)).boot?.tree?;
        let is_other = boot.tree.as_ref().is_none_or(|usual| usual.path != tree.path);
        (is_other && !tree.files.is_empty())
            .then_some(TreeChoice { condition: Some(assumption), tree })
    };
    let mut trees =
        Vec::from_iter(tested_values.into_iter().take(MAX_ASSUMPTIONS).filter_map(variant));
    trees.extend(boot.tree.clone().map(TreeChoice::always));
    let mut overlays = boot.tree.map(|tree| tree.overlays).unwrap_or_default();
    let made = from_fit.or_else(|| overlaid(card, &trees));
    let writes_tree = made.is_some();
    let tree = made.map_or_else(|| tree_among(card, &trees, &overlays), Ok)?;
    if writes_tree {
        let address = trees.pop().map(|it| it.tree.address).unwrap_or_default();
        let path = format!("${{prefix}}{TREE_NAME}");
        (trees, overlays) =
            (vec![TreeChoice::always(Load { path, address, ..Load::default() })], Vec::new());
    }

    let is_for_odroid = matches!(container, Container::Odroid(_));
    let commands = Commands {
        folder: folder_of(&file.path),
        was_added: file.unflashed.is_none() && file.now.as_deref().is_none_or(super::was_added),
        is_for_odroid,
        with_bundle,
        trees,
        overlays,
        ramdisk_address: boot.ramdisk.map(|ramdisk| ramdisk.address),
    };
    Ok(Setup {
        writes_tree,
        linux_bootargs: boot.bootargs,
        is_for_odroid: is_for_odroid || text.contains("meson64_odroid"),
        ..Setup::new(container.pack(&commands.text()?)?, tree)
    })
}

fn folder_of(script: &Path) -> String {
    let parts = script.parent().into_iter().flatten().map(|part| format!("{}/", part.display()));
    format!("/{}", String::from_iter(parts))
}

fn tree_from_fit(card: &Card, boot: &Boot) -> Result<Option<Tree>> {
    let kernel = boot.kernel.as_ref().filter(|it| it.is_fixed() && boot.tree.is_none());
    let Some(file) = kernel.and_then(|kernel| kernel.files.first()) else { return Ok(None) };
    let name = format!("the tree from {}", card.name_of(file));
    Ok(fit::tree_in(file, &boot.configuration)?.map(|bytes| Tree::Known { name, bytes }))
}

/// Checks the tree that Armbian's settings name. If the script could not be followed as far as a
/// tree, this finds that and its overlays where Armbian keeps them.
fn follow_armbian(card: &Card, settings: &str, boot: &mut Boot) -> Result<()> {
    let variables = trace::variables_in(settings, None);
    let value = |name: &str| variables.get(name).map_or("", String::as_str);
    let first_found = |paths: &[String]| {
        let mut loads = paths.iter().map(|path| Load::at(card, &format!("${{prefix}}{path}")));
        loads.find(|load| !load.files.is_empty())
    };
    let name = value("fdtfile");
    if boot.tree.is_none() {
        let mut folders = vec!["dtb".to_string()];
        folders.extend(card.folders_in("dtb").iter().map(|vendor| format!("dtb/{vendor}")));
        let in_each = |path: &str| Vec::from_iter(folders.iter().map(|it| format!("{it}/{path}")));
        let stock = value("overlays").split_whitespace().map(|overlay| {
            let prefixed = format!("overlay/{}-{overlay}.dtbo", value("overlay_prefix"));
            [in_each(&prefixed), in_each(&format!("overlay/{overlay}.dtbo"))].concat()
        });
        let own = value("user_overlays").split_whitespace();
        let own = own.map(|overlay| vec![format!("overlay-user/{overlay}.dtbo")]);
        let overlays = stock.chain(own).filter_map(|paths| first_found(&paths)).collect();
        let tree = first_found(&in_each(if name.is_empty() { "${fdtfile}" } else { name }));
        boot.tree = tree.map(|tree| Load { overlays, ..tree });
        boot.bootargs += &format!(" {}", value("extraargs"));
    }
    ensure!(
        name.is_empty() || boot.tree.as_ref().is_some_and(|tree| !tree.files.is_empty()),
        "{ARMBIAN_SETTINGS} has fdtfile={name}, which is not on the card"
    );
    Ok(())
}

/// The tree's file, if it is the same on every board.
fn only_file(trees: &[TreeChoice]) -> Option<(&Load, &Path)> {
    let [TreeChoice { condition: None, tree: only }] = trees else { return None };
    Some((only, only.files.first().filter(|_| only.is_fixed())?))
}

/// The one tree with its overlays applied here, which not every U-Boot can do. If one does not
/// apply, they are left to our script, which then goes without any, as Armbian's do.
fn overlaid(card: &Card, trees: &[TreeChoice]) -> Option<Tree> {
    let (tree, file) = only_file(trees)?;
    let overlays =
        tree.overlays.iter().map(|it| it.files.first().filter(|_| it.is_fixed()).cloned());
    let overlays: Vec<_> = overlays.collect::<Option<_>>()?;
    Tree::read(card, file, &overlays).ok().filter(|_| !overlays.is_empty())
}

/// What our script will load, given these `trees` to try.
fn tree_among(card: &Card, trees: &[TreeChoice], overlays: &[Load]) -> Result<Tree> {
    if let Some((_, file)) = only_file(trees) {
        return Tree::read(card, file, &[]);
    }
    let fixed = overlays.iter().filter(|overlay| overlay.is_fixed());
    let overlay_files = Vec::from_iter(fixed.flat_map(|overlay| overlay.files.clone()));
    let mut files: Vec<PathBuf> = trees.iter().flat_map(|it| it.tree.files.clone()).collect();
    if files.is_empty() {
        files.extend(USUAL_TREES.iter().flat_map(|path| Load::at(card, path).files));
    }
    files.sort();
    files.dedup();
    Ok(match (Tree::one_of(files, overlay_files), trees.last()) {
        (Tree::LoadersOwn, Some(last)) => Tree::Missing(last.tree.path.replace("${prefix}", "")),
        (tree, _) => tree,
    })
}
