//! Turns an operator of any size into a program for the NPU, as `docs/operators.md` describes,
//! and a model's [`graph`] into the plan of a [`trial`].

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod cases;
mod convolution;
mod elementwise;
pub mod graph;
mod layout;
mod pool;
mod program;
pub mod trial;
mod window;

pub use convolution::{Convolution, Kind, Output, depthwise_weights};
pub use elementwise::{Add, Scale};
pub use layout::Layout;
pub use pool::Pool;
pub use program::Program;
pub use window::Axis;

use self::program::Builder;

/// The region with an operator's input.
pub const INPUT: u32 = 0;
/// The region with its weights, its second input or its table.
pub const SECOND: u32 = 1;
/// The region for its output.
pub const OUTPUT: u32 = 2;
/// The region with the bias, multiplier and exponent of each output channel.
pub const CHANNELS: u32 = 3;

/// Something to compute. Tensors are dense, INT8, and in height, width, channel order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// A convolution, or a matrix product.
    Convolution(Convolution),
    /// The maximum or the average of each window.
    Pool(Pool),
    /// The sum of two tensors.
    Add(Add),
    /// Each of this many bytes replaced by its entry in a table of 256.
    Lookup(u32),
    /// A change of layout.
    Layout(Layout),
}

/// Why an operator cannot be compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum Error {
    #[error("a size, stride or dilation is 0, or a window is larger than the padded input")]
    Empty,
    #[error("the padding is as wide as a whole window, or wider than 255")]
    Padding,
    #[error("a pool has no dilation")]
    Dilation,
    #[error("a tensor has 4 GiB or more")]
    Tensor,
    #[error("one window covers more than 65,535 places")]
    Window,
    #[error("the program would have more than a million instructions")]
    Length,
    #[error(transparent)]
    Operand(#[from] firstlight_hsi::instruction::OutOfRange),
}

impl Operator {
    /// The bytes in each region, by its number.
    pub fn sizes(&self) -> Result<[u32; 4], Error> {
        let factors: [&[u32]; 4] = match *self {
            Self::Convolution(op) => return op.sizes(),
            Self::Pool(Pool { y, x, channels, .. }) => {
                [&[y.size, x.size, channels], &[0], &[y.outputs()?, x.outputs()?, channels], &[0]]
            }
            Self::Add(Add { count, .. }) => [&[count], &[count], &[count], &[0]],
            Self::Lookup(count) => [&[count], &[256], &[count], &[0]],
            Self::Layout(op) => return op.sizes(),
        };
        products(factors)
    }

    /// Its program.
    pub fn compile(&self) -> Result<Program, Error> {
        self.sizes()?;
        let mut builder = Builder::default();
        match self {
            Self::Convolution(op) => op.emit(&mut builder),
            Self::Pool(op) => op.emit(&mut builder),
            Self::Add(op) => op.emit(&mut builder),
            Self::Lookup(count) => elementwise::emit_lookup(*count, &mut builder),
            Self::Layout(op) => op.emit(&mut builder),
        }?;
        Ok(builder.finish()?)
    }
}

/// The size of each region, from its factors.
fn products(factors: [&[u32]; 4]) -> Result<[u32; 4], Error> {
    let product =
        |factors: &[u32]| factors.iter().try_fold(1_u32, |size, &factor| size.checked_mul(factor));
    match factors.map(product) {
        [Some(0), ..] | [_, _, Some(0), _] => Err(Error::Empty),
        [Some(input), Some(second), Some(output), Some(channels)] => {
            Ok([input, second, output, channels])
        }
        _ => Err(Error::Tensor),
    }
}

/// Cuts `0..total` into pieces of at most `size`, each as its start and length.
fn pieces(total: u32, size: u32) -> impl Iterator<Item = (u32, u32)> + Clone {
    (0..total).step_by(size as usize).map(move |start| (start, size.min(total - start)))
}
