//! Notices when bad memory or a stray DMA changes the image or the device tree.

use core::ops::Range;

use firstlight_boot::{cache, layout};

use crate::CRC;
use crate::cause::harness::Corrupted;

/// A range that should never change, and its checksum from when the image started.
struct Region {
    name: &'static str,
    range: Range<usize>,
    crc: u32,
}

pub(crate) struct Integrity([Region; 2]);

pub(crate) fn addresses(bytes: &[u8]) -> Range<usize> {
    let start = bytes.as_ptr().expose_provenance();
    start..start + bytes.len()
}

/// The checksum of what is in memory, and not of what the cache remembers.
fn checksum(range: &Range<usize>) -> u32 {
    cache::clean_and_invalidate(range.clone());
    // SAFETY: both ranges are mapped read-only for the whole run.
    CRC.checksum(unsafe {
        core::slice::from_raw_parts(core::ptr::with_exposed_provenance(range.start), range.len())
    })
}

impl Integrity {
    pub(crate) fn new(device_tree: &'static [u8]) -> Self {
        let parts = [
            ("the image", layout::text().start..layout::rodata().end),
            ("the device tree", addresses(device_tree)),
        ];
        Self(parts.map(|(name, range)| Region { name, crc: checksum(&range), range }))
    }

    pub(crate) fn check(&self) -> Result<(), Corrupted<'static>> {
        self.0.iter().try_for_each(
            |&Region { name: what, ref range, crc: expected }| match checksum(range) {
                crc if crc == expected => Ok(()),
                crc => Err(Corrupted { what, start: range.start, end: range.end, expected, crc }),
            },
        )
    }
}
