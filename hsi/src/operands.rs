//! The operands of each instruction, and where they lie in its bytes.

use core::ops::RangeInclusive;

use crate::encoding::{Encoded, Field, OutOfRange, operands};
use crate::{LAST_EVENT, REGIONS};

const U8: i64 = 0xff;
pub(crate) const U16: i64 = 0xffff;
pub(crate) const U24: i64 = 0xff_ffff;
const U32: i64 = 0xffff_ffff;
pub(crate) const I8: RangeInclusive<i64> = -128..=127;
pub(crate) const I32: RangeInclusive<i64> = i32::MIN as i64..=i32::MAX as i64;

operands! {
    /// How an instruction keeps in step with the other engines.
    Events {
        /// The event that is set when the instruction has finished; 0 for none.
        signal: u32 [2 + 2] in (0..=LAST_EVENT as i64) = 0,
        /// An event that must be set before it starts; 0 for none.
        wait: u32 [4 + 2] in (0..=LAST_EVENT as i64) = 0,
        /// A second such event.
        wait2: u32 [6 + 2] in (0..=LAST_EVENT as i64) = 0,
        /// A third such event.
        wait3: u32 [8 + 2] in (0..=LAST_EVENT as i64) = 0,
    }
}

operands! {
    /// A DMA transfer: a run of bytes, repeated over up to three strided dimensions.
    Transfer {
        /// The region of system memory.
        region: u32 [10 + 1] in (0..=REGIONS as i64 - 1),
        /// Where the first run starts in the region.
        offset: u32 [11 + 4] in (0..=U32) = 0,
        /// Where the first run starts in SRAM.
        sram: u32 [15 + 3] in (0..=U24),
        /// The length of a run.
        bytes: u32 [18 + 3] in (1..=U24),
        /// How many runs the innermost dimension, x, has.
        x: u32 [21 + 2] in (1..=U16) = 1,
        /// The length of the middle dimension.
        y: u32 [23 + 2] in (1..=U16) = 1,
        /// The length of the outermost dimension.
        z: u32 [25 + 2] in (1..=U16) = 1,
        /// The step along x in the region, in bytes.
        ddr_x: u32 [27 + 4] in (0..=U32) = 0,
        /// The step along y in the region.
        ddr_y: u32 [31 + 4] in (0..=U32) = 0,
        /// The step along z in the region.
        ddr_z: u32 [35 + 4] in (0..=U32) = 0,
        /// The step along x in SRAM.
        sram_x: u32 [39 + 3] in (0..=U24) = 0,
        /// The step along y in SRAM.
        sram_y: u32 [42 + 3] in (0..=U24) = 0,
        /// The step along z in SRAM.
        sram_z: u32 [45 + 3] in (0..=U24) = 0,
        /// The value of each byte of padding. Only a load may pad.
        pad: i32 [48 + 1] in (I8) = 0,
        /// The bytes of padding after each run.
        tail: u32 [49 + 1] in (0..=U8) = 0,
        /// The runs of padding ahead of the first along x.
        before_x: u32 [50 + 1] in (0..=U8) = 0,
        /// The runs of padding after the last along x.
        after_x: u32 [51 + 1] in (0..=U8) = 0,
        /// The rows of padding ahead of the first along y.
        before_y: u32 [52 + 1] in (0..=U8) = 0,
        /// The rows of padding after the last along y.
        after_y: u32 [53 + 1] in (0..=U8) = 0,
    }
}

impl Transfer {
    /// The lengths of x, y and z in SRAM, with their padding.
    pub fn padded(&self) -> [u32; 3] {
        [self.before_x + self.x + self.after_x, self.before_y + self.y + self.after_y, self.z]
    }
}

operands! {
    /// A matrix product in SRAM: C = start + A B, for INT8 A and B, and INT32 C.
    Matmul {
        /// The address of A.
        a: u32 [10 + 3] in (0..=U24),
        /// The address of B.
        b: u32 [13 + 3] in (0..=U24),
        /// The address of C.
        c: u32 [16 + 3] in (0..=U24),
        /// The rows of A and C.
        m: u32 [19 + 2] in (1..=U16),
        /// The columns of B and C.
        n: u32 [21 + 2] in (1..=U16),
        /// The columns of A, and the rows of B.
        k: u32 [23 + 2] in (1..=U16),
        /// The bytes from one stored row of A to the next.
        a_stride: u32 [25 + 3] in (0..=U24),
        /// The bytes from one row of B to the next.
        b_stride: u32 [28 + 3] in (0..=U24),
        /// The bytes from one row of C to the next.
        c_stride: u32 [31 + 3] in (0..=U24),
        /// 1 if A is stored transposed, as k rows of m.
        transpose: u32 [34 + 1] in (0..=1) = 0,
        /// 1 to start each sum from the element of C, 0 to start it from `init`.
        accumulate: u32 [35 + 1] in (0..=1) = 0,
        /// An immediate: where each sum starts.
        init: i32 [36 + 4] in (I32) = 0,
        /// How many groups of m rows there are: a convolution's lines of output.
        lines: u32 [40 + 2] in (1..=U16) = 1,
        /// The bytes in A from one line to the next.
        a_line: u32 [42 + 3] in (0..=U24) = 0,
        /// How many groups of k terms a window has across.
        taps_x: u32 [45 + 1] in (1..=U8) = 1,
        /// How many it has down.
        taps_y: u32 [46 + 1] in (1..=U8) = 1,
        /// The bytes in A from one tap to the next across.
        tap_x: u32 [47 + 3] in (0..=U24) = 0,
        /// The bytes in A from one tap to the next down.
        tap_y: u32 [50 + 3] in (0..=U24) = 0,
    }
}

