//! The registers in which the NPU lists its extensions.

use tock_registers::register_bitfields;

use super::block;

/// Where they are among the NPU's.
pub const OFFSET: usize = 0x200;

register_bitfields![u32,
    pub Attributes [PRIVILEGED 0, PARALLEL 1, HYBRID 2],
];

block! {
    /// Eight bytes of an identifier.
    Part [0x8] {
        /// Its bytes from 8n on, the first in the lowest bits.
        0x0 BYTES: ReadOnly<u64>,
    }
}

block! {
    /// The extensions.
    Extensions [0x68] {
        /// How many extensions there are. The Nth has the opcode 0x80 + N.
        0x00 COUNT: ReadOnly<u32>,
        /// Which one the other registers are about. Past the last, they read 0.
        0x04 SELECT: ReadWrite<u32>,
        /// Its version: major, minor and patch, in 16 bits each from the lowest.
        0x08 VERSION: ReadOnly<u64>,
        /// Its attributes.
        0x10 ATTRIBUTES: ReadOnly<u32, Attributes>,
        /// A byte for each buffer: 0 unused, 1 read, 2 written, 3 written by the CPU half.
        0x14 ACCESS: ReadOnly<u32>,
        /// How many of its instructions have finished in the latest job.
        0x18 RUNS: ReadOnly<u64>,
        /// The cycles that they took.
        0x20 CYCLES: ReadOnly<u64>,
        /// The size of its self-test vectors.
        0x28 VECTOR_BYTES: ReadOnly<u32>,
        /// Where in them VECTOR_DATA reads.
        0x2c VECTOR_OFFSET: ReadWrite<u32>,
        /// Eight bytes of them.
        0x30 VECTOR_DATA: ReadOnly<u64>,
    }
    arrays {
        /// Its UUID.
        0x38 UUID: [Part; 2],
        /// Its name, padded with NULs.
        0x48 NAME: [Part; 4],
    }
}
