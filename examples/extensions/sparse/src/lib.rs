//! `sparse_matmul`: C = A B, for an A in compressed sparse rows of 16 x 16 blocks.
//!
//! - `index`: INT32. Where each row of blocks starts, then where the last ends, then each block's column.
//! - `blocks`: INT8, each in rows.
//! - `dense`: B, INT8, `k` x `n`.
//! - `output`: C, INT32, `m` x `n`.

#[rustfmt::skip]
mod vectors;

use firstlight_extension::Access::{Read, Write};
use firstlight_extension::Refusal::{self, Invalid, Overflow};
use firstlight_extension::{Call, Description, Extension, export};

const SIDE: usize = 16;
/// The most terms whose sum always fits 32 bits.
const MAX_DEPTH: usize = (1 << 17) - 1;

struct Sparse;

#[derive(Clone, Copy)]
struct Shape {
    block_rows: usize,
    blocks: usize,
    n: usize,
}

fn require(condition: bool, refusal: Refusal) -> Result<(), Refusal> {
    if condition { Ok(()) } else { Err(refusal) }
}

fn words(bytes: &[u8]) -> Vec<usize> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word) as usize).collect()
}

impl Extension for Sparse {
    const DESCRIPTION: Description = Description {
        uuid: 0x8d21_f6a0_3c47_4b95_a3e8_1907_72cd_5eb6,
        name: "sparse_matmul",
        version: [1, 0, 0],
        // It borrows the array, so it is not parallel.
        attributes: 0,
        max_sram: 1 << 20,
        max_cycles: 1 << 19,
        buffers: &[(c"index", Read), (c"blocks", Read), (c"dense", Read), (c"output", Write)],
        parameters: &[c"m", c"n", c"k"],
        vectors: vectors::VECTORS,
    };
    type Context = Shape;

    fn verify(call: &Call<'_>) -> Result<Shape, Refusal> {
        let [m, n, k, ..] = call.parameters.map(|size| usize::try_from(size).unwrap_or(0));
        let ([index, blocks, dense, output], block_rows) = (&call.buffers, m / SIDE);
        require(m.min(n).min(k) != 0 && m % SIDE == 0 && k % SIDE == 0, Invalid)?;
        require(k <= MAX_DEPTH && m * n <= output.len() / 4, Overflow)?;

        // The index is data, so it can be checked only now, just before it is used.
        let index = words(index);
        let (starts, columns) = index.split_at_checked(block_rows + 1).ok_or(Invalid)?;
        let count = starts[block_rows];
        require(starts[0] == 0 && starts.is_sorted() && count <= columns.len(), Invalid)?;
        require(count * SIDE * SIDE <= blocks.len() && k * n <= dense.len(), Invalid)?;
        for row in starts.windows(2).map(|ends| &columns[ends[0]..ends[1]]) {
            require(row.is_sorted_by(|a, b| a < b) && row.last() < Some(&(k / SIDE)), Invalid)?;
        }
        Ok(Shape { block_rows, blocks: count, n })
    }

    /// Two tiles a cycle, as the array does them, and a cycle to look each row of blocks up.
    fn cycles(_: &Call<'_>, &Shape { block_rows, blocks, n }: &Shape) -> u64 {
        (16 + block_rows + (blocks * n.div_ceil(SIDE)).div_ceil(2)) as u64
    }

    fn execute(call: Call<'_>, &mut Shape { block_rows, n, .. }: &mut Shape) {
        let [index, blocks, dense, output] = call.buffers;
        let index = words(index);
        let (starts, columns) = index.split_at(block_rows + 1);
        let value = |byte: u8| i32::from(byte.cast_signed());
        for (at, element) in
            output.as_chunks_mut().0[..block_rows * SIDE * n].iter_mut().enumerate()
        {
            let (i, j) = (at / n, at % n);
            let terms = (starts[i / SIDE]..starts[i / SIDE + 1])
                .flat_map(|block| (0..SIDE).map(move |term| (block, term)));
            let products = terms.map(|(block, term)| {
                value(blocks[(block * SIDE + i % SIDE) * SIDE + term])
                    * value(dense[(columns[block] * SIDE + term) * n + j])
            });
            *element = products.sum::<i32>().to_le_bytes();
        }
    }
}

export!(Sparse);
