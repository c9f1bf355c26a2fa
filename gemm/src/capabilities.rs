//! What an accelerator can do in one job, and how a larger product is split into such jobs.

use core::ops::Range;

use crate::Shape;

/// What becomes of a sum that does not fit its accumulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    /// Nothing is promised, so nothing is tested.
    Unspecified,
    /// It stops at the largest or the smallest value.
    Saturates,
    /// It wraps around, in two's complement.
    Wraps,
}

/// What an accelerator can do. Build one from `..Capabilities::DEFAULT`, since it may gain fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// The longest sides of one job. A larger product is split.
    pub max: Shape,
    /// What each side has to be a multiple of. Other sides are padded with zeros.
    pub multiple_of: Shape,
    /// The most multiply-accumulates in one job: as many as end well within the driver's timeout.
    pub max_macs: usize,
    /// The width of its sums, from 16 to 32 bits. A narrower result is sign-extended in memory.
    pub accumulator_bits: u32,
    /// What becomes of a sum that needs more bits.
    pub overflow: Overflow,
    /// Whether the driver copies the operands into buffers of its own, so that the loans get no DMA.
    pub copies_operands: bool,
}

/// The part of a product that one job computes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// Its rows of A and of C.
    pub rows: Range<usize>,
    /// Its columns of B and of C.
    pub columns: Range<usize>,
    /// Its terms: columns of A, and rows of B.
    pub terms: Range<usize>,
}

impl Block {
    /// Its sides, without padding.
    pub fn shape(&self) -> Shape {
        Shape { m: self.rows.len(), n: self.columns.len(), k: self.terms.len() }
    }
}

impl Shape {
    /// `m`, `n` and `k`.
    pub fn sides(self) -> [usize; 3] {
        [self.m, self.n, self.k]
    }

    /// Combines each side with the same side of `other`.
    pub fn zip_with(self, other: Self, combine: fn(usize, usize) -> usize) -> Self {
        Self {
            m: combine(self.m, other.m),
            n: combine(self.n, other.n),
            k: combine(self.k, other.k),
        }
    }
}

/// The longest sides of a block, which bound the memory that its buffers take.
const LARGEST_BLOCK: Shape = Shape { m: 512, n: 512, k: 4096 };

impl Capabilities {
    /// Those of a driver that states none: 32-bit sums, and jobs no larger than those of
    /// `matmul.engine`, which every driver has to take.
    pub const DEFAULT: Self = Self {
        max: Shape { m: 75, n: 53, k: 1 << 14 },
        multiple_of: Shape { m: 1, n: 1, k: 1 },
        max_macs: 75 * 53 * 101,
        accumulator_bits: 32,
        overflow: Overflow::Unspecified,
        copies_operands: false,
    };

