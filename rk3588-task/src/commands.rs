//! The commands of a task. Each writes a register of one of the core's blocks: CNA fetches the operands,
//! CORE multiplies, DPU converts and stores, and DPU RDMA fetches what DPU would add.
//!
//! Registers keep their values between tasks, and no shorter list is known to be safe. The names and the
//! order are those of Mesa's driver.

use alloc::vec::Vec;

use firstlight_gemm::Shape;
use tock_registers::register_bitfields;

/// How many commands a task has.
pub const COMMANDS: usize = 130;

/// The enable bits of CNA, CORE, DPU and DPU RDMA.
const ALL_BLOCKS: u32 = 0x1d;
const BANKS: u32 = 12;
const BANK_BYTES: u32 = 32 << 10;

register_bitfields![u32,
    Size [WIDTH OFFSET(16) NUMBITS(11), HEIGHT OFFSET(0) NUMBITS(11)],
    Channels [LAST_REAL OFFSET(16) NUMBITS(14), PADDED OFFSET(0) NUMBITS(16)],
    Kernels [WIDTH OFFSET(24) NUMBITS(5), HEIGHT OFFSET(16) NUMBITS(5), COUNT OFFSET(0) NUMBITS(14)],
    Banks [WEIGHTS OFFSET(4) NUMBITS(4), DATA OFFSET(0) NUMBITS(4)],
    Strides [Y OFFSET(3) NUMBITS(3), X OFFSET(0) NUMBITS(3)],
    RdmaMode [BURST_LENGTH OFFSET(11) NUMBITS(4), NO_SECOND_INPUT OFFSET(4) NUMBITS(1)],
];

/// Where the NPU finds a task's buffers.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "each is named after its buffer")]
pub struct Addresses {
    pub input: u32,
    pub weights: u32,
    pub output: u32,
}

/// What a task does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It multiplies.
    Product,
    /// It starts no block, so it never ends. Nor has it any transfer that a reset could cut off.
    Stall,
}

