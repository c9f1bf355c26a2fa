//! A model's layers on the CPU. They give the bytes of LiteRT's reference kernels.
//!
//! [`run`] does the operators that our NPU has no instruction for. [`Interpreter`] does every node
//! of a graph, and hands the matrix products to its caller, for an accelerator or a SIMD kernel.

#![no_std]
#![forbid(unsafe_code)]
#![warn(unreachable_pub)]

extern crate alloc;

mod convolution;
pub mod fixed_point;
mod interpreter;
mod pool;
mod softmax;
mod strided;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::Cell;
use core::error::Error;

use firstlight_protocol::bundle::{ColumnScale, CpuOp, ElementType, Limits, TensorType};

pub use self::convolution::{Multiply, Workspace, WorkspaceSizes};
use self::fixed_point::{round, scale_rounding_twice};
pub use self::interpreter::Interpreter;
use self::softmax::softmax;
use self::strided::{strides, walk};

type Result<T> = core::result::Result<T, Box<dyn Error>>;

const NOT_OF_A_MODEL: &str = "the graph has a node that only a single operator can have";
/// How many elements a layer reads or writes before it says that it is still busy. An emulator
/// takes up to a few seconds for them.
const STEPS_BETWEEN_CALLS: usize = 1 << 22;

/// Counts a layer's work, to say now and then that it is still busy.
struct Pace<'a> {
    steps_left: Cell<usize>,
    still_busy: &'a dyn Fn(),
}

impl<'a> Pace<'a> {
    fn new(still_busy: &'a dyn Fn()) -> Self {
        Self { steps_left: Cell::new(STEPS_BETWEEN_CALLS), still_busy }
    }

    fn advance(&self, steps: usize) {
        let (left, is_due) = self.steps_left.get().overflowing_sub(steps);
        self.steps_left.set(left);
        if is_due {
            self.steps_left.set(STEPS_BETWEEN_CALLS);
            (self.still_busy)();
        }
    }
}

/// A tensor that a layer reads.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// Its type.
    pub ty: &'a TensorType,
    /// Its elements.
    pub bytes: &'a [u8],
}

/// Computes `output`, of the type `ty`. On large tensors, it calls `still_busy` now and then.
pub fn run(
    op: &CpuOp,
    inputs: &[Input<'_>],
    ty: &TensorType,
    output: &mut [u8],
    still_busy: &dyn Fn(),
) {
    let pace = Pace::new(still_busy);
    let step = || pace.advance(1);
    // An INT8 input's element less its zero point, and a result's byte with the output's added.
    let value = |input: usize, index: usize| {
        step();
        let Input { ty, bytes } = inputs[input];
        i64::from(bytes[index].cast_signed()) - i64::from(ty.zero_point)
    };
    let byte = |value: i64, [min, max]: [i64; 2]| {
        step();
        (value + i64::from(ty.zero_point)).max(min).min(max).to_le_bytes()[0]
    };
    let within = |Limits { min, max }| [min, max].map(i64::from);
    let unlimited = if ty.element == ElementType::Uint8 { [0, 255] } else { [-128, 127] };
    let Input { ty: from, bytes } = inputs[0];
    match *op {
        CpuOp::Quantise => {
            for (result, word) in output.iter_mut().zip(bytes.as_chunks().0) {
                *result = byte(round((f32::from_le_bytes(*word) / ty.scale).into()), unlimited);
            }
        }
        CpuOp::Dequantise => {
            for (index, word) in output.as_chunks_mut().0.iter_mut().enumerate() {
                #[expect(clippy::cast_possible_truncation, reason = "LiteRT rounds here too")]
                let real = from.dequantise(bytes, index) as f32;
                *word = real.to_le_bytes();
            }
        }
        CpuOp::Mul { multiplier, limits } => {
            let shapes = [&from.shape, &inputs[1].ty.shape, &ty.shape];
            let strides = shapes.map(|shape| strides(shape, ty.shape.len()));
            walk(&ty.shape, &strides, |[a, b, to]| {
                let product = scale_rounding_twice(value(0, a) * value(1, b), multiplier);
                output[to] = byte(product, within(limits));
            });
        }
        CpuOp::Mean { axis_mask, multiplier } => {
            // The input's shape, with only the summed axes or only the others longer than 1.
            let part = |summed: bool| {
                let length = |(axis, &length)| match (axis_mask >> axis & 1 == 1) == summed {
                    true => length,
                    false => 1,
                };
                Vec::from_iter((0_u32..).zip(&from.shape).map(length))
            };
            let (summed, strides) = (part(true), [strides(&from.shape, from.shape.len())]);
            let mut to = 0;
            walk(&part(false), &strides, |[first]| {
                let mut sum = 0;
                walk(&summed, &strides, |[offset]| sum += value(0, first + offset));
                output[to] = byte(scale_rounding_twice(sum, multiplier), unlimited);
                to += 1;
            });
        }
        CpuOp::Softmax { multiplier } => {
            let classes = ty.shape.last().map_or(1, |&length| length as usize);
            for (row, results) in bytes.chunks(classes).zip(output.chunks_mut(classes)) {
                softmax(multiplier, row, results, step);
            }
        }
        CpuOp::Requantise { ref columns, limits } => {
            let sums = bytes.as_chunks().0.iter().map(|word| i32::from_le_bytes(*word));
            for (result, (sum, &ColumnScale { bias, factor })) in
                output.iter_mut().zip(sums.zip(columns.iter().cycle()))
            {
                *result = byte(round((f64::from(sum) + f64::from(bias)) * factor), within(limits));
            }
        }
    }
}
