//! Packing. A line is a row of A or a column of B. A block has 8 terms of 8 lines, and a panel is the
//! blocks of the same lines. Every layout of a block is one permutation of 64 bytes, done by TBL.

use core::arch::asm;
use core::mem::MaybeUninit;

/// The lines of a block, and its terms.
pub const SIDE: usize = 8;

/// For each group of terms: each line's terms in that group.
pub type Block<E> = [E; SIDE * SIDE];

/// Which way an operand's lines run.
#[derive(Clone, Copy)]
pub(crate) enum Lines {
    Rows,
    Columns,
}

/// How to make a block from 8×8 bytes of an operand.
pub(crate) struct Layout {
    lines: Lines,
    /// For each element of the block, its place among those bytes.
    order: Block<u8>,
}

impl Layout {
    #[expect(clippy::cast_possible_truncation, reason = "a place is below 64")]
    pub(crate) const fn new(lines: Lines, group: usize) -> Self {
        let (mut order, mut at) = ([0; SIDE * SIDE], 0);
        while at < order.len() {
            let (line, term) = (at / group % SIDE, at / (group * SIDE) * group + at % group);
            order[at] = match lines {
                Lines::Rows => line * SIDE + term,
                Lines::Columns => term * SIDE + line,
            } as u8;
            at += 1;
        }
        Self { lines, order }
    }

    /// Packs the `terms` of up to 8 `lines`, which start `source`. What they leave of a block is 0.
    pub(crate) fn pack<E: Element>(
        &self,
        source: &[i8],
        stride: usize,
        [lines, terms]: [usize; 2],
        panel: &mut [MaybeUninit<Block<E>>],
    ) {
        let [line_step, term_step] = match self.lines {
            Lines::Rows => [stride, 1],
            Lines::Columns => [1, stride],
        };
        assert!((lines - 1) * line_step + (terms - 1) * term_step < source.len());
        assert!(lines <= SIDE && panel.len() == terms.div_ceil(SIDE));
        let whole = if lines == SIDE { terms / SIDE } else { 0 };
        let (inner, edge) = panel.split_at_mut(whole);
        if whole != 0 {
            // SAFETY: the whole blocks lie among the lines and terms, which the assertion covers.
            unsafe { E::permute(source.as_ptr(), [stride, SIDE * term_step], &self.order, inner) };
        }
        for (block, first) in edge.chunks_mut(1).zip((whole * SIDE..).step_by(SIDE)) {
            let terms = SIDE.min(terms - first);
            let [rows, columns] = match self.lines {
                Lines::Rows => [lines, terms],
                Lines::Columns => [terms, lines],
            };
            let mut padded = [[0; SIDE]; SIDE];
            for (index, row) in padded[..rows].iter_mut().enumerate() {
                row[..columns]
                    .copy_from_slice(&source[first * term_step + index * stride..][..columns]);
            }
            // SAFETY: `padded` is 8 rows of 8.
            unsafe { E::permute(padded.as_ptr().cast(), [SIDE, 0], &self.order, block) };
        }
    }
}

/// What a block can be made of.
pub trait Element: Sized {
    /// Fills each block from 8 rows of 8 bytes. `steps` are from row to row, and from block to block.
    ///
    /// # Safety
    ///
    /// Those bytes are readable, and there is at least one block.
    unsafe fn permute(
        source: *const i8,
        steps: [usize; 2],
        order: &Block<u8>,
        blocks: &mut [MaybeUninit<Block<Self>>],
    );
}

/// Makes an [`Element`] from the text that stores the 64 bytes in v16 to v19.
macro_rules! element {
    ($element:ty: $($store:literal),*) => {
        impl Element for $element {
            unsafe fn permute(
                source: *const i8,
                [stride, step]: [usize; 2],
                order: &Block<u8>,
                blocks: &mut [MaybeUninit<Block<Self>>],
            ) {
                // SAFETY: it reads `order` and the bytes that the caller allows, and fills `blocks`.
                unsafe {
                    asm!(
                        "ld1 {{v4.16b-v7.16b}}, [{row}]",
                        "0: mov {row}, {source}",
                        ".irp pair, 0,1,2,3",
                        "ld1 {{v\\pair\\().8b}}, [{row}], {stride}",
                        "ld1 {{v\\pair\\().d}}[1], [{row}], {stride}",
                        ".endr",
                        "add {source}, {source}, {step}",
                        "tbl v16.16b, {{v0.16b-v3.16b}}, v4.16b",
                        "tbl v17.16b, {{v0.16b-v3.16b}}, v5.16b",
                        "tbl v18.16b, {{v0.16b-v3.16b}}, v6.16b",
                        "tbl v19.16b, {{v0.16b-v3.16b}}, v7.16b",
                        $($store,)*
                        "subs {left}, {left}, #1",
                        "b.ne 0b",
                        row = inout(reg) order.as_ptr() => _,
                        source = inout(reg) source => _,
                        stride = in(reg) stride,
                        step = in(reg) step,
                        block = inout(reg) blocks.as_mut_ptr() => _,
                        left = inout(reg) blocks.len() => _,
                        out("v0") _, out("v1") _, out("v2") _, out("v3") _,
                        out("v4") _, out("v5") _, out("v6") _, out("v7") _,
                        out("v16") _, out("v17") _, out("v18") _, out("v19") _,
                        options(nostack),
                    );
                }
            }
        }
    };
}

element!(i8: "st1 {{v16.16b-v19.16b}}, [{block}], #64");

element!(i16:
    "sxtl v0.8h, v16.8b", "sxtl2 v1.8h, v16.16b", "sxtl v2.8h, v17.8b", "sxtl2 v3.8h, v17.16b",
    "st1 {{v0.8h-v3.8h}}, [{block}], #64",
    "sxtl v0.8h, v18.8b", "sxtl2 v1.8h, v18.16b", "sxtl v2.8h, v19.8b", "sxtl2 v3.8h, v19.16b",
    "st1 {{v0.8h-v3.8h}}, [{block}], #64"
);
