//! The clock controller: a PLL, a divider and a gate for each output, and a frequency counter.

use core::ops::RangeInclusive;

use tock_registers::register_bitfields;

use super::block;

/// Its `compatible` string.
pub const COMPATIBLE: &str = "firstlight,clocks";
/// How many outputs it has.
pub const OUTPUTS: usize = 2;
/// The frequencies at which a PLL can lock.
pub const PLL_HZ: RangeInclusive<u64> = 1_600_000_000..=3_200_000_000;

register_bitfields![u32,
    pub PllControl [ENABLE OFFSET(0) NUMBITS(1) [], MULTIPLIER OFFSET(8) NUMBITS(8) []],
    pub PllStatus [LOCKED 0, LOST 1],
    pub OutputControl [UNGATE OFFSET(0) NUMBITS(1) [], DIVIDER OFFSET(8) NUMBITS(4) []],
    pub MeterControl [OUTPUT OFFSET(0) NUMBITS(4) [], PAST_GATE OFFSET(4) NUMBITS(1) [], PERIODS OFFSET(8) NUMBITS(24) []],
    pub MeterStatus [DONE 0],
];

block! {
    /// One output.
    Output [0xc] {
        /// The PLL runs at MULTIPLIER times the reference. A change makes it lock anew.
        0x0 PLL: ReadWrite<u32, PllControl>,
        /// Whether the PLL is locked, and whether it has lost a lock since it was last set.
        0x4 STATUS: ReadOnly<u32, PllStatus>,
        /// The output is the PLL's frequency over DIVIDER + 1. UNGATE lets it reach its block.
        0x8 CONTROL: ReadWrite<u32, OutputControl>,
    }
}

block! {
    /// The clock controller. It answers once the first rail is good.
    Clocks [0x24] {
        /// Starts counting an output's cycles for PERIODS of the reference, ahead of its gate or past it.
        0x00 METER: WriteOnly<u32, MeterControl>,
        /// Whether that time is over.
        0x04 METER_STATUS: ReadOnly<u32, MeterStatus>,
        /// The cycles counted, once it is.
        0x08 METER_COUNT: ReadOnly<u32>,
    }
    arrays {
        /// The outputs: 0 is DDR, 1 is the NPU.
        0x0c OUTPUT: [Output; OUTPUTS],
    }
}
