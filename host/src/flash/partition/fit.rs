//! U-Boot's FIT images: a kernel, device trees or a script, packed in a file that is itself a tree.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use dtoolkit::model::DeviceTree;
use firstlight_platform::{Board, Device};
use flate2::read::GzDecoder;

use super::overlay::{self, node, string};
use crate::flash::CRC_32;
use crate::{device_tree, input};

const MAX_BYTES: u64 = 512 << 20;

/// The device tree in a kernel's file, if that is a FIT with one. `choice` is what follows the
/// file's name, such as `#conf-1#overlay-2`, or nothing for the default configuration.
pub(crate) fn tree_in(kernel: &Path, choice: &str) -> Result<Option<Vec<u8>>> {
    let extract = || {
        if input::up_to(File::open(kernel)?, 4)? != device_tree::MAGIC {
            return Ok(None);
        }
        configured_tree(&input::read(kernel, MAX_BYTES)?, choice)
    };
    extract().with_context(|| format!("cannot take the device tree out of {}", kernel.display()))
}

fn configured_tree(file: &[u8], choice: &str) -> Result<Option<Vec<u8>>> {
    let fit = Board::parse(file)?;
    let mut names = Vec::from_iter(choice.split('#').filter(|name| !name.is_empty()));
    if names.is_empty() {
        let default = fit.at("/configurations").and_then(|all| all.string("default"));
        names.push(default.context("it has no default configuration")?);
    }
    // The first is the board's tree, and any others are overlays.
    let mut merged: Option<Vec<u8>> = None;
    for name in names {
        let configuration = fit.at(&format!("/configurations/{name}"));
        let configuration =
            configuration.with_context(|| format!("it has no configuration {name}"))?;
        for part in configuration.strings("fdt") {
            let image = fit.at(&format!("/images/{part}"));
            let bytes = contents(file, &image.with_context(|| format!("it has no image {part}"))?)?;
            merged = Some(match merged {
                Some(base) => overlay::apply(&base, &bytes)?,
                None => bytes,
            });
        }
    }
    merged.as_deref().map(Board::parse).transpose()?;
    Ok(merged)
}

/// An image's bytes, which are in its node, or behind the FIT's own tree.
fn contents(file: &[u8], image: &Device<'_>) -> Result<Vec<u8>> {
    let external = || {
        let number = |name| usize::try_from(image.number(name)?).ok();
        let own_size = u32::from_be_bytes(*file.as_chunks().0.get(1)?) as usize;
        let behind = own_size.next_multiple_of(4);
        let start = number("data-position").or_else(|| behind.checked_add(number("data-offset")?));
        file.get(start?..)?.get(..number("data-size")?)
    };
    let name = image.name();
    let data = image.bytes("data").or_else(external);
    let data = data.with_context(|| format!("its image {name} is cut short"))?;
    let bytes = match image.string("compression").unwrap_or("none") {
        "none" => data.to_vec(),
        "gzip" => input::up_to(GzDecoder::new(data), device_tree::MAX_BYTES + 1)?,
        other => bail!("its image {name} is compressed with {other}, and only gzip can be read"),
    };
    ensure!(bytes.len() as u64 <= device_tree::MAX_BYTES, "its image {name} is larger than 2 MiB");
    Ok(bytes)
}

/// A boot script in a FIT.
pub(crate) struct Script {
    /// The name of its image in the FIT, by which U-Boot may ask for it.
    pub name: String,
    pub text: Vec<u8>,
    pub is_signed: bool,
}

pub(crate) fn script_in(file: &[u8]) -> Option<Script> {
    let fit = Board::parse(file).ok()?;
    let is_script = |image: &Device<'_>| image.string("type") == Some("script");
    let default = fit.at("/images")?.string("default");
    let image = default.and_then(|name| fit.at(&format!("/images/{name}"))).filter(is_script);
    let image = image.or_else(|| fit.find(is_script))?;
    let is_signed = fit.find(|node| node.name().starts_with("signature")).is_some();
    Some(Script { name: image.name().into(), text: contents(file, &image).ok()?, is_signed })
}

/// A FIT that holds only this script.
pub(crate) fn pack_script(name: &str, text: &str) -> Vec<u8> {
    let crc = CRC_32.checksum(text.as_bytes()).to_be_bytes();
    let (kind, compression) = (string("script"), string("none"));
    let mut image =
        node(name, [("data", text.into()), ("type", kind), ("compression", compression)]);
    image.add_child(node("hash-1", [("algo", string("crc32")), ("value", crc.into())]));
    let mut images = node("images", [("default", string(name))]);
    images.add_child(image);
    let mut fit = DeviceTree::new();
    fit.root = node("", [("description", string("firstlight")), ("timestamp", vec![0; 4])]);
    fit.root.add_child(images);
    fit.to_dtb()
}
