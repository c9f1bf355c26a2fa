//! Where a first-silicon image has its device tree embedded.
//!
//! A slot after the built-in options holds [`MAGIC`] and two little-endian 64-bit offsets from the
//! image's start: that of the tree, and the limit for the tree's end. Other images lack the magic.

use crate::options::built_in;

/// Where the slot is in a flat image.
pub const OFFSET: usize = built_in::OFFSET + built_in::MAGIC.len() + built_in::BYTES;
/// What the slot starts with. The last byte is its version.
pub const MAGIC: [u8; 8] = *b"FLTREE\0\x01";