    /// Says what is wrong, if these allow no job at all. The other methods may panic for such values.
    pub fn check(&self) -> Result<(), &'static str> {
        let smallest = self.multiple_of;
        if smallest.sides().contains(&0) {
            Err("a side of multiple_of is 0")
        } else if smallest.sides().iter().any(|&side| side > 512) {
            Err("a side of multiple_of is over 512")
        } else if !(16..=32).contains(&self.accumulator_bits) {
            Err("accumulator_bits is not from 16 to 32")
        } else if !self.takes(smallest) {
            Err("a job of the shape multiple_of is over max or max_macs")
        } else {
            Ok(())
        }
    }

    /// The most terms that a sum can have and still fit, whatever the operands are.
    pub fn exact_terms(&self) -> usize {
        ((1 << (self.accumulator_bits - 1)) - 1) / (128 * 128)
    }

    /// `shape`, with each side rounded up to a multiple that the accelerator takes.
    pub fn padded(&self, shape: Shape) -> Shape {
        shape.zip_with(self.multiple_of, usize::next_multiple_of)
    }

    /// Whether one job can have `shape`, once that is padded.
    pub fn takes(&self, shape: Shape) -> bool {
        let job = self.padded(shape);
        job.zip_with(self.max, usize::min) == job
            && job.m.saturating_mul(job.n).saturating_mul(job.k) <= self.max_macs
    }

    /// Splits a product into blocks that are each one job, and whose sums cannot overflow. The
    /// blocks of one part of C follow each other, from the first terms to the last.
    pub fn blocks(&self, shape: Shape) -> impl Iterator<Item = Block> + use<> {
        let step = self.multiple_of;
        let round_down = |side: usize, step: usize| (side / step * step).max(step);
        let longest = self.max.zip_with(LARGEST_BLOCK, usize::min).zip_with(step, round_down);
        let mut block = self.padded(shape).zip_with(longest, usize::min).zip_with(step, usize::max);
        // Padding adds only zeros, so these terms need not be a multiple of anything.
        block.k = block.k.min(self.exact_terms());
        while !self.takes(block) {
            // Long sums are kept for as long as possible, since the CPU has to add up their pieces.
            if block.m > step.m && (block.m >= block.n || block.n == step.n) {
                block.m = round_down(block.m / 2, step.m);
            } else if block.n > step.n {
                block.n = round_down(block.n / 2, step.n);
            } else {
                block.k = round_down(block.k / 2, step.k);
            }
        }
        let pieces = |length: usize, piece: usize| {
            (0..length).step_by(piece).map(move |start| start..length.min(start + piece))
        };
        pieces(shape.m, block.m).flat_map(move |rows| {
            pieces(shape.n, block.n).flat_map(move |columns| {
                let rows = rows.clone();
                pieces(shape.k, block.k).map(move |terms| Block {
                    rows: rows.clone(),
                    columns: columns.clone(),
                    terms,
                })
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shapes(sides: Range<usize>) -> impl Strategy<Value = Shape> {
        (sides.clone(), sides.clone(), sides).prop_map(|(m, n, k)| Shape { m, n, k })
    }

    proptest! {
        #[test]
        fn blocks_are_jobs_and_cover_each_mac_once(
            shape in shapes(0..24), max in shapes(4..20), multiple_of in shapes(1..6),
            max_macs in 60..2000_usize, accumulator_bits in 16..=20_u32,
        ) {
            let capabilities =
                Capabilities { max, multiple_of, max_macs, accumulator_bits, ..Capabilities::DEFAULT };
            prop_assume!(capabilities.check().is_ok());
            let mut times = vec![0; shape.macs()];
            for block in capabilities.blocks(shape) {
                prop_assert!(capabilities.takes(block.shape()));
                prop_assert!(block.terms.len() << 14 < 1 << (accumulator_bits - 1));
                for (i, j) in block.rows.flat_map(|i| block.columns.clone().map(move |j| (i, j))) {
                    block.terms.clone().for_each(|term| times[(i * shape.n + j) * shape.k + term] += 1);
                }
            }
            prop_assert!(times.iter().all(|&times| times == 1));
        }
    }

    #[test]
    fn capabilities_that_allow_no_job_are_refused() {
        let default = Capabilities::DEFAULT;
        assert_eq!((default.check(), default.exact_terms()), (Ok(()), Shape::MAX_K));
        for bad in [
            Capabilities { multiple_of: Shape { m: 1, n: 0, k: 1 }, ..default },
            Capabilities { multiple_of: Shape { m: 300, n: 1, k: 1 }, ..default },
            Capabilities { multiple_of: Shape { m: 1, n: 1, k: usize::MAX }, ..default },
            Capabilities { max: Shape { m: 1, n: 1, k: 0 }, ..default },
            Capabilities { max_macs: 0, ..default },
            Capabilities { accumulator_bits: 15, ..default },
            Capabilities { accumulator_bits: 33, ..default },
        ] {
            assert!(bad.check().is_err(), "{bad:?}");
        }
    }
}
