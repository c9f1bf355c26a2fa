//! Computes any node of a model's graph.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_compiler::graph::{Op, Source};
use firstlight_compiler::{Add, Pool, Scale};
use firstlight_protocol::bundle::{Multiplier, TensorType};

use crate::convolution::{Convolution, Workspace};
use crate::fixed_point::{clamped, scale_rounding_twice};
use crate::pool::pool;
use crate::strided::{strides, walk};
use crate::{Compute, Cpu, Input, NOT_OF_A_MODEL, Output, Result, reductions};

/// ADD scales its operands up by this many bits, to keep their fractions.
const ADD_HEADROOM: u32 = 20;

/// What the nodes of a graph are computed with.
pub struct Interpreter<'a> {
    /// The memory for the operands of convolutions.
    pub workspace: Workspace<'a>,
    /// What does the products, and the model's state.
    pub cpu: Cpu<'a>,
    /// What does the operators that a compiled model too may leave to the CPU.
    pub compute: Compute,
}

impl Interpreter<'_> {
    /// Computes one node.
    pub fn run(&mut self, op: &Op<'_>, inputs: &[Input<'_>], mut to: Output<'_>) -> Result<()> {
        let (input, ty) = (inputs[0], to.ty);
        match *op {
            Op::Conv(ref conv) => {
                Convolution::new(conv)?.run(&mut self.workspace, self.cpu.multiply, input, to)?
            }
            Op::Pool(Pool { y, x, average, limits, .. }) => {
                pool([y, x], average, input, to.within(limits))?
            }
            Op::Add(ref op) => add(op, [input.bytes, inputs[1].bytes], to),
            Op::Lookup(Source::Constant(ref table)) => {
                for (result, &byte) in to.bytes.iter_mut().zip(input.bytes) {
                    to.pace.advance(1);
                    *result = table.0[usize::from(byte)];
                }
            }
            Op::Mean { outer, summed, inner, multiplier } => {
                let folded = TensorType { shape: vec![outer, summed, inner], ..*input.ty };
                reductions::sum(0b010, multiplier, Input { ty: &folded, ..input }, to);
            }
            Op::Pad { ref before, value } => {
                to.bytes.fill(value.cast_unsigned());
                place(input, before, &mut to);
            }
            Op::Concatenate { axis } => {
                let mut corner = vec![0; ty.shape.len()];
                for &part in inputs {
                    place(part, &corner, &mut to);
                    corner[axis] += part.ty.shape[axis];
                }
            }
            Op::Broadcast => {
                let strides = [&input.ty.shape, &ty.shape].map(|it| strides(it, ty.shape.len()));
                walk(&ty.shape, &strides, |[from, index]| to.put(index, input.at(from)));
            }
            Op::Reshape => to.bytes.copy_from_slice(input.bytes),
            Op::Cpu(ref op) => (self.compute)(&mut self.cpu, op, inputs, to)?,
            Op::Lookup(Source::Region(_)) | Op::Layout(_) => return Err(NOT_OF_A_MODEL.into()),
        }
        Ok(())
    }
}

fn add(op: &Add, [a, b]: [&[u8]; 2], to: Output<'_>) {
    let scale = |value, Scale { multiplier, exponent, .. }| {
        let (mantissa, exponent) = (multiplier.cast_signed(), exponent.into());
        scale_rounding_twice(value, Multiplier { mantissa, exponent })
    };
    let term = |byte: u8, of: Scale| {
        scale((i64::from(byte.cast_signed()) - i64::from(of.zero)) << ADD_HEADROOM, of)
    };
    let [of_a, of_b, of_sum] = op.scales;
    for (result, (&a, &b)) in to.bytes.iter_mut().zip(a.iter().zip(b)) {
        to.pace.advance(1);
        let sum = scale(term(a, of_a) + term(b, of_b), of_sum);
        *result = clamped(sum + i64::from(of_sum.zero), op.limits);
    }
}

/// Copies `part` into the larger `output`, with its first element at the coordinates `corner`.
fn place(part: Input<'_>, corner: &[u32], output: &mut Output<'_>) {
    let Output { ty, bytes: output, pace, .. } = output;
    let (&row, rows) = part.ty.shape.split_last().unwrap_or((&1, &[]));
    let strides: [Vec<_>; 2] = [&part.ty.shape, &ty.shape].map(|it| strides(it, ty.shape.len()));
    let start: usize = corner.iter().zip(&strides[1]).map(|(&at, step)| at as usize * step).sum();
    let row = row as usize;
    walk(rows, &strides, |[from, to]| {
        pace.advance(row);
        output[start + to..][..row].copy_from_slice(&part.bytes[from..][..row]);
    });
}
