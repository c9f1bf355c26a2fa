//! The loops around a tile. B is taken in slabs, so that a product of any size needs little memory.

use alloc::vec::Vec;

use super::pack::{Block, Layout, Lines, SIDE};
use super::tiles::Tile;
use super::{Operands, Product, Shape};

/// The most terms in a slab.
pub(crate) const SLAB_TERMS: usize = 1024;
/// The most bytes in a packed slab.
pub(crate) const SLAB_BYTES: usize = 256 << 10;

#[inline(never)]
pub(crate) fn multiply<T: Tile>(product: Product<'_>) {
    let Operands { shape: Shape { m, n, k }, a, b, c, strides: [sa, sb, sc] } =
        product.into_operands();
    let (of_a, of_b) =
        const { &(Layout::new(Lines::Rows, T::GROUP), Layout::new(Lines::Columns, T::GROUP)) };
    let most_blocks = k.min(SLAB_TERMS).div_ceil(SIDE);
    let panels = n.div_ceil(SIDE).min(SLAB_BYTES / size_of::<Block<T::Element>>() / most_blocks);
    let mut memory = Vec::<Block<T::Element>>::with_capacity((1 + panels) * most_blocks);

    for first in (0..k).step_by(SLAB_TERMS) {
        let terms = SLAB_TERMS.min(k - first);
        let blocks = terms.div_ceil(SIDE);
        let (a_panel, slab) = memory.spare_capacity_mut().split_at_mut(blocks);
        for slab_left in (0..n).step_by(panels * SIDE) {
            let columns = slab_left..n.min(slab_left + panels * SIDE);
            for (left, panel) in columns.clone().step_by(SIDE).zip(slab.chunks_exact_mut(blocks)) {
                of_b.pack(&b[first * sb + left..], sb, [SIDE.min(n - left), terms], panel);
            }
            for top in (0..m).step_by(SIDE) {
                let height = SIDE.min(m - top);
                of_a.pack(&a[top * sa + first..], sa, [height, terms], a_panel);
                let rows = &mut c[top * sc + slab_left..][..(height - 1) * sc + columns.len()];
                let (a, mut b) = (a_panel.as_ptr().cast(), slab.as_ptr().cast());
                // Whole tiles of the first slab go straight into C.
                let direct = if height == SIDE && first == 0 { columns.len() / SIDE } else { 0 };
                let (mut corner, stride) = (rows.as_mut_ptr(), sc.wrapping_mul(size_of::<i32>()));
                for _ in 0..direct {
                    // SAFETY: both panels are packed, and `rows` has the whole tile. On a core without
                    // the instruction, it is an exception.
                    unsafe {
                        T::multiply(a, b, blocks, corner, stride);
                        (b, corner) = (b.add(blocks), corner.add(SIDE));
                    }
                }
                for left in (direct * SIDE..columns.len()).step_by(SIDE) {
                    let mut sums = [[0; SIDE]; SIDE];
                    // SAFETY: the same, with `sums` as the tile.
                    unsafe {
                        T::multiply(a, b, blocks, sums.as_mut_ptr().cast(), size_of_val(&sums[0]));
                        b = b.add(blocks);
                    }
                    let width = SIDE.min(columns.len() - left);
                    merge(&sums[..height], width, first != 0, &mut rows[left..], sc);
                }
            }
        }
    }
}

/// Stores a tile at an edge, or adds one of a later slab.
#[inline(never)]
fn merge(sums: &[[i32; SIDE]], width: usize, add: bool, corner: &mut [i32], stride: usize) {
    for (index, row) in sums.iter().enumerate() {
        for (result, &sum) in corner[index * stride..][..width].iter_mut().zip(row) {
            *result = if add { result.wrapping_add(sum) } else { sum };
        }
    }
}
