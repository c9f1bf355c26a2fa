//! The operands of the instructions that came with version 1.1. They work on rows of INT8 elements.

use crate::encoding::{Encoded, Field, OutOfRange, operands};
use crate::operands::{I8, U16, U24};

operands! {
    /// A function of two matrices, element by element. A stride or a step of 0 repeats an operand.
    Combine {
        /// The address of A.
        a: u32 [10 + 3] in (0..=U24),
        /// The address of the results.
        to: u32 [13 + 3] in (0..=U24),
        /// How many rows there are.
        rows: u32 [16 + 2] in (1..=U16) = 1,
        /// How many elements each has.
        columns: u32 [18 + 2] in (1..=U16),
        /// The bytes from one row of A to the next.
        a_stride: u32 [20 + 3] in (0..=U24) = 0,
        /// The bytes from one row of results to the next.
        to_stride: u32 [23 + 3] in (0..=U24) = 0,
        /// The address of B, or of the table.
        b: u32 [26 + 3] in (0..=U24),
        /// The bytes from one row of B to the next.
        b_stride: u32 [29 + 3] in (0..=U24) = 0,
        /// 0 if A has one element for a whole row.
        a_step: u32 [32 + 1] in (0..=1) = 1,
        /// 0 if B has one element for a whole row.
        b_step: u32 [33 + 1] in (0..=1) = 1,
        /// The function's number.
        function: u32 [34 + 1] in (0..=7),
        /// The zero point of A.
        a_zero: i32 [35 + 1] in (I8) = 0,
        /// The multiplier of A.
        a_multiplier: u32 [36 + 4] in (0..=i32::MAX as i64) = 0,
        /// The exponent of A.
        a_exponent: i32 [40 + 1] in (-31..=30) = 0,
        /// The zero point of B.
        b_zero: i32 [41 + 1] in (I8) = 0,
        /// The multiplier of B.
        b_multiplier: u32 [42 + 4] in (0..=i32::MAX as i64) = 0,
        /// The exponent of B.
        b_exponent: i32 [46 + 1] in (-31..=30) = 0,
        /// The multiplier of the result.
        multiplier: u32 [47 + 4] in (0..=i32::MAX as i64) = 0,
        /// The exponent of the result.
        exponent: i32 [51 + 1] in (-31..=30) = 0,
        /// The result's zero point.
        zero: i32 [52 + 1] in (I8) = 0,
        /// The lowest result.
        min: i32 [53 + 1] in (I8) = -128,
        /// The highest result.
        max: i32 [54 + 1] in (I8) = 127,
    }
}

impl Combine {
    /// The `function` that looks A's bytes up in a table of 256 at `b`.
    pub const TABLE: u32 = 7;
}

operands! {
    /// The softmax of each row, in 256ths from -128.
    Softmax {
        /// The address of the rows.
        from: u32 [10 + 3] in (0..=U24),
        /// The address of the results.
        to: u32 [13 + 3] in (0..=U24),
        /// How many rows there are.
        rows: u32 [16 + 2] in (1..=U16) = 1,
        /// How many elements each has.
        columns: u32 [18 + 2] in (1..=U16),
        /// The bytes from one row to the next.
        from_stride: u32 [20 + 3] in (0..=U24) = 0,
        /// The bytes from one row of results to the next.
        to_stride: u32 [23 + 3] in (0..=U24) = 0,
        /// The multiplier that takes a difference of two elements to a power of e, times 2^26.
        multiplier: u32 [26 + 4] in (0..=i32::MAX as i64),
        /// Its exponent.
        exponent: i32 [30 + 1] in (0..=31),
    }
}

operands! {
    /// The scaled sum of each row.
    Sum {
        /// The address of the rows.
        from: u32 [10 + 3] in (0..=U24),
        /// The address of the results.
        to: u32 [13 + 3] in (0..=U24),
        /// How many rows there are.
        rows: u32 [16 + 2] in (1..=U16) = 1,
        /// How many elements each has.
        columns: u32 [18 + 2] in (1..=U16),
        /// The bytes from one row to the next.
        from_stride: u32 [20 + 3] in (0..=U24) = 0,
        /// The bytes from one result to the next.
        to_stride: u32 [23 + 3] in (0..=U24) = 1,
        /// The multiplier of a sum.
        multiplier: u32 [26 + 4] in (0..=i32::MAX as i64),
        /// Its exponent.
        exponent: i32 [30 + 1] in (-31..=30),
        /// The rows' zero point.
        from_zero: i32 [31 + 1] in (I8) = 0,
        /// The results' zero point.
        zero: i32 [32 + 1] in (I8) = 0,
    }
}
