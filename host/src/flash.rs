//! Puts the image on a board: on its boot partition, or through U-Boot's serial console.

mod partition;
mod serial;

use crc::{CRC_32_ISO_HDLC, Crc};
pub use partition::{install, undo};
pub use serial::{UBoot, boot};

/// What the image is called on a card or a server.
const IMAGE_NAME: &str = "firstlight.img";
/// The same for a bundle, which the loader passes as the initrd.
const BUNDLE_NAME: &str = "firstlight.bundle";
/// The same for a device tree that has been taken out of a FIT image, or has had overlays applied.
const TREE_NAME: &str = "firstlight.dtb";
/// What the image is called on an EFI system partition.
const EFI_NAME: &str = "firstlight.efi";
/// What a flash may write besides a loader's file.
const PAYLOADS: [&str; 4] = [IMAGE_NAME, BUNDLE_NAME, TREE_NAME, EFI_NAME];
/// The CRC of U-Boot's scripts and of its `crc32` command.
const CRC_32: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);

/// A number as U-Boot reads one: hexadecimal, with or without `0x`.
pub fn hexadecimal(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(&text), 16).ok()
}
