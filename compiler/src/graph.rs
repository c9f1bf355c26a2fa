//! The compiler's input: tensors, and the nodes that compute them.

pub(crate) mod ops;
mod stored;

use alloc::string::String;
use alloc::vec::Vec;

use firstlight_protocol::bundle::{CpuOp, TensorType};

pub use self::ops::{ChannelScale, Conv, Data, Filter, Op, Requantisation, Source};
use crate::tile::Shape;

/// A graph whose shapes agree with its operators. Tensors and layers go by their index.
#[derive(Clone, Debug, Default)]
pub struct Graph<'a> {
    /// Its tensors.
    pub tensors: Vec<Tensor<'a>>,
    /// The operators of the model that it was made from.
    pub layers: Vec<Layer>,
    /// In the order that they run.
    pub nodes: Vec<Node<'a>>,
    /// The tensors that the firmware writes into the arena before a run.
    pub inputs: Vec<usize>,
    /// The tensors that it reads from there afterwards. None is a constant.
    pub outputs: Vec<usize>,
}

/// A row-major tensor with at least one element. Unless it is a region, it has at most
/// [`MAX_TENSOR_BYTES`](crate::MAX_TENSOR_BYTES).
#[derive(Clone, Debug)]
pub struct Tensor<'a> {
    /// What the model calls it.
    pub name: &'a str,
    /// Its type.
    pub ty: TensorType,
    /// Where its bytes are. Without this, the compiler finds a place for them.
    pub source: Option<Source<&'a [u8]>>,
}

impl<'a> Tensor<'a> {
    /// Its bytes, if it is a constant.
    pub fn constant(&self) -> Option<&'a [u8]> {
        if let Some(Source::Constant(bytes)) = self.source { Some(bytes) } else { None }
    }
}

/// One operator of a model. It has any number of nodes.
#[derive(Clone, Debug)]
pub struct Layer {
    /// Its kind, such as `CONV_2D`.
    pub operator: String,
    /// Its output, unless that is known before the model runs.
    pub output: Option<usize>,
}

/// One computation.
#[derive(Clone, Debug)]
pub struct Node<'a> {
    /// The layer that it is part of.
    pub layer: usize,
    /// What it computes.
    pub op: Op<'a>,
    /// The tensors that it reads. Any that a node computes comes from an earlier node.
    pub inputs: Vec<usize>,
    /// The tensor that it computes, and no other node does.
    pub output: usize,
}

impl Graph<'_> {
    pub(crate) fn ty(&self, tensor: usize) -> &TensorType {
        &self.tensors[tensor].ty
    }

    /// For each tensor, the one that owns its bytes: itself, unless it is a reshaping of another.
    pub(crate) fn owners(&self) -> Vec<usize> {
        let mut owners = Vec::from_iter(0..self.tensors.len());
        for node in self.nodes.iter().filter(|node| matches!(node.op, Op::Reshape)) {
            owners[node.output] = owners[node.inputs[0]];
        }
        owners
    }

    /// The shape in which `node` reads one of its inputs.
    pub(crate) fn input_shape(&self, node: &Node<'_>, input: usize) -> Shape {
        match node.op {
            Op::Conv(Conv { batch, y, x, input_channels, .. }) => {
                Shape { rows: batch * y.size, columns: x.size, channels: input_channels }
            }
            Op::Mean { outer, summed, inner, .. } => {
                Shape { rows: outer, columns: summed, channels: inner }
            }
            Op::Add(_) | Op::Lookup(_) => self.output_shape(node),
            Op::Cpu(CpuOp::Copy(_) | CpuOp::BatchMatmul { .. }) => {
                Shape::flat(self.ty(input).bytes())
            }
            _ => Shape::of(&self.ty(input).shape),
        }
    }

    /// The shape in which `node` writes its output.
    pub(crate) fn output_shape(&self, node: &Node<'_>) -> Shape {
        let ty = self.ty(node.output);
        match node.op {
            Op::Conv(Conv { x, output_channels, .. }) => {
                let columns = x.outputs().unwrap_or(1);
                let rows = ty.count() / columns / output_channels;
                Shape { rows, columns, channels: output_channels * ty.element.bytes() }
            }
            Op::Mean { outer, inner, .. } => Shape { rows: outer, columns: 1, channels: inner },
            Op::Cpu(CpuOp::Copy(_)) => Shape::flat(ty.bytes()),
            Op::Cpu(CpuOp::Mean { .. }) => {
                Shape { channels: 1, ..Shape::of(&self.ty(node.inputs[0]).shape) }
            }
            _ => Shape::of(&ty.shape),
        }
    }
}
