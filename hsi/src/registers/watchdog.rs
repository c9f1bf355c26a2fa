//! The watchdog, which resets the machine unless it is fed in time. It is always on.

use tock_registers::register_bitfields;

use super::block;

/// Its node's `compatible` string.
pub const COMPATIBLE: &str = "firstlight,watchdog";
/// What has to be written to `FEED`.
pub const KEY: u32 = 0x600d_f00d;

register_bitfields![u32, pub Control [ENABLE 0]];

block! {
    /// The watchdog.
    Watchdog [0x10] {
        /// Setting ENABLE starts the time, and clearing it stops the watchdog.
        0x0 CONTROL: ReadWrite<u32, Control>,
        /// The time in milliseconds. A new value counts from the next start or feed.
        0x4 TIMEOUT: ReadWrite<u32>,
        /// Writing 0x600df00d starts the time again.
        0x8 FEED: WriteOnly<u32>,
        /// The microseconds until the reset, or 0 while it is stopped.
        0xc LEFT: ReadOnly<u32>,
    }
}
