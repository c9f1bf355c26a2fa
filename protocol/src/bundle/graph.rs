//! A model as a graph of operators, which any board can run. The compiler's own graph has the same
//! words, and says more of what they mean. Images are in height, width, channel order.

#![expect(missing_docs, reason = "each type's description covers its fields")]

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use super::{CpuOp, Limits, Multiplier, TensorType};

/// The nodes are in the order that they run. Tensors and layers go by their index.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Graph<'a> {
    #[serde(borrow)]
    pub tensors: Vec<Tensor<'a>>,
    #[serde(borrow)]
    pub layers: Vec<Layer<'a>>,
    #[serde(borrow)]
    pub nodes: Vec<Node<'a>>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

/// A tensor, with its bytes if it is a constant.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Tensor<'a> {
    pub name: &'a str,
    pub ty: TensorType,
    #[serde(borrow)]
    pub constant: Option<&'a Bytes>,
}

/// One of the model's operators, such as `CONV_2D`, and the tensor that it gives.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Layer<'a> {
    pub operator: &'a str,
    pub output: Option<usize>,
}

/// One computation of a layer.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Node<'a> {
    pub layer: usize,
    #[serde(borrow)]
    pub op: Op<'a>,
    pub inputs: Vec<usize>,
    pub output: usize,
}

/// What a node computes. A new operator goes at the end.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Op<'a> {
    Conv(#[serde(borrow)] Conv<'a>),
    Pool {
        y: Axis,
        x: Axis,
        channels: u32,
        average: bool,
        limits: Limits,
    },
    Add {
        count: u32,
        scales: [AddScale; 3],
        limits: Limits,
    },
    Lookup {
        #[serde(borrow)]
        table: &'a Bytes,
    },
    Mean {
        outer: u32,
        summed: u32,
        inner: u32,
        multiplier: Multiplier,
    },
    Pad {
        before: Vec<u32>,
        value: i8,
    },
    Concatenate {
        axis: usize,
    },
    Broadcast,
    Reshape,
    Cpu(CpuOp),
    /// A convolution with this number added to each of its weights.
    OffsetConv(#[serde(borrow)] Conv<'a>, i32),
}

/// A convolution or a matrix product.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Conv<'a> {
    pub batch: u32,
    pub y: Axis,
    pub x: Axis,
    pub input_channels: u32,
    pub output_channels: u32,
    pub group_inputs: u32,
    pub group_outputs: u32,
    #[serde(borrow)]
    pub weights: &'a Bytes,
    pub output_stride: u32,
    pub tap_stride: u32,
    #[serde(borrow)]
    pub requantisation: Option<Requantisation<'a>>,
}

/// How a window slides along one axis of its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Axis {
    pub size: u32,
    pub taps: u32,
    pub stride: u32,
    pub dilation: u32,
    pub padding: [u32; 2],
}

/// Scales a convolution's sums to INT8. Each channel has a bias, a mantissa and an exponent, as `i32`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Requantisation<'a> {
    #[serde(borrow)]
    pub channels: &'a Bytes,
    pub single_rounding: bool,
    pub limits: Limits,
}

/// The zero point and the factor of an addition's input or result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AddScale {
    pub zero: i8,
    pub multiplier: u32,
    pub exponent: i8,
}
