//! The operators that the CPU computes, unless the compiler has the NPU's instructions for them.

#![expect(missing_docs, reason = "each description names its fields")]

use alloc::boxed::Box;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use super::graph::Axis;
use super::recurrent::{Lstm, Svdf};

/// An operator. Scales and zero points are those of its tensors. A new one goes at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CpuOp {
    /// From `f32` to integers.
    Quantise,
    /// From integers to `f32`.
    Dequantise,
    /// The product of two INT8 tensors that broadcast, scaled by `multiplier`, within `limits`.
    Mul { multiplier: Multiplier, limits: Limits },
    /// The sum over the axes whose bits are set in `axis_mask`, scaled by `multiplier`.
    Mean { axis_mask: u32, multiplier: Multiplier },
    /// Of 8-bit inputs, along the last axis. `multiplier` takes a difference of inputs to 26 bits of fraction.
    Softmax { multiplier: Multiplier },
    /// From INT32 sums to INT8 within `limits`, in `f64`, with a scale for each of the `columns`.
    Requantise { columns: Vec<ColumnScale>, limits: Limits },
    /// A function of two quantised tensors that broadcast.
    Binary(Binary),
    /// A function of one or two tensors of plain integers or floats, which broadcast.
    Arithmetic(Arithmetic),
    /// Converts each element as C does.
    Cast,
    /// Scales each element: by `below` if it is under the zero point, and otherwise by `above`. A
    /// negative mantissa changes the result's sign.
    Rescale { above: Multiplier, below: Multiplier, limits: [i32; 2] },
    /// Each element's entry in the second input, by its bits as an unsigned number.
    Table,
    /// Some of the input's bytes, in another order.
    Copy(Walk),
    /// Takes the first input as `batches` by `outer` by `lengths` runs of `bytes`. The second has,
    /// for each batch, lists of indices into `lengths`, each of which picks a run.
    Gather { batches: u32, outer: u32, lengths: Vec<u32>, bytes: u32 },
    /// The highest or the `lowest` element over the axes in `axis_mask`, or else its first `index`.
    Extreme { axis_mask: u32, lowest: bool, index: bool },
    /// Pools images of INT16 or of `uint8`, by the maximum or the `average`.
    Pool { y: Axis, x: Axis, average: bool, limits: [i32; 2] },
    /// Resizes images by bilinear interpolation.
    Resize { align_corners: bool, half_pixel_centers: bool },
    /// The products of two batches of matrices, which broadcast. Either may be stored `transposed`.
    BatchMatmul { transposed: [bool; 2], multiplier: Multiplier },
    /// From the sums of an INT16 input's high bytes, and of its low bytes less 128, to INT16. The
    /// third input has two INT64 for each column: its bias, and the bits of its factor as an `f64`.
    Requantise16 { rounding: Rounding, limits: [i32; 2] },
    /// Of INT16 inputs, along the last axis. The other inputs are tables of e^x and of 1 / (1 + x).
    Softmax16 { multiplier: Multiplier },
    /// Divides each row by its length, into 128ths.
    L2Normalise,
    /// The steps of an LSTM.
    Lstm(Box<Lstm>),
    /// One step of an SVDF.
    Svdf(Svdf),
    /// A variable's value, which starts as the input. It is kept at this `offset` of the model's state.
    ReadVariable { offset: u32 },
    /// Keeps the second input there, and gives a copy of it. The first is the variable's first value.
    AssignVariable { offset: u32 },
    /// The logarithms of a [`Softmax`](Self::Softmax), in 16ths.
    LogSoftmax { multiplier: Multiplier },
}

impl CpuOp {
    /// What it does, if that is a [`Binary`].
    pub fn as_binary(&self) -> Option<Binary> {
        match *self {
            Self::Binary(binary) => Some(binary),
            Self::Mul { multiplier, limits: Limits { min, max } } => Some(Binary {
                function: Function::Mul,
                scales: [Multiplier::default(), Multiplier::default(), multiplier],
                limits: [min.into(), max.into()],
            }),
            _ => None,
        }
    }

    /// Whether it reads or changes what a model keeps from one input to the next.
    pub fn has_state(&self) -> bool {
        use CpuOp::{AssignVariable, Lstm, ReadVariable, Svdf};
        matches!(self, Lstm(_) | Svdf(_) | ReadVariable { .. } | AssignVariable { .. })
    }
}

/// A `function`, with the `scales` of its two inputs and of its result, and that one's `limits`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binary {
    pub function: Function,
    pub scales: [Multiplier; 3],
    pub limits: [i32; 2],
}

/// They are those of the NPU's `combine` instruction, in its order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Function {
    Add,
    Sub,
    Mul,
    SquaredDifference,
    Maximum,
    Minimum,
    Prelu,
}

/// They are LiteRT's operators of these names. Integers wrap around.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    FloorDiv,
    FloorMod,
    Maximum,
    Minimum,
    Abs,
    Neg,
    Floor,
    Sqrt,
    Rsqrt,
}

/// A row-major walk over `lengths`, from the byte `start`, with one of the `strides` for each axis.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Walk {
    pub start: u32,
    pub lengths: Vec<u32>,
    pub strides: Vec<i32>,
}

/// How LiteRT scales the sums of a layer with INT16 inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rounding {
    /// As it does those of INT8 inputs.
    Twice,
    /// Once, with 15 bits of the multiplier.
    Once,
    /// In `f64`.
    Float,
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
