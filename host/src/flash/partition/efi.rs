//! An EFI system partition. The image goes there as one more application, and the user starts it.

use std::path::Path;

use anyhow::{Result, ensure};

use super::unflashed::File;
use super::{Change, search};
use crate::flash::{BUNDLE_NAME, EFI_NAME};
use crate::image::Image;

/// The files to write, in the partition's root.
pub(super) fn plan<'a>(
    files: &'a [File],
    image: &Image,
    bundle: Option<&[u8]>,
) -> Result<Vec<Change<'a>>> {
    ensure!(
        image.is_efi_application(),
        "this is an EFI partition, and the image is no EFI application: build it again with this firstlight"
    );
    // The image loads a bundle by its name, and takes an empty one for none.
    let has_old = files.iter().any(|it| it.path == Path::new(BUNDLE_NAME) && it.now.is_some());
    let bundle = bundle.or(has_old.then_some(&[]));
    let wanted = [(BUNDLE_NAME, bundle), (EFI_NAME, Some(&image.flat[..]))];
    let change = |(name, new): (&str, Option<&[u8]>)| {
        Some(Change {
            file: files.iter().find(|file| file.path == Path::new(name))?,
            new: new?.into(),
        })
    };
    Ok(wanted.into_iter().filter_map(change).collect())
}

/// How to start it, since no boot entry is made.
pub(super) fn instructions(folder: &Path) -> Result<Vec<String>> {
    let mut lines = vec![
        "Your boot loader and the UEFI variables stay as they are, so the board boots as before."
            .into(),
        "Start the image in one of these ways, with Secure Boot off:".into(),
        format!("  UEFI's menu: choose Boot From File, and then {EFI_NAME}"),
        format!("  UEFI's shell: FS0:\\{EFI_NAME}, with this partition's number in place of 0"),
        format!("  GRUB: search --file --set=root /{EFI_NAME}; chainloader /{EFI_NAME}; boot"),
    ];
    if search::has_u_boot_files(folder)? {
        lines.push(format!(
            "  U-Boot: load mmc 0:1 $kernel_addr_r {EFI_NAME}; bootefi $kernel_addr_r"
        ));
    }
    Ok(lines)
}
