//! The operators that a compiled model leaves to the CPU.

#![expect(missing_docs, reason = "each description names its fields")]

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

/// An operator that the NPU cannot do. Scales and zero points are those of its tensors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CpuOp {
    /// From `f32` to 8 bits.
    Quantise,
    /// From 8 bits to `f32`.
    Dequantise,
    /// The product of two tensors that broadcast, scaled by `multiplier`, within `limits`.
    Mul { multiplier: Multiplier, limits: Limits },
    /// The sum over the axes whose bits are set in `axis_mask`, scaled by `multiplier`.
    Mean { axis_mask: u32, multiplier: Multiplier },
    /// Along the last axis. `multiplier` takes a difference of inputs to 26 bits of fraction.
    Softmax { multiplier: Multiplier },
    /// From INT32 sums to INT8 within `limits`, in `f64`, with a scale for each of the `columns`.
    Requantise { columns: Vec<ColumnScale>, limits: Limits },
}

/// The fixed-point factor `mantissa * 2^(exponent - 31)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Multiplier {
    pub mantissa: i32,
    pub exponent: i32,
}

/// The lowest and the highest result, which is how an activation such as a ReLU is fused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub min: i8,
    pub max: i8,
}

/// Takes a sum to `(sum + bias) * factor`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnScale {
    pub bias: i32,
    pub factor: f64,
}
