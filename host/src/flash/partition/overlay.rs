//! Changes and builds device trees.

use anyhow::{Context, Result};
use dtoolkit::Property;
use dtoolkit::memreserve::MemoryReservation;
use dtoolkit::model::overlay::OverlayApplier;
use dtoolkit::model::{DeviceTree, DeviceTreeNode, DeviceTreeProperty};
use firstlight_platform::Board;

const MAX_DEPTH: usize = 64;
/// The specification's limit, which `dtc` does not hold to.
const MAX_NAME: usize = 31;

pub(crate) fn apply(tree: &[u8], overlay: &[u8]) -> Result<Vec<u8>> {
    let mut tree = editable(tree)?;
    let mut overlay = editable(overlay)?;
    // The crate refuses a longer label, which only a later overlay could need.
    if let Some(labels) = overlay.root.child_mut("__symbols__") {
        let names = Vec::from_iter(labels.properties_mut().map(|it| (&*it).name().to_string()));
        for name in names.iter().filter(|name| name.len() > MAX_NAME) {
            labels.remove_property(name);
        }
    }
    OverlayApplier::new(&mut tree).apply_overlay_tree(overlay)?;
    Ok(tree.to_dtb())
}

/// A copy of `tree` whose console is the node with this alias.
pub(crate) fn with_console(tree: &[u8], alias: &str) -> Result<Vec<u8>> {
    let mut tree = editable(tree)?;
    tree.root.remove_child("chosen");
    tree.root.add_child(node("chosen", [("stdout-path", string(alias))]));
    Ok(tree.to_dtb())
}

pub(crate) fn node<const N: usize>(name: &str, properties: [(&str, Vec<u8>); N]) -> DeviceTreeNode {
    let mut node = DeviceTreeNode::new_unchecked(name);
    for (name, value) in properties {
        node.add_property(DeviceTreeProperty::new_unchecked(name, value));
    }
    node
}

/// The value of a property that holds this text.
pub(crate) fn string(text: &str) -> Vec<u8> {
    [text.as_bytes(), b"\0"].concat()
}

/// The crate's own reader refuses names over [`MAX_NAME`], which many of Linux's trees have.
fn editable(bytes: &[u8]) -> Result<DeviceTree> {
    Board::parse(bytes)?;
    unflatten(bytes).context("it is damaged, or its nodes lie too deep")
}

fn unflatten(bytes: &[u8]) -> Option<DeviceTree> {
    let word = |at: usize| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
    let text =
        |at: usize| std::ffi::CStr::from_bytes_until_nul(bytes.get(at..)?).ok()?.to_str().ok();
    let (mut at, strings, reservations) = (word(8)?, word(12)?, word(16)?);
    let mut tree = DeviceTree::new();
    let numbers = bytes.get(reservations..)?.as_chunks().0.as_chunks().0;
    let ranges = numbers.iter().map(|pair: &[_; 2]| pair.map(u64::from_be_bytes));
    let ranges = ranges.take_while(|&range| range != [0, 0]);
    tree.memory_reservations
        .extend(ranges.map(|[start, size]| MemoryReservation::new(start, size)));
    // The nodes that have begun and not ended.
    let mut open = Vec::new();
    loop {
        let token = word(at)?;
        at += 4;
        match token {
            // A node begins.
            1 if open.len() < MAX_DEPTH => {
                open.push(DeviceTreeNode::new_unchecked(text(at)?));
                at += (text(at)?.len() + 1).next_multiple_of(4);
            }
            // A node ends.
            2 => match (open.pop()?, open.last_mut()) {
                (child, Some(parent)) => parent.add_child(child),
                (root, None) => {
                    tree.root = root;
                    return Some(tree);
                }
            },
            // A property: its length, where its name is, and its value.
            3 => {
                let (value, name) =
                    (bytes.get(at + 8..)?.get(..word(at)?)?, text(strings + word(at + 4)?)?);
                open.last_mut()?.add_property(DeviceTreeProperty::new_unchecked(name, value));
                at += 8 + value.len().next_multiple_of(4);
            }
            // Padding.
            4 => {}
            _ => return None,
        }
    }
}
