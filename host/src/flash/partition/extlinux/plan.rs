//! Works out which device tree the new entry needs, and checks that U-Boot will boot that entry.

use anyhow::{Context, Result, bail, ensure};

use super::menu::{Entry, Menu};
use super::{Additions, KERNEL, OVERLAYS, TREE_FILE, TREE_FOLDER, configure, tree_lines};
use crate::flash::partition::card::Card;
use crate::flash::partition::fit;
use crate::flash::partition::setup::Setup;
use crate::flash::partition::tree::Tree;
use crate::flash::{BUNDLE_NAME, TREE_NAME};

pub(crate) fn set_up(card: &Card, old: &[u8], with_bundle: bool) -> Result<Setup> {
    let include = |name: &str| Ok(card.text(name)?.context("there is no such file")?.into_bytes());
    let menu = Menu::parse(old, &include)?;
    if let Some(line) = &menu.bad_line {
        bail!("U-Boot gives up at {line}");
    }
    // U-Boot goes on to the next entry if one's tree cannot be loaded.
    let missing_tree = |entry: &Entry| {
        let named = entry.first(&TREE_FILE).filter(|_| !names_own_kernel(entry));
        named.filter(|name| card.file(name).is_none())
    };
    let usable = || menu.attempts().filter(|entry| missing_tree(entry).is_none());
    let model = usable().find(|entry| entry.last(&KERNEL).is_some()).or(usable().next());
    let from_fit = model.map(|entry| tree_from_fit(card, entry)).transpose()?.flatten();
    let additions = Additions {
        with_bundle,
        shortens_wait: super::waits_too_long(&menu),
        tree_lines: match (&from_fit, model) {
            (Some(_), _) => vec![("fdt".into(), TREE_NAME.into())],
            (None, Some(entry)) if !names_own_kernel(entry) => tree_lines(entry),
            _ => Vec::new(),
        },
    };
    let file = configure(old, &additions);

    // The user may have added lines to our entry, so it is read again as U-Boot will read it.
    let flashed = Menu::parse(&file, &include)?;
    let ours = flashed.attempts().next().context("it has no entry")?;
    if let Some(initrd) = ours.first(&["initrd"]).filter(|name| name != BUNDLE_NAME) {
        ensure!(card.file(&initrd).is_some(), "the entry's initrd, {initrd}, is not on the card");
    }
    let overlays = ours.first(&OVERLAYS).unwrap_or_default();
    let overlays = Vec::from_iter(overlays.split(' ').filter_map(|name| card.file(name)));
    let writes_tree = from_fit.is_some() && ours.first(&TREE_FILE).as_deref() == Some(TREE_NAME);
    let tree = match (from_fit, ours.first(&TREE_FILE), ours.first(&TREE_FOLDER)) {
        (Some(tree), ..) if writes_tree => tree,
        (_, Some(name), _) => {
            let missing = || format!("the entry's device tree, {name}, is not on the card");
            Tree::read(card, &card.file(&name).with_context(missing)?, &overlays)?
        }
        (_, None, Some(folder)) => Tree::one_of(card.matching(&format!("{folder}/*")), overlays),
        _ => menu.attempts().find_map(missing_tree).map_or(Tree::LoadersOwn, Tree::Missing),
    };
    let append = |entry: &Entry| entry.last(&["append"]).unwrap_or_default();
    Ok(Setup {
        writes_tree,
        bootargs: append(ours),
        linux_bootargs: model.or(menu.attempts().next()).map(append).unwrap_or_default(),
        ..Setup::new(file, tree)
    })
}

/// An `fdt` line that repeats the `kernel` line means the tree inside that FIT.
fn names_own_kernel(entry: &Entry) -> bool {
    entry.first(&TREE_FILE).is_some_and(|name| Some(name) == entry.last(&KERNEL))
}

/// The tree inside the entry's kernel, if that is a FIT and the entry has no other.
fn tree_from_fit(card: &Card, entry: &Entry) -> Result<Option<Tree>> {
    let has_trees = |folder: String| !card.matching(&format!("{folder}/*.dtb")).is_empty();
    let has_other =
        entry.first(&TREE_FILE).is_some() || entry.first(&TREE_FOLDER).is_some_and(has_trees);
    let Some(name) = entry.last(&KERNEL).filter(|_| !has_other || names_own_kernel(entry)) else {
        return Ok(None);
    };
    let (path, choice) = name.split_once('#').unwrap_or((&name, ""));
    let bytes = card.file(path).map(|file| fit::tree_in(&file, choice)).transpose()?.flatten();
    Ok(bytes.map(|bytes| Tree::Known { name: format!("the tree from {name}"), bytes }))
}
