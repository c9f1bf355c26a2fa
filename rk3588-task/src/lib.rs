//! A matrix product as a task for one core of the RK3588's NPU. It touches no hardware, so that the
//! host can compare it with what Mesa's driver makes.
//!
//! The NPU does only convolutions. A is an image of M rows, one column and K channels, and B is N
//! kernels of one pixel each.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod commands;

pub use commands::{Addresses, COMMANDS, Kind, commands};
use firstlight_gemm::Shape;

/// What each side has to be a multiple of. For other shapes, the known drivers disagree.
pub const MULTIPLE_OF: Shape = Shape { m: 4, n: 32, k: 64 };
/// The longest sides, with which both operands fit the core's buffer with banks to spare.
pub const MAX: Shape = Shape { m: 128, n: 128, k: 1024 };
/// Weights come in blocks of this many kernels by this many channels, one for each MAC.
pub const GROUP: usize = 32;
/// A plane has 16 bytes of each row: this many channels of the input, or a quarter as many sums.
const ATOM: usize = 16;

/// Whether one task can have this shape.
pub fn takes(shape: Shape) -> bool {
    let rounded = shape.zip_with(MULTIPLE_OF, |side, step| side.max(1).next_multiple_of(step));
    rounded.zip_with(MAX, usize::min) == shape
}

/// Lays the rows of A out as `[K / 16][M][16]`.
pub fn pack_input(shape: Shape, a: &[i8], input: &mut [i8]) {
    for (at, atom) in input.chunks_mut(ATOM).enumerate() {
        let (plane, row) = (at / shape.m, at % shape.m);
        atom.copy_from_slice(&a[row * shape.k + plane * ATOM..][..ATOM]);
    }
}

/// Lays the rows of B out as `[N / 32][K / 32][32 kernels][32 channels]`.
pub fn pack_weights(shape: Shape, b: &[i8], weights: &mut [i8]) {
    for (at, channels) in weights.chunks_mut(GROUP).enumerate() {
        let kernel = at / shape.k * GROUP + at % GROUP;
        let first_channel = at % shape.k / GROUP * GROUP;
        let column = b[first_channel * shape.n + kernel..].iter().step_by(shape.n);
        channels.iter_mut().zip(column).for_each(|(weight, value)| *weight = *value);
    }
}

/// Makes the rows of C from `[N / 4][M][4]`.
pub fn unpack_output(shape: Shape, output: &[i32], c: &mut [i32]) {
    const SUMS: usize = ATOM / size_of::<i32>();
    for (at, atom) in output.chunks(SUMS).enumerate() {
        let (plane, row) = (at / shape.m, at % shape.m);
        c[row * shape.n + plane * SUMS..][..SUMS].copy_from_slice(atom);
    }
}
