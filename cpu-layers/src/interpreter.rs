//! Computes any node of a model's graph.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_compiler::graph::{Op, Source};
use firstlight_compiler::{Add, Scale};
use firstlight_protocol::bundle::{CpuOp, Multiplier, TensorType};

use crate::convolution::{Convolution, Multiply, Workspace};
use crate::fixed_point::{clamped, scale_rounding_twice};
use crate::pool::pool;
use crate::strided::{strides, walk};
use crate::{Input, NOT_OF_A_MODEL, Pace, Result};

/// ADD scales its operands up by this many bits, to keep their fractions.
const ADD_HEADROOM: u32 = 20;

/// What the nodes of a graph are computed with.
pub struct Interpreter<'a> {
    /// The memory for the operands of products.
    pub workspace: Workspace<'a>,
    /// Is given every product of a convolution or a fully connected layer.
    pub multiply: &'a mut Multiply<'a>,
    /// Is called now and then, on large tensors.
    pub still_busy: &'a dyn Fn(),
}

impl Interpreter<'_> {
    /// Computes `output`, of the type `ty`.
    pub fn run(
        &mut self,
        op: &Op<'_>,
        inputs: &[Input<'_>],
        ty: &TensorType,
        output: &mut [u8],
    ) -> Result<()> {
        let (input, pace) = (inputs[0], &Pace::new(self.still_busy));
        match *op {
            Op::Conv(ref conv) => Convolution::new(conv)?.run(
                &mut self.workspace,
                self.multiply,
                input,
                ty,
                output,
                pace,
            )?,
            Op::Pool(ref window) => pool(window, input.bytes, output, pace)?,
            Op::Add(ref op) => add(op, [input.bytes, inputs[1].bytes], output, pace),
            Op::Lookup(Source::Constant(ref table)) => {
                for (result, &byte) in output.iter_mut().zip(input.bytes) {
                    pace.advance(1);
                    *result = table.0[usize::from(byte)];
                }
            }
            Op::Mean { outer, summed, inner, multiplier } => {
                let folded = TensorType { shape: vec![outer, summed, inner], ..*input.ty };
                let op = CpuOp::Mean { axis_mask: 0b010, multiplier };
                crate::run(&op, &[Input { ty: &folded, ..input }], ty, output, self.still_busy);
            }
            Op::Pad { ref before, value } => {
                output.fill(value.cast_unsigned());
                place(input, before, ty, output, pace);
            }
            Op::Concatenate { axis } => {
                let mut corner = vec![0; ty.shape.len()];
                for &part in inputs {
                    place(part, &corner, ty, output, pace);
                    corner[axis] += part.ty.shape[axis];
                }
            }
            Op::Broadcast => {
                let strides = [&input.ty.shape, &ty.shape].map(|it| strides(it, ty.shape.len()));
                walk(&ty.shape, &strides, |[from, to]| {
                    pace.advance(1);
                    output[to] = input.bytes[from];
                });
            }
            Op::Reshape => output.copy_from_slice(input.bytes),
            Op::Cpu(ref op) => crate::run(op, inputs, ty, output, self.still_busy),
            Op::Lookup(Source::Region(_)) | Op::Layout(_) | Op::SliceChannels { .. } => {
                return Err(NOT_OF_A_MODEL.into());
            }
        }
        Ok(())
    }
}

fn add(op: &Add, [a, b]: [&[u8]; 2], output: &mut [u8], pace: &Pace<'_>) {
    let scale = |value, Scale { multiplier, exponent, .. }| {
        let (mantissa, exponent) = (multiplier.cast_signed(), exponent.into());
        scale_rounding_twice(value, Multiplier { mantissa, exponent })
    };
    let term = |byte: u8, of: Scale| {
        scale((i64::from(byte.cast_signed()) - i64::from(of.zero)) << ADD_HEADROOM, of)
    };
    let [of_a, of_b, of_sum] = op.scales;
    for (result, (&a, &b)) in output.iter_mut().zip(a.iter().zip(b)) {
        pace.advance(1);
        let sum = scale(term(a, of_a) + term(b, of_b), of_sum);
        *result = clamped(sum + i64::from(of_sum.zero), op.limits);
    }
}

/// Copies `part` into the larger `output`, with its first element at the coordinates `corner`.
fn place(part: Input<'_>, corner: &[u32], ty: &TensorType, output: &mut [u8], pace: &Pace<'_>) {
    let (&row, rows) = part.ty.shape.split_last().unwrap_or((&1, &[]));
    let strides: [Vec<_>; 2] = [&part.ty.shape, &ty.shape].map(|it| strides(it, ty.shape.len()));
    let start: usize = corner.iter().zip(&strides[1]).map(|(&at, step)| at as usize * step).sum();
    let row = row as usize;
    walk(rows, &strides, |[from, to]| {
        pace.advance(row);
        output[start + to..][..row].copy_from_slice(&part.bytes[from..][..row]);
    });
}
