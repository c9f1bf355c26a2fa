//! The DDR controller. Its bus has 64 bits: bit N of a little-endian word is on the pin DQN.

use tock_registers::register_bitfields;

use super::block;

/// Its `compatible` string.
pub const COMPATIBLE: &str = "firstlight,ddr";
/// How many byte lanes it has.
pub const LANES: usize = 8;
/// How many steps a lane's delay line has.
pub const TAPS: u32 = 64;

register_bitfields![u32,
    pub Control [ENABLE OFFSET(0) NUMBITS(1) [], TRAINING OFFSET(1) NUMBITS(1) [], RESET_DELAY OFFSET(16) NUMBITS(16) []],
    pub Status [READY 0],
    pub Pads [TERMINATION OFFSET(0) NUMBITS(8) [], DRIVE OFFSET(8) NUMBITS(8) []],
    pub Delay [TAP OFFSET(0) NUMBITS(6) []],
];

block! {
    /// One byte lane.
    Lane [0x4] {
        /// When the lane samples read data. Outside its window, the lane's byte reads wrong.
        0x0 DELAY: ReadWrite<u32, Delay>,
    }
}

block! {
    /// The DDR controller.
    Ddr [0x2c] {
        /// Setting ENABLE holds the DRAM in reset for RESET_DELAY microseconds, then initialises it.
        /// Delays and pads take writes only while TRAINING is set.
        0x00 CONTROL: ReadWrite<u32, Control>,
        /// Whether the DRAM is initialised. Until then, an access to it is a bus error.
        0x04 STATUS: ReadOnly<u32, Status>,
        /// Termination and drive impedance in ohms. A mismatch with the board narrows the windows.
        0x08 PADS: ReadWrite<u32, Pads>,
    }
    arrays {
        /// The byte lanes, from DQ0 up.
        0x0c LANE: [Lane; LANES],
    }
}
