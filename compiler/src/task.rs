//! Decides what computes each node. The graph leaves some operators to the CPU that an NPU can do in
//! certain cases, which depend on its instructions and on the size of its buffers.

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::vec::Vec;

use firstlight_hsi::Geometry;
use firstlight_protocol::bundle::{Binary, CpuOp, ElementType, Function, Multiplier, Walk};

use crate::graph::ops::{Add, Scale};
use crate::graph::{Data, Graph, Node, Op, Source};
use crate::sram::Sram;
use crate::tile::Shape;

/// The most matrices in a batch that the NPU multiplies. Each takes instructions of its own.
const MAX_MATRICES: u32 = 4096;

/// A node, and what computes it.
#[derive(Clone)]
pub(crate) struct Task<'a> {
    pub node: Cow<'a, Node<'a>>,
    pub unit: Unit,
}

#[derive(Clone)]
pub(crate) enum Unit {
    Cpu,
    /// The NPU, with the code for the node's operator.
    Npu,
    /// The NPU's instructions on rows, which can be fused with others.
    Rows,
    Products(Box<Products>),
}

/// What an instruction on rows does.
pub(crate) enum RowOp<'a> {
    Table(&'a Data<'a>),
    Binary(Binary),
    Softmax(Multiplier),
    Sum(Multiplier),
}

impl<'a> RowOp<'a> {
    pub(crate) fn of(op: &'a Op<'a>) -> Option<Self> {
        let multiplier = |Scale { multiplier, exponent, .. }| Multiplier {
            mantissa: multiplier.cast_signed(),
            exponent: exponent.into(),
        };
        Some(match *op {
            Op::Lookup(Source::Constant(ref table)) => Self::Table(table),
            Op::Add(Add { scales, limits, .. }) => Self::Binary(Binary {
                function: Function::Add,
                scales: scales.map(multiplier),
                limits: limits.map(i32::from),
            }),
            Op::Cpu(CpuOp::Softmax { multiplier }) => Self::Softmax(multiplier),
            Op::Cpu(CpuOp::Mean { multiplier, .. }) => Self::Sum(multiplier),
            Op::Cpu(ref op) => Self::Binary(op.as_binary()?),
            _ => return None,
        })
    }

    /// Whether each result takes a whole row.
    pub(crate) fn takes_rows(&self) -> bool {
        matches!(self, Self::Softmax(_) | Self::Sum(_))
    }
}

/// One operand of a batch of matrix products, as it lies in its tensor.
#[derive(Clone)]
pub(crate) struct Matrices {
    /// Where the matrix of each product starts.
    pub starts: Vec<u32>,
    /// The bytes from one row to the next, and from one column to the next.
    pub strides: [u32; 2],
    pub zero_point: i32,
}

/// Products of `m` by `k` matrices and `k` by `n` ones, which are both computed.
#[derive(Clone)]
pub(crate) struct Products {
    pub m: u32,
    pub n: u32,
    pub k: u32,
    pub operands: [Matrices; 2],
    pub multiplier: Multiplier,
    pub zero_point: i32,
}

/// The coordinates of the element with this number, times their strides. An axis of 1 is broadcast.
fn offset(mut number: u32, whole: &[u32], own: &[u32], strides: &[u32]) -> u32 {
    let axes = whole.iter().rev().zip(own.iter().zip(strides).rev());
    axes.fold(0, |offset, (length, (own, stride))| {
        let at = number % length % own;
        number /= length;
        offset + at * stride
    })
}

fn dense_strides(shape: &[u32]) -> Vec<u32> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// Makes tasks for one NPU.
pub(crate) struct Offload<'a> {
    pub graph: &'a Graph<'a>,
    pub owners: &'a [usize],
    pub geometry: Geometry,
}

