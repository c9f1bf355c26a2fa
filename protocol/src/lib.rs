//! What the firmware and the host exchange: the serial log one way, the boot options the other.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]
#![warn(unreachable_pub)]

extern crate alloc;

pub mod bundle;
pub mod cause;
pub mod checkpoint;
pub mod data;
pub mod embedded_tree;
pub mod glob;
pub mod layer;
pub mod log;
pub mod manifest;
mod names;
mod number;
pub mod operator;
pub mod options;
pub mod plan;
pub mod profile;
pub mod shell;
mod stage;
mod summary;
pub mod syndrome;

pub use names::{DeviceRole, MAX_DEVICES, STAGES, is_name, selects, stage_of, without_device};
pub use number::{Number, Size};
pub use stage::Stage;
pub use summary::Summary;

/// What the host types after the end of a run, to have the firmware reset the board.
pub const RESET_REQUEST: &[u8] = b"!reset!";

/// The CRC-32 of zlib.
pub static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);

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