impl Matmul {
    /// The rows of C.
    pub fn rows(&self) -> u32 {
        self.lines * self.m
    }

    /// The terms of each sum, which are the rows of B.
    pub fn depth(&self) -> u32 {
        self.taps_x * self.taps_y * self.k
    }

    /// Its multiply-accumulates.
    pub fn macs(&self) -> u64 {
        (u64::from(self.rows()) * u64::from(self.n)).saturating_mul(self.depth().into())
    }
}

operands! {
    /// Scales INT32 sums to INT8, with a bias, a multiplier and an exponent for each column.
    Requant {
        /// The address of the sums.
        from: u32 [10 + 3] in (0..=U24),
        /// The address of the results.
        to: u32 [13 + 3] in (0..=U24),
        /// The address of the columns' parameters.
        channels: u32 [16 + 3] in (0..=U24),
        /// How many rows there are.
        rows: u32 [19 + 2] in (1..=U16),
        /// How many columns there are.
        columns: u32 [21 + 2] in (1..=U16),
        /// The bytes from one row of sums to the next.
        from_stride: u32 [23 + 3] in (0..=U24),
        /// The bytes from one row of results to the next.
        to_stride: u32 [26 + 3] in (0..=U24),
        /// 1 to round once, 0 to round twice.
        single: u32 [29 + 1] in (0..=1) = 0,
        /// The result's zero point.
        zero: i32 [30 + 1] in (I8) = 0,
        /// The lowest result.
        min: i32 [31 + 1] in (I8) = -128,
        /// The highest result.
        max: i32 [32 + 1] in (I8) = 127,
    }
}

operands! {
    /// Adds two INT8 tensors, each with its own scale and zero point.
    Add {
        /// The address of A.
        a: u32 [10 + 3] in (0..=U24),
        /// The address of B.
        b: u32 [13 + 3] in (0..=U24),
        /// The address of the results.
        to: u32 [16 + 3] in (0..=U24),
        /// How many elements each has.
        count: u32 [19 + 3] in (1..=U24),
        /// The zero point of A.
        a_zero: i32 [22 + 1] in (I8) = 0,
        /// The multiplier of A.
        a_multiplier: u32 [23 + 4] in (0..=i32::MAX as i64),
        /// The exponent of A.
        a_exponent: i32 [27 + 1] in (-31..=0),
        /// The zero point of B.
        b_zero: i32 [28 + 1] in (I8) = 0,
        /// The multiplier of B.
        b_multiplier: u32 [29 + 4] in (0..=i32::MAX as i64),
        /// The exponent of B.
        b_exponent: i32 [33 + 1] in (-31..=0),
        /// The multiplier of the sum.
        multiplier: u32 [34 + 4] in (0..=i32::MAX as i64),
        /// The exponent of the sum.
        exponent: i32 [38 + 1] in (-31..=0),
        /// The result's zero point.
        zero: i32 [39 + 1] in (I8) = 0,
        /// The lowest result.
        min: i32 [40 + 1] in (I8) = -128,
        /// The highest result.
        max: i32 [41 + 1] in (I8) = 127,
    }
}

operands! {
    /// Takes the maximum or the average of each window, channel by channel.
    Pool {
        /// The address of the first window's first element.
        from: u32 [10 + 3] in (0..=U24),
        /// The address of the first result.
        to: u32 [13 + 3] in (0..=U24),
        /// How many channels lie side by side at each place.
        channels: u32 [16 + 2] in (1..=U16),
        /// How many windows there are across.
        x: u32 [18 + 2] in (1..=U16) = 1,
        /// How many there are down.
        y: u32 [20 + 2] in (1..=U16) = 1,
        /// The bytes from one window to the next across.
        from_x: u32 [22 + 3] in (0..=U24) = 0,
        /// The bytes from one window to the next down.
        from_y: u32 [25 + 3] in (0..=U24) = 0,
        /// The bytes from one result to the next across.
        to_x: u32 [28 + 3] in (0..=U24) = 0,
        /// The bytes from one result to the next down.
        to_y: u32 [31 + 3] in (0..=U24) = 0,
        /// A window's width.
        taps_x: u32 [34 + 2] in (1..=U16) = 1,
        /// A window's height.
        taps_y: u32 [36 + 2] in (1..=U16) = 1,
        /// The bytes from one tap to the next across.
        tap_x: u32 [38 + 3] in (0..=U24) = 0,
        /// The bytes from one tap to the next down.
        tap_y: u32 [41 + 3] in (0..=U24) = 0,
        /// 1 for the average, 0 for the maximum.
        average: u32 [44 + 1] in (0..=1) = 0,
        /// The lowest result.
        min: i32 [45 + 1] in (I8) = -128,
        /// The highest result.
        max: i32 [46 + 1] in (I8) = 127,
    }
}

operands! {
    /// Replaces each byte by its entry in a table.
    Lookup {
        /// The address of the bytes.
        from: u32 [10 + 3] in (0..=U24),
        /// The address of the results.
        to: u32 [13 + 3] in (0..=U24),
        /// The address of 256 results, indexed by the byte taken as unsigned.
        table: u32 [16 + 3] in (0..=U24),
        /// How many bytes there are.
        count: u32 [19 + 3] in (1..=U24),
    }
}
