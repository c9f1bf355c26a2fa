//! The NPU's registers. Its ICCM and SRAM are windows of their own.

use tock_registers::register_bitfields;

use super::block;
use crate::REGIONS;

/// Its `compatible` string.
pub const COMPATIBLE: &str = "firstlight,npu";

register_bitfields![u32,
    pub Version [MINOR OFFSET(0) NUMBITS(16) [], MAJOR OFFSET(16) NUMBITS(16) []],
    pub Geometry [
        TILE OFFSET(0) NUMBITS(8) [],
        TILES_PER_CYCLE OFFSET(8) NUMBITS(8) [],
        SRAM_BANKS OFFSET(16) NUMBITS(8) [],
    ],
    pub Command [START 0, STOP 1, CONTINUE 2, STEP 3, PRIVILEGED 4],
    pub Status [BUSY 0, DONE 1, FAULT 2, SATURATED 3, HALTED 4, HANDOVER 5],
    pub Interrupts [DONE 0, FAULT 1, HALTED 2, HANDOVER 3],
    pub Breakpoint [INDEX OFFSET(0) NUMBITS(16) [], ENABLE OFFSET(31) NUMBITS(1) []],
    pub RegionFlags [WRITABLE 0],
];

block! {
    /// One region of system memory.
    Region [0x10] {
        /// Its device address.
        0x0 BASE: ReadWrite<u64>,
        /// Its length in bytes.
        0x8 SIZE: ReadWrite<u32>,
        /// Whether a job may store to it.
        0xc FLAGS: ReadWrite<u32, RegionFlags>,
    }
}

block! {
    /// One engine.
    Engine [0x28] {
        /// The index of its oldest unfinished instruction, or all ones if it has none.
        0x0 INDEX: ReadOnly<u32>,
        /// The event that this instruction is waiting for, or 0.
        0x4 WAITING: ReadOnly<u32>,
        /// The cycles that the engine has worked for in this job.
        0x8 BUSY_CYCLES: ReadOnly<u64>,
        /// The cycles that it has waited for DDR: for latency or the bus, or for a transfer's event.
        0x10 DMA_STALL: ReadOnly<u64>,
        /// The cycles that it has waited for a bank of SRAM.
        0x18 BANK_STALL: ReadOnly<u64>,
        /// The cycles that it has waited for any other event.
        0x20 SYNC_STALL: ReadOnly<u64>,
    }
}

block! {
    /// The NPU.
    Npu [0x198] {
        /// 0x55504e46, which is "FNPU".
        0x00 ID: ReadOnly<u32>,
        /// The version of this contract that the device follows.
        0x04 VERSION: ReadOnly<u32, Version>,
        /// The shape of the array and of SRAM.
        0x08 GEOMETRY: ReadOnly<u32, Geometry>,
        /// The size of ICCM.
        0x0c ICCM_BYTES: ReadOnly<u32>,
        /// The size of SRAM.
        0x10 SRAM_BYTES: ReadOnly<u32>,
        /// Holds what is written, and does nothing else.
        0x14 SCRATCH: ReadWrite<u32>,
        /// START begins a job, unless one is running. STOP abandons the running job at once.
        /// CONTINUE lets a halted job go on, and STEP lets it finish one more instruction.
        /// With START, PRIVILEGED lets the job use privileged extensions.
        0x18 COMMAND: WriteOnly<u32, Command>,
        /// The state of the latest job. A halted one is BUSY too. SATURATED stays set until the next START.
        /// HANDOVER: it waits for the CPU half of a hybrid extension, and then for CONTINUE.
        0x1c STATUS: ReadOnly<u32, Status>,
        /// Which causes raise the level-triggered interrupt.
        0x20 IRQ_ENABLE: ReadWrite<u32, Interrupts>,
        /// Which causes have occurred. Writing 1 clears one.
        0x24 IRQ_STATUS: ReadWrite<u32, Interrupts>,
        /// The slot in ICCM of the job's first instruction.
        0x28 PROGRAM_START: ReadWrite<u32>,
        /// How many instructions the job has.
        0x2c PROGRAM_LENGTH: ReadWrite<u32>,
        /// Why the job stopped, or 0.
        0x30 FAULT_CODE: ReadOnly<u32>,
        /// The index in the job of the instruction at fault.
        0x34 FAULT_INDEX: ReadOnly<u32>,
        /// The SRAM or device address at fault, or 0.
        0x38 FAULT_ADDRESS: ReadOnly<u64>,
        /// The cycles since START, up to the job's end.
        0x40 CYCLES: ReadOnly<u64>,
        /// The multiply-accumulates that the job's finished instructions asked for.
        0x48 MACS: ReadOnly<u64>,
        /// The bytes that it has loaded.
        0x50 LOADED_BYTES: ReadOnly<u64>,
        /// The bytes that it has stored.
        0x58 STORED_BYTES: ReadOnly<u64>,
        /// The sums that it has saturated.
        0x60 SATURATIONS: ReadOnly<u64>,
        /// The frequency of the NPU's clock.
        0x68 CLOCK_HZ: ReadOnly<u64>,
        /// After a hazard, the index of the other instruction.
        0x70 FAULT_OTHER: ReadOnly<u32>,
        /// Halts the job just before the instruction with this index begins.
        0x74 BREAKPOINT: ReadWrite<u32, Breakpoint>,
    }
    arrays {
        /// The regions. START takes a copy of them.
        0x78 REGION: [Region; REGIONS],
        /// The engines: load, matrix, vector, store.
        0xf8 ENGINE: [Engine; 4],
    }
}
