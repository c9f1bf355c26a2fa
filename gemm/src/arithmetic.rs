//! Explains an NPU's wrong results, by finding the known mistake that gives exactly those.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_hsi::instruction::{Encoded, Instruction, Matmul, Operation};

/// A mistake that hardware is known to make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum Mistake {
    #[error("the array takes A as unsigned")]
    UnsignedA,
    #[error("the array takes B as unsigned")]
    UnsignedB,
    #[error("the array takes both operands as unsigned")]
    Unsigned,
    #[error("the array takes -128 for -127")]
    Symmetric,
    #[error("the array ignores transposition")]
    NotTransposed,
    #[error("the bytes of the immediate are swapped")]
    SwappedImmediate,
    #[error("the sums wrap where they should saturate")]
    Wraps,
    #[error("the vector unit rounds once where it should round twice")]
    RoundsOnce,
    #[error("the vector unit rounds twice where it should round once")]
    RoundsTwice,
    #[error("the vector unit rounds down")]
    RoundsDown,
    #[error("the vector unit rounds wrongly")]
    Rounds,
    #[error("the vector unit wraps where it should saturate, as it adds the zero point")]
    ZeroPointWraps,
}
use Mistake::*;

/// A hand-written product keeps A, B and C each at the start of a bank of this size.
const BANK: u32 = firstlight_hsi::SRAM_BYTES / firstlight_hsi::SRAM_BANKS;

/// Does one instruction as an array with this mistake would.
fn multiply(op: &Matmul, [a, b]: [&[i8]; 2], c: &mut [i32], mistake: Mistake) -> Option<()> {
    let value = |bytes: &[i8], at: u32, unsigned: Mistake| {
        let byte = *bytes.get((at % BANK) as usize)?;
        Some(match mistake {
            _ if mistake == unsigned || mistake == Unsigned => i32::from(byte.cast_unsigned()),
            Symmetric => byte.max(-127).into(),
            _ => byte.into(),
        })
    };
    let transposed = op.transpose == 1 && mistake != NotTransposed;
    let (per_row, per_term) = if transposed { (1, op.a_stride) } else { (op.a_stride, 1) };
    for (i, j) in (0..op.m).flat_map(|i| (0..op.n).map(move |j| (i, j))) {
        let product = |term: u32| {
            let left = value(a, op.a + i * per_row + term * per_term, UnsignedA)?;
            Some(left * value(b, op.b + term * op.b_stride + j, UnsignedB)?)
        };
        let sum = (0..op.k).map(product).sum::<Option<i32>>()?;
        let element = c.get_mut(((op.c % BANK + i * op.c_stride) / 4 + j) as usize)?;
        let start = match mistake {
            _ if op.accumulate == 1 => *element,
            SwappedImmediate => op.init.swap_bytes(),
            _ => op.init,
        };
        *element =
            if mistake == Wraps { start.wrapping_add(sum) } else { start.saturating_add(sum) };
    }
    Some(())
}

/// The mistake with which a hand-written `program` gives the wrong results that were `found`.
pub fn of_product(program: &[Encoded], operands: [&[i8]; 2], found: &[i32]) -> Option<Mistake> {
    let products = Vec::from_iter(program.iter().filter_map(|encoded| {
        let Operation::Matmul(op) = Instruction::decode(encoded).ok()?.operation else {
            return None;
        };
        Some(op)
    }));
    let suspects =
        [UnsignedA, UnsignedB, Unsigned, Symmetric, NotTransposed, SwappedImmediate, Wraps];
    suspects.into_iter().find(|&mistake| {
        let mut c = vec![0; found.len()];
        products.iter().all(|op| multiply(op, operands, &mut c, mistake).is_some()) && c == found
    })
}

/// The mistake behind wrong requantised values. Both lists have the same sums rounded twice, then
/// rounded once, and then any others.
pub fn of_rounding(found: [&[i8]; 3], expected: [&[i8]; 3]) -> Option<Mistake> {
    let ([twice, once, _], pairs) = (expected, found.concat().into_iter().zip(expected.concat()));
    let wrong = Vec::from_iter(pairs.filter(|(found, expected)| found != expected));
    let all =
        |test: fn(i8, i8) -> bool| wrong.iter().all(|&(found, expected)| test(found, expected));
    let suspects = [
        (RoundsOnce, found[..2] == [once, once]),
        (RoundsTwice, found[..2] == [twice, twice]),
        (RoundsDown, all(|found, expected| found.checked_add(1) == Some(expected))),
        (Rounds, all(|found, expected| found.abs_diff(expected) == 1)),
        (ZeroPointWraps, all(|found, expected| found.abs_diff(expected) == u8::MAX)),
    ];
    suspects.into_iter().find_map(|(mistake, fits)| fits.then_some(mistake))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_product_s_mistake_is_named_only_if_it_gives_every_result() {
        let text =
            "matmul a=0 b=0x20000 c=0x40000 m=1 n=2 k=1 a_stride=1 b_stride=2 c_stride=8 init=1";
        let program = Vec::from_iter(firstlight_hsi::assembler::assemble(text).map(Result::unwrap));
        let mistake = |found: [i32; 2]| of_product(&program, [&[-2], &[-128, 3]], &found);
        assert_eq!(mistake([1 - 254 * 128, 1 + 254 * 3]), Some(UnsignedA));
        assert_eq!(mistake([1 - 2 * 128, 1 - 6]), Some(UnsignedB));
        assert_eq!(mistake([1 + 254 * 128, 1 + 254 * 3]), Some(Unsigned));
        assert_eq!(mistake([1 + 254, 1 - 6]), Some(Symmetric));
        assert_eq!(mistake([0x100_0000 + 256, 0x100_0000 - 6]), Some(SwappedImmediate));
        assert_eq!(mistake([1 + 254, 0]), None);
    }

    #[test]
    fn wrong_rounding_is_told_from_wrapping_and_from_noise() {
        let mistake = |[a, b, c]: [i8; 3]| of_rounding([&[a], &[b], &[c]], [&[12], &[11], &[127]]);
        assert_eq!(mistake([11, 11, 127]), Some(RoundsOnce));
        assert_eq!(mistake([12, 12, 127]), Some(RoundsTwice));
        assert_eq!(mistake([11, 10, 127]), Some(RoundsDown));
        assert_eq!(mistake([13, 10, 127]), Some(Rounds));
        assert_eq!(mistake([12, 11, -128]), Some(ZeroPointWraps));
        assert_eq!(mistake([12, 3, 127]), None);
    }
}