impl<'a> Offload<'a> {
    pub(crate) fn task(&self, node: &'a Node<'a>) -> Task<'a> {
        let (graph, mut node) = (self.graph, Cow::Borrowed(node));
        let is_signed = |&tensor: &usize| {
            matches!(graph.ty(tensor).element, ElementType::Int8 | ElementType::Uint8Less128)
        };
        let is_int8 = node.inputs.iter().chain([&node.output]).all(is_signed);
        let has_rows = self.geometry.minor_version() > 0;
        let unit = match node.op {
            Op::Add(_) | Op::Lookup(Source::Constant(_)) if has_rows => Unit::Rows,
            Op::Cpu(CpuOp::Copy(ref walk)) if walk.strides.iter().all(|&it| it >= 0) => Unit::Npu,
            Op::Cpu(CpuOp::BatchMatmul { transposed, multiplier }) if is_int8 => self
                .products(&mut node, transposed, multiplier)
                .map_or(Unit::Cpu, |it| Unit::Products(it.into())),
            Op::Cpu(_) if is_int8 && has_rows && self.suits_rows(&node) => Unit::Rows,
            Op::Cpu(_) => Unit::Cpu,
            _ => Unit::Npu,
        };
        Task { node, unit }
    }

    fn suits_rows(&self, node: &Node<'_>) -> bool {
        let lengths = |tensor: usize| &self.graph.ty(tensor).shape;
        let (first, output) = (Shape::of(lengths(node.inputs[0])), self.graph.output_shape(node));
        let row_fits = first.channels < Sram::of(self.geometry).half_buffer;
        match (RowOp::of(&node.op), &node.op) {
            (_, &Op::Cpu(CpuOp::Mean { axis_mask, .. })) => {
                row_fits && axis_mask << 1 == 1 << lengths(node.inputs[0]).len()
            }
            (Some(RowOp::Softmax(_)), _) => row_fits,
            // All the axes ahead of the last two are one to the NPU.
            (Some(_), _) => node
                .inputs
                .iter()
                .all(|&it| [1, output.rows].contains(&Shape::of(lengths(it)).rows)),
            (None, _) => false,
        }
    }

    /// The transposition or slice that gives a batch of matrices, if they can be read from its input.
    fn walk_to(&self, tensor: usize) -> Option<(usize, &'a Walk)> {
        let writer = self.graph.nodes.iter().find(|node| node.output == self.owners[tensor])?;
        let Op::Cpu(CpuOp::Copy(walk)) = &writer.op else { return None };
        let is_alike =
            walk.lengths.last_chunk::<2>()? == self.graph.ty(tensor).shape.last_chunk()?;
        let has_runs =
            walk.strides.last_chunk::<2>()?.contains(&1) && walk.strides.iter().all(|&it| it >= 0);
        (is_alike && has_runs).then_some((writer.inputs[0], walk))
    }

    /// Has the node read past the transpositions ahead of it.
    fn products(
        &self,
        node: &mut Cow<'a, Node<'a>>,
        transposed: [bool; 2],
        multiplier: Multiplier,
    ) -> Option<Products> {
        let (graph, sram, output) =
            (self.graph, Sram::of(self.geometry), self.graph.ty(node.output));
        let (batches, &[m, n]) = output.shape.split_last_chunk()?;
        let k = graph.ty(node.inputs[0]).shape.last_chunk::<2>()?[usize::from(!transposed[0])];
        let count = batches.iter().product();
        if k * n.min(self.geometry.tile()) > sram.buffer || count > MAX_MATRICES {
            return None;
        }
        let operands = [0, 1].map(|side| {
            let ty = graph.ty(node.inputs[side]);
            let (start, lengths, mut strides) = match self.walk_to(node.inputs[side]) {
                Some((source, Walk { start, lengths, strides })) => {
                    node.to_mut().inputs[side] = source;
                    (*start, lengths, strides.iter().map(|it| it.unsigned_abs()).collect())
                }
                None => (0, &ty.shape, dense_strides(&ty.shape)),
            };
            let (own, outer) = (&ty.shape[..ty.shape.len() - 2], &lengths[..lengths.len() - 2]);
            let matrix = |number| offset(number, batches, own, &dense_strides(own));
            let starts = (0..count)
                .map(|it| start + offset(matrix(it), outer, outer, &strides[..outer.len()]))
                .collect();
            if transposed[side] {
                strides.swap(outer.len(), outer.len() + 1);
            }
            Matrices {
                starts,
                strides: [0, 1].map(|it| strides[outer.len() + it]),
                zero_point: ty.zero_point,
            }
        });
        Some(Products { m, n, k, operands, multiplier, zero_point: output.zero_point })
    }
}
