//! A kernel in base NEON. It widens both operands to 16 bits first, so that each product goes
//! straight into a 32-bit sum, and -128 times -128 is exact.

use alloc::vec;
use core::arch::asm;

use crate::hal::Shape;

const ROWS: usize = 4;
const COLUMNS: usize = 16;

/// Multiplies a panel of A, a column at a time, by a panel of B, a row at a time.
fn tile(a: &[[i16; ROWS]], b: &[[i16; COLUMNS]]) -> [[i32; COLUMNS]; ROWS] {
    assert!(a.len() == b.len() && !a.is_empty());
    let mut sums = [[0; COLUMNS]; ROWS];
    // SAFETY: the loop reads each element of `a` and `b` once, and the stores fill `sums`.
    unsafe {
        asm!(
            ".irp sum, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
            "movi v\\sum\\().4s, #0",
            ".endr",
            "0: ld1 {{v0.4h}}, [{a}], #{a_step}",
            "ld1 {{v1.8h, v2.8h}}, [{b}], #{b_step}",
            "subs {k}, {k}, #1",
            "smlal  v16.4s, v1.4h, v0.h[0]",
            "smlal2 v17.4s, v1.8h, v0.h[0]",
            "smlal  v18.4s, v2.4h, v0.h[0]",
            "smlal2 v19.4s, v2.8h, v0.h[0]",
            "smlal  v20.4s, v1.4h, v0.h[1]",
            "smlal2 v21.4s, v1.8h, v0.h[1]",
            "smlal  v22.4s, v2.4h, v0.h[1]",
            "smlal2 v23.4s, v2.8h, v0.h[1]",
            "smlal  v24.4s, v1.4h, v0.h[2]",
            "smlal2 v25.4s, v1.8h, v0.h[2]",
            "smlal  v26.4s, v2.4h, v0.h[2]",
            "smlal2 v27.4s, v2.8h, v0.h[2]",
            "smlal  v28.4s, v1.4h, v0.h[3]",
            "smlal2 v29.4s, v1.8h, v0.h[3]",
            "smlal  v30.4s, v2.4h, v0.h[3]",
            "smlal2 v31.4s, v2.8h, v0.h[3]",
            "b.ne 0b",
            "st1 {{v16.4s-v19.4s}}, [{sums}], #{row}",
            "st1 {{v20.4s-v23.4s}}, [{sums}], #{row}",
            "st1 {{v24.4s-v27.4s}}, [{sums}], #{row}",
            "st1 {{v28.4s-v31.4s}}, [{sums}]",
            a = inout(reg) a.as_ptr() => _,
            b = inout(reg) b.as_ptr() => _,
            k = inout(reg) a.len() => _,
            sums = inout(reg) sums.as_mut_ptr() => _,
            a_step = const size_of::<[i16; ROWS]>(),
            b_step = const size_of::<[i16; COLUMNS]>(),
            row = const size_of::<[i32; COLUMNS]>(),
            out("v0") _, out("v1") _, out("v2") _,
            out("v16") _, out("v17") _, out("v18") _, out("v19") _,
            out("v20") _, out("v21") _, out("v22") _, out("v23") _,
            out("v24") _, out("v25") _, out("v26") _, out("v27") _,
            out("v28") _, out("v29") _, out("v30") _, out("v31") _,
            options(nostack),
        );
    }
    sums
}

/// C = A B, for any shape.
pub fn neon(shape: Shape, a: &[i8], b: &[i8], c: &mut [i32]) {
    shape.assert_fits(a, b, c);
    let Shape { n, k, .. } = shape;
    let mut b_panels = vec![[0; COLUMNS]; n.div_ceil(COLUMNS) * k];
    for (term, row) in b.chunks_exact(n).enumerate() {
        for (packed, piece) in b_panels[term..].iter_mut().step_by(k).zip(row.chunks(COLUMNS)) {
            packed.iter_mut().zip(piece).for_each(|(wide, &narrow)| *wide = narrow.into());
        }
    }
    // At the bottom edge the panel keeps some rows from before, whose sums are not used.
    let mut a_panel = vec![[0; ROWS]; k];
    for (a_rows, c_rows) in a.chunks(ROWS * k).zip(c.chunks_mut(ROWS * n)) {
        for (lane, row) in a_rows.chunks_exact(k).enumerate() {
            a_panel.iter_mut().zip(row).for_each(|(column, &narrow)| column[lane] = narrow.into());
        }
        for (b_panel, left) in b_panels.chunks_exact(k).zip((0..).step_by(COLUMNS)) {
            let width = COLUMNS.min(n - left);
            for (c_row, sums) in c_rows.chunks_exact_mut(n).zip(&tile(&a_panel, b_panel)) {
                c_row[left..][..width].copy_from_slice(&sums[..width]);
            }
        }
    }
}
