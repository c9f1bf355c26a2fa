//! The power controller: rails, and the domains that they feed.

use tock_registers::register_bitfields;

use super::block;

/// Its `compatible` string.
pub const COMPATIBLE: &str = "firstlight,power";
/// How many rails it has.
pub const RAILS: usize = 4;
/// How many domains it has.
pub const DOMAINS: usize = 2;
/// The temperature that the chip has to stay below.
pub const MAX_CELSIUS: i32 = 105;

register_bitfields![u32,
    pub RailControl [ENABLE 0],
    pub RailStatus [GOOD 0, OUT_OF_ORDER 1],
    pub Supply [LOW 0, WAS_LOW 1],
    pub DomainControl [POWER 0, ISOLATE 1, RESET 2],
    pub DomainStatus [SETTLED 0, ISOLATED 1, IN_RESET 2],
];

block! {
    /// One rail.
    Rail [0xc] {
        /// Switches the rail on.
        0x0 CONTROL: ReadWrite<u32, RailControl>,
        /// GOOD: it has finished its ramp. OUT_OF_ORDER: it was enabled before the rail ahead of it
        /// was good, and stays off until ENABLE is cleared.
        0x4 STATUS: ReadOnly<u32, RailStatus>,
        /// Its voltage.
        0x8 MILLIVOLTS: ReadOnly<u32>,
    }
}

block! {
    /// One domain.
    Domain [0x8] {
        /// Closes the power switch, clamps the outputs, holds the reset. Starts as ISOLATE and RESET.
        0x0 CONTROL: ReadWrite<u32, DomainControl>,
        /// SETTLED: the switched supply is up. The others say what is in force.
        0x4 STATUS: ReadOnly<u32, DomainStatus>,
    }
}

block! {
    /// The power controller. It is always on.
    Power [0x48] {
        /// Whether the board's supply is too low now, and whether it ever has been.
        0x00 SUPPLY: ReadOnly<u32, Supply>,
        /// The chip's temperature, signed.
        0x04 CELSIUS: ReadOnly<u32>,
    }
    arrays {
        /// The rails, in the order that they have to come up.
        0x08 RAIL: [Rail; RAILS],
        /// The domains: 0 is DDR, 1 is the NPU.
        0x38 DOMAIN: [Domain; DOMAINS],
    }
}
