//! What the firmware and the host exchange: the serial log one way, the boot options the other.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]
#![warn(unreachable_pub)]

extern crate alloc;

pub mod bundle;
pub mod cause;
pub mod data;
pub mod embedded_tree;
pub mod glob;
pub mod layer;
pub mod log;
mod number;
pub mod operator;
pub mod options;
pub mod plan;
pub mod profile;
pub mod shell;
mod summary;
pub mod syndrome;

pub use number::{Number, Size};
pub use summary::Summary;

/// The CRC-32 of zlib.
pub static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);

/// The stages in the order that they run. A test's name is its stage, a dot, and its own name.
pub const STAGES: [&str; 10] =
    ["power", "clock", "cpu", "pmu", "ddr", "npu", "matmul", "op", "model", "ext"];

/// The stage that a test's name puts it in.
pub fn stage_of(test: &str) -> &str {
    test.split_once('.').map_or(test, |(stage, _)| stage)
}

/// Whether every TAP reader takes `name` whole, as the name of a test or of a metric.
pub fn is_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(is_name_byte)
}

fn is_name_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'.')
}

/// Adds `item` to a list that is sorted by `key`. First silicon has no room for a sort, nor for the
/// `memmove` behind `Vec::insert`.
pub fn insert_sorted<T, K: Ord>(list: &mut alloc::vec::Vec<T>, item: T, key: impl Fn(&T) -> K) {
    let mut at = list.len();
    list.push(item);
    while at > 0 && key(&list[at]) < key(&list[at - 1]) {
        list.swap(at, at - 1);
        at -= 1;
    }
}
