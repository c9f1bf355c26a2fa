//! The inner loops. Each keeps 8×8 sums in v16 to v31, and reads both operands as packed blocks.
//!
//! With A in v0 to v3 and B in v4 to v7, one load brings four registers, and none of the registers
//! that a call has to preserve is used.

use core::arch::asm;

pub use super::pack::{Block, Element, SIDE};

/// An inner loop, and the layout that it wants.
pub trait Tile {
    /// What its blocks are made of.
    type Element: Element;
    /// How many terms of one row of A, or of one column of B, lie together in a block.
    const GROUP: usize;

    /// Stores the product of `blocks` blocks of A and of B, in rows that are `stride` bytes apart.
    ///
    /// # Safety
    ///
    /// The core has the instructions, the blocks are readable, and the 8 rows of 8 are writable.
    unsafe extern "C" fn multiply(
        a: *const Block<Self::Element>,
        b: *const Block<Self::Element>,
        blocks: usize,
        c: *mut i32,
        stride: usize,
    );
}

/// Makes a [`Tile`] from the text that multiplies one pair of blocks, and the text that stores.
macro_rules! tile {
    ($(#[$doc:meta])* $name:ident: $element:ty, group $group:literal, unroll $unroll:literal,
     arch $arch:literal, block $block:expr, store $store:expr) => {
        $(#[$doc])*
        pub struct $name;

        impl Tile for $name {
            type Element = $element;
            const GROUP: usize = $group;

            #[inline(never)]
            unsafe extern "C" fn multiply(
                a: *const Block<$element>,
                b: *const Block<$element>,
                blocks: usize,
                c: *mut i32,
                stride: usize,
            ) {
                // SAFETY: it reads each block once and writes each row once, as the caller allows.
                unsafe {
                    asm!(
                        concat!(".arch ", $arch),
                        ".irp sum, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
                        "movi v\\sum\\().4s, #0",
                        ".endr",
                        "subs {left}, {left}, #{unroll}",
                        "b.lo 1f",
                        "0:",
                        ".rept {unroll}",
                        $block,
                        ".endr",
                        "subs {left}, {left}, #{unroll}",
                        "b.hs 0b",
                        "1:",
                        ".if {unroll} > 1",
                        "adds {left}, {left}, #{unroll}",
                        "b.eq 3f",
                        "2:",
                        $block,
                        "subs {left}, {left}, #1",
                        "b.ne 2b",
                        ".endif",
                        "3:",
                        $store,
                        unroll = const $unroll,
                        a = inout(reg) a => _,
                        b = inout(reg) b => _,
                        left = inout(reg) blocks => _,
                        c = inout(reg) c => _,
                        stride = in(reg) stride,
                        out("v0") _, out("v1") _, out("v2") _, out("v3") _,
                        out("v4") _, out("v5") _, out("v6") _, out("v7") _,
                        out("v16") _, out("v17") _, out("v18") _, out("v19") _,
                        out("v20") _, out("v21") _, out("v22") _, out("v23") _,
                        out("v24") _, out("v25") _, out("v26") _, out("v27") _,
                        out("v28") _, out("v29") _, out("v30") _, out("v31") _,
                        options(nostack),
                    );
                }
            }
        }
    };
}

/// The next 64 bytes of each operand.
macro_rules! load {
    () => {
        "ld1 {{v0.16b-v3.16b}}, [{a}], #64\n ld1 {{v4.16b-v7.16b}}, [{b}], #64\n"
    };
}

/// Stores sums of which each row has two registers.
macro_rules! store_rows {
    () => {
        store_rows!(16 17, 18 19, 20 21, 22 23, 24 25, 26 27, 28 29, 30 31)
    };
    ($($low:literal $high:literal),*) => {
        concat!($("st1 {{v", $low, ".4s, v", $high, ".4s}}, [{c}], {stride}\n"),*)
    };
}

/// One term of every sum: `a` has a column of A, and `b` a row of B.
macro_rules! smlal {
    ($a:literal by $b:literal) => {
        smlal!($a $b: 0 16 17, 1 18 19, 2 20 21, 3 22 23, 4 24 25, 5 26 27, 6 28 29, 7 30 31)
    };
    ($a:literal $b:literal: $($row:literal $low:literal $high:literal),*) => {
        concat!($(
            "smlal v", $low, ".4s, v", $b, ".4h, v", $a, ".h[", $row, "]\n",
            "smlal2 v", $high, ".4s, v", $b, ".8h, v", $a, ".h[", $row, "]\n"
        ),*)
    };
}

tile! {
    /// Base NEON: 4 MACs an instruction.
    Smlal: i16, group 1, unroll 1, arch "armv8-a",
    block concat!(
        ".rept 2\n", load!(), smlal!(0 by 4), smlal!(1 by 5), smlal!(2 by 6), smlal!(3 by 7), ".endr"
    ),
    store store_rows!()
}

/// Four terms of every sum: `top` and `bottom` have four rows of A each, `left` and `right` four
/// columns of B.
macro_rules! sdot {
    ($top:literal $bottom:literal by $left:literal $right:literal) => {
        sdot!($left $right: $top 0 16 17, $top 1 18 19, $top 2 20 21, $top 3 22 23,
              $bottom 0 24 25, $bottom 1 26 27, $bottom 2 28 29, $bottom 3 30 31)
    };
    ($left:literal $right:literal: $($a:literal $row:literal $low:literal $high:literal),*) => {
        concat!($(
            "sdot v", $low, ".4s, v", $left, ".16b, v", $a, ".4b[", $row, "]\n",
            "sdot v", $high, ".4s, v", $right, ".16b, v", $a, ".4b[", $row, "]\n"
        ),*)
    };
}

tile! {
    /// FEAT_DotProd: 16 MACs an instruction.
    Sdot: i8, group 4, unroll 4, arch "armv8.2-a+dotprod",
    block concat!(load!(), sdot!(0 1 by 4 5), sdot!(2 3 by 6 7)),
    store store_rows!()
}

/// Eight terms of the sums of two rows, which `a` has. Each register of sums is 2×2.
macro_rules! smmla {
    ($a:literal into $($sums:literal by $b:literal),*) => {
        concat!($("smmla v", $sums, ".4s, v", $a, ".16b, v", $b, ".16b\n"),*)
    };
}

/// Stores 2×2 sums: the low halves of four registers are one row, and their high halves the next.
macro_rules! store_halves {
    ($($first:literal $last:literal),*) => {
        concat!($(
            "st4 {{v", $first, ".d-v", $last, ".d}}[0], [{c}], {stride}\n",
            "st4 {{v", $first, ".d-v", $last, ".d}}[1], [{c}], {stride}\n"
        ),*)
    };
}

tile! {
    /// FEAT_I8MM: 32 MACs an instruction.
    Smmla: i8, group 8, unroll 4, arch "armv8.2-a+i8mm",
    block concat!(
        load!(),
        smmla!(0 into 16 by 4, 17 by 5, 18 by 6, 19 by 7),
        smmla!(1 into 20 by 4, 21 by 5, 22 by 6, 23 by 7),
        smmla!(2 into 24 by 4, 25 by 5, 26 by 6, 27 by 7),
        smmla!(3 into 28 by 4, 29 by 5, 30 by 6, 31 by 7)
    ),
    store store_halves!(16 19, 20 23, 24 27, 28 31)
}
