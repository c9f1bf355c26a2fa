//! A model's layers on the CPU. They give the bytes of LiteRT's reference kernels.
//!
//! [`any`] does the operators that a compiled model may leave to the CPU. [`Interpreter`] does every
//! node of a graph. Both hand matrix products to their caller, for an accelerator or a SIMD kernel.

#![no_std]
#![forbid(unsafe_code)]
#![warn(unreachable_pub)]

extern crate alloc;

mod arithmetic;
mod convolution;
mod elementwise;
pub mod fixed_point;
mod gates;
mod interpreter;
mod matmul;
mod moves;
mod pool;
mod recurrent;
mod reductions;
mod requantise;
mod resize;
mod softmax;
mod strided;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::Cell;
use core::error::Error;

use firstlight_protocol::bundle::{CpuOp, TensorType};

pub use self::convolution::{Multiply, Workspace, WorkspaceSizes};
pub use self::interpreter::Interpreter;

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

impl Pace<'_> {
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

impl Input<'_> {
    /// An element as it is stored.
    #[inline]
    fn at(self, index: usize) -> i64 {
        self.ty.element.integer(self.bytes, index)
    }

    /// An element less the zero point.
    #[inline]
    fn centred(self, index: usize) -> i64 {
        self.at(index) - i64::from(self.ty.zero_point)
    }

    fn count(self) -> usize {
        self.ty.count() as usize
    }

    /// The length of its last axis.
    fn row(self) -> usize {
        self.ty.shape.last().map_or(1, |&length| length as usize)
    }
}

/// The tensor that a layer writes.
pub struct Output<'a> {
    ty: &'a TensorType,
    bytes: &'a mut [u8],
    /// The lowest and the highest result.
    limits: [i64; 2],
    pace: Pace<'a>,
}

impl<'a> Output<'a> {
    /// On large tensors, the layer calls `still_busy` now and then.
    pub fn new(ty: &'a TensorType, bytes: &'a mut [u8], still_busy: &'a dyn Fn()) -> Self {
        let pace = Pace { steps_left: Cell::new(STEPS_BETWEEN_CALLS), still_busy };
        Self { ty, bytes, limits: ty.element.range(), pace }
    }

    fn within(self, limits: [impl Into<i64>; 2]) -> Self {
        Self { limits: limits.map(Into::into), ..self }
    }

    /// Stores an integer's low bits, or a float's bits.
    #[inline]
    fn put(&mut self, index: usize, value: i64) {
        self.pace.advance(1);
        self.ty.element.put(self.bytes, index, value);
    }

    /// Stores a value with the zero point added, and within the limits.
    #[inline]
    fn put_centred(&mut self, index: usize, value: i64) {
        let [min, max] = self.limits;
        self.put(index, (value + i64::from(self.ty.zero_point)).max(min).min(max));
    }
}

/// What a layer has besides its tensors.
pub struct Cpu<'a> {
    /// Is given every matrix product.
    pub multiply: &'a mut Multiply<'a>,
    /// What the model keeps from one input to the next. It starts empty.
    pub state: &'a mut Vec<u8>,
}

/// Computes an operator: [`common`] or [`any`].
pub type Compute = fn(&mut Cpu<'_>, &CpuOp, &[Input<'_>], Output<'_>) -> Result<()>;

/// The operators of the networks in the firmware. An image that is sent over a serial line without a
/// bundle leaves out the code of all others.
pub fn common(cpu: &mut Cpu<'_>, op: &CpuOp, inputs: &[Input<'_>], to: Output<'_>) -> Result<()> {
    match *op {
        _ if let Some(binary) = op.as_binary() => elementwise::binary(binary, inputs, to),
        CpuOp::Mean { axis_mask, multiplier } => {
            reductions::sum(axis_mask, multiplier, inputs[0], to)
        }
        CpuOp::Softmax { multiplier } => softmax::of_bytes(multiplier, inputs[0], to),
        CpuOp::Requantise { ref columns, limits } => {
            requantise::narrow(columns, limits, inputs[0], to)
        }
        CpuOp::Copy(ref walk) => moves::copy(walk, inputs[0], to),
        CpuOp::BatchMatmul { transposed, multiplier } => {
            matmul::batches(cpu.multiply, transposed, multiplier, inputs, to)?
        }
        _ => return Err("the model has an operator that only a bundle's model may have".into()),
    }
    Ok(())
}

/// Every operator.
pub fn any(cpu: &mut Cpu<'_>, op: &CpuOp, inputs: &[Input<'_>], to: Output<'_>) -> Result<()> {
    let input = inputs[0];
    match *op {
        CpuOp::Quantise => elementwise::quantise(input, to),
        CpuOp::Dequantise => elementwise::dequantise(input, to),
        CpuOp::Arithmetic(function) => arithmetic::apply(function, inputs, to)?,
        CpuOp::Cast => arithmetic::cast(input, to),
        CpuOp::Rescale { above, below, limits } => {
            elementwise::rescale([above, below], input, to.within(limits))
        }
        CpuOp::Table => moves::look_up(input, inputs[1], to),
        CpuOp::Gather { batches, outer, ref lengths, bytes } => {
            moves::gather([batches, outer, bytes], lengths, inputs, to)?
        }
        CpuOp::Extreme { axis_mask, lowest, index } => {
            reductions::extreme(axis_mask, lowest, index, input, to)
        }
        CpuOp::Pool { y, x, average, limits } => {
            pool::pool([y.into(), x.into()], average, input, to.within(limits))?
        }
        CpuOp::Resize { align_corners, half_pixel_centers } => {
            resize::bilinear(align_corners, half_pixel_centers, input, to)
        }
        CpuOp::Requantise16 { rounding, limits } => {
            requantise::wide(rounding, inputs, to.within(limits))
        }
        CpuOp::Softmax16 { multiplier } => softmax::of_words(multiplier, inputs, to),
        CpuOp::LogSoftmax { multiplier } => softmax::logarithms(multiplier, input, to),
        CpuOp::L2Normalise => reductions::normalise(input, to),
        CpuOp::Lstm(ref lstm) => recurrent::lstm(cpu, lstm, inputs, to)?,
        CpuOp::Svdf(ref svdf) => recurrent::svdf(cpu.state, svdf, inputs, to),
        CpuOp::ReadVariable { offset } => recurrent::read(cpu.state, offset, input, to),
        CpuOp::AssignVariable { offset } => recurrent::assign(cpu.state, offset, inputs, to),
        _ => common(cpu, op, inputs, to)?,
    }
    Ok(())
}
