//! Matmul: INT8 products on the CPU and on the accelerator, compared bit for bit, and timed.

mod cpu;
mod engine;
mod npu;
mod requant;
pub mod sustained;
#[rustfmt::skip]
mod vectors;

use alloc::vec;
use alloc::vec::Vec;

use firstlight_gemm::{compare, operands, scalar};

use crate::cause::compute::ProductCrc;
use crate::hal::Shape;
use crate::prelude::*;

/// Operands, and their product as NumPy computed it.
struct Case<'a> {
    shape: Shape,
    a: &'a [i8],
    b: &'a [i8],
    c: &'a [i32],
    /// How many sums leave the range of 32 bits.
    saturations: u64,
}

/// A product too large to store: the seed of its operands, and NumPy's CRC-32 of the result.
struct LargeCase {
    shape: Shape,
    seed: u32,
    crc: u32,
}

impl LargeCase {
    fn operands(&self) -> (Vec<i8>, Vec<i8>) {
        let (Shape { m, n, k }, mut values) = (self.shape, operands(self.seed));
        (values.by_ref().take(m * k).collect(), values.take(k * n).collect())
    }

    fn crc_of(c: &[i32]) -> u32 {
        let mut digest = crate::CRC.digest();
        c.iter().for_each(|element| digest.update(&element.to_le_bytes()));
        digest.finalize()
    }

    /// Compares with the scalar product, which can say where a difference is, and then with NumPy.
    fn check(&self, a: &[i8], b: &[i8], c: &[i32], tile: Option<usize>) -> Outcome {
        let mut expected = vec![0; c.len()];
        scalar(self.shape, a, b, &mut expected);
        compare(c, &expected, self.shape.n, tile)?;
        let (crc, shape) = (Self::crc_of(c), self.shape);
        ensure!(crc == self.crc, ProductCrc { shape: &shape, crc, expected: self.crc });
        Ok(())
    }
}