/// The commands for a shape that a task [takes](crate::takes).
pub fn commands(shape: Shape, addresses: Addresses, kind: Kind) -> Vec<u64> {
    assert!(crate::takes(shape), "the RK3588's NPU takes no such shape");
    let [m, n, k] = shape.sides().map(|side| u32::try_from(side).unwrap_or_default());
    // A row takes whole entries of 128 bytes. A bank that is nearly full is reported to corrupt the
    // last rows, so there is one to spare.
    let data_banks = (m * k.next_multiple_of(128)).div_ceil(BANK_BYTES) + 1;
    let banks = (Banks::WEIGHTS.val(BANKS - data_banks) + Banks::DATA.val(data_banks)).value;
    let input_size = (Size::WIDTH.val(1) + Size::HEIGHT.val(m)).value;
    let kernels = Kernels::WIDTH.val(1) + Kernels::HEIGHT.val(1) + Kernels::COUNT.val(n);
    let (last_row, last_kernel) = (m - 1, n - 1);
    let rdma_mode = RdmaMode::BURST_LENGTH.val(15) + RdmaMode::NO_SECOND_INPUT::SET;

    let mut list = List(Vec::with_capacity(COMMANDS));
    list.set(0x1040, banks); // CBUF_CON0
    list.clear(&[0x1104, 0x1100, 0x100c]); // No compression; a direct INT8 convolution.
    list.set(0x4004, 0xe); // S_POINTER: the two banks of registers take turns.
    list.set(0x5004, 0xe);
    list.clear(&[0x100c]);

    list.set(0x1010, (m + 1) << 4); // CONV_CON2: the rows to buffer before it starts.
    list.set(0x1014, (Strides::Y.val(1) + Strides::X.val(1)).value); // CONV_CON3
    list.set(0x1020, input_size); // DATA_SIZE0
    list.set(0x1024, (Channels::LAST_REAL.val(k - 1) + Channels::PADDED.val(k)).value);
    list.set(0x1028, 1); // DATA_SIZE2: the output's width.
    list.set(0x102c, m); // DATA_SIZE3: the output's pixels.
    list.set(0x1030, k * n); // WEIGHT_SIZE0: the bytes of all kernels.
    list.set(0x1034, k); // WEIGHT_SIZE1: the bytes of one.
    list.set(0x1038, kernels.value); // WEIGHT_SIZE2
    list.set(0x1040, banks);
    list.set(0x1044, k / 64); // CBUF_CON1: the entries of a row.
    list.set(0x104c, 0xb); // CVT_CON0: the input is signed, and is not converted.
    list.fill(0x1050, 0x105c, 1 << 16); // CVT_CON1 to 4: a scale of 1.
    list.clear(&[0x1060, 0x1064, 0x1068]); // Nothing is skipped or padded.
    list.set(0x1070, addresses.input); // FEATURE_DATA_ADDR
    list.clear(&[0x1074]);
    list.set(0x1078, 0xf_000f); // DMA_CON0: the longest bursts.
    list.set(0x107c, 4); // DMA_CON1: with the next, the atoms from plane to plane.
    list.set(0x1080, m - 4); // DMA_CON2
    list.set(0x1084, input_size); // FC_DATA_SIZE0
    list.set(0x1088, k); // FC_DATA_SIZE1
    list.clear(&[0x1100, 0x1104]);
    list.set(0x1110, addresses.weights); // DCOMP_ADDR0
    list.fill(0x1140, 0x1184, 0); // No compression, conversion or value to pad with.

    list.clear(&[0x3010]); // MISC_CFG: nothing is requantised.
    list.set(0x3014, last_row << 16); // DATAOUT_SIZE_0
    list.set(0x3018, last_kernel); // DATAOUT_SIZE_1
    list.clear(&[0x301c, 0x3030]); // The sums are not truncated.

    list.set(0x400c, 0x1e4); // FEATURE_MODE_CFG: to memory, in the longest bursts.
    list.set(0x4010, 4 << 29); // DATA_FORMAT: the output is int32.
    list.clear(&[0x4014]);
    list.set(0x4020, addresses.output); // DST_BASE_ADDR
    list.set(0x4024, 16 * m); // DST_SURF_STRIDE: the bytes of a plane.
    list.set(0x4030, 0); // DATA_CUBE_WIDTH: the last column.
    list.set(0x4034, last_row); // DATA_CUBE_HEIGHT
    list.clear(&[0x4038]);
    list.set(0x403c, last_kernel << 16 | last_kernel); // DATA_CUBE_CHANNEL
    list.set(0x4040, 0x53); // BS_CFG: no bias or scale.
    list.fill(0x4044, 0x404c, 0);
    list.set(0x4050, 0x7fe); // BS_OW_CFG: 32 kernels fill eight planes.
    list.clear(&[0x4054]); // The weights have no zero point.
    list.set(0x4058, last_kernel); // WDMA_SIZE_0
    list.set(0x405c, last_row << 16); // WDMA_SIZE_1
    list.set(0x4060, 0x53); // BN_CFG: no batch normalisation.
    list.fill(0x4064, 0x406c, 0);
    list.set(0x4070, 0x383); // EW_CFG: no element-wise operation.
    list.clear(&[0x4074]);
    list.set(0x4078, 1); // EW_CVT_SCALE_VALUE
    list.clear(&[0x407c, 0x4080]);
    list.set(0x4084, 1); // OUT_CVT_SCALE, between an offset and a shift of 0.
    list.clear(&[0x4088]);
    list.fill(0x4090, 0x40ac, 0);
    list.set(0x40c0, 8 * 16 * m); // SURFACE_ADD: the bytes of those eight planes.
    list.clear(&[0x40c4]);
    list.fill(0x4100, 0x412c, 0); // No lookup table.

    list.set(0x500c, 0); // RDMA_DATA_CUBE_WIDTH
    list.set(0x5010, last_row); // RDMA_DATA_CUBE_HEIGHT
    list.set(0x5014, last_kernel); // RDMA_DATA_CUBE_CHANNEL
    list.clear(&[0x5018, 0x501c, 0x5020, 0x5028, 0x502c]); // No biases are fetched.
    list.set(0x5034, 1); // RDMA_ERDMA_CFG: nor is an element-wise operand.
    list.clear(&[0x5038, 0x5040]);
    list.set(0x5044, rdma_mode.value); // RDMA_FEATURE_MODE_CFG
    list.clear(&[0x5048, 0x504c, 0x5064]);
    list.set(0x5068, 0x0101_0101); // RDMA_WEIGHT: the fetches have equal priority.
    list.clear(&[0x506c]);
    list.finish(if kind == Kind::Stall { 0 } else { ALL_BLOCKS })
}

struct List(Vec<u64>);

impl List {
    fn push(&mut self, target: u16, register: u16, value: u32) {
        self.0.push(u64::from(target) << 48 | u64::from(value) << 16 | u64::from(register));
    }

    fn set(&mut self, register: u16, value: u32) {
        let target = match register {
            ..0x3000 => 0x0201,
            0x3000..0x4000 => 0x0801,
            0x4000..0x5000 => 0x1001,
            _ => 0x2001,
        };
        self.push(target, register, value);
    }

    fn clear(&mut self, registers: &[u16]) {
        registers.iter().for_each(|&register| self.set(register, 0));
    }

    fn fill(&mut self, first: u16, last: u16, value: u32) {
        (first..=last).step_by(4).for_each(|register| self.set(register, value));
    }

    /// No task is chained to this one, and these `blocks` start.
    fn finish(mut self, blocks: u32) -> Vec<u64> {
        self.push(0, 0, 0);
        self.push(0x0101, 0x14, 0);
        self.push(0x0041, 0, 0);
        self.push(0x0081, 0x08, blocks);
        self.0
    }
}
