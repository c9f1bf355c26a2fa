//! Explains an NPU's wrong results, by finding the known mistake that gives exactly those.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_hsi::Geometry;
use firstlight_hsi::instruction::{Encoded, Instruction, Matmul, Operation};
use firstlight_protocol::cause::Cause;
use firstlight_protocol::cause::compute::{self as cause, Mismatch, Operand, Rounding};

/// A mistake that MAC arrays are known to make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mistake {
    Unsigned(Operand),
    /// It takes -128 for -127.
    Symmetric,
    NotTransposed,
    SwappedImmediate,
    Wraps,
}
use Mistake::*;

/// Does one instruction as an array with this mistake would. A hand-written product keeps A, B and
/// C each at the start of a bank, which has `bank` bytes.
fn multiply(
    op: &Matmul,
    bank: u32,
    [a, b]: [&[i8]; 2],
    c: &mut [i32],
    mistake: Mistake,
) -> Option<()> {
    let value = |bytes: &[i8], at: u32, operand: Operand| {
        let byte = *bytes.get((at % bank) as usize)?;
        Some(match mistake {
            Unsigned(which) if which == operand || which == Operand::Both => {
                i32::from(byte.cast_unsigned())
            }
            Symmetric => byte.max(-127).into(),
            _ => byte.into(),
        })
    };
    let transposed = op.transpose == 1 && mistake != NotTransposed;
    let (per_row, per_term) = if transposed { (1, op.a_stride) } else { (op.a_stride, 1) };
    for (i, j) in (0..op.m).flat_map(|i| (0..op.n).map(move |j| (i, j))) {
        let product = |term: u32| {
            let left = value(a, op.a + i * per_row + term * per_term, Operand::A)?;
            Some(left * value(b, op.b + term * op.b_stride + j, Operand::B)?)
        };
        let sum = (0..op.k).map(product).sum::<Option<i32>>()?;
        let element = c.get_mut(((op.c % bank + i * op.c_stride) / 4 + j) as usize)?;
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
fn find_mistake(
    program: &[Encoded],
    bank: u32,
    operands: [&[i8]; 2],
    found: &[i32],
) -> Option<Mistake> {
    let products = Vec::from_iter(program.iter().filter_map(|encoded| {
        let Operation::Matmul(op) = Instruction::decode(encoded).ok()?.operation else {
            return None;
        };
        Some(op)
    }));
    let unsigned = [Operand::A, Operand::B, Operand::Both].map(Unsigned);
    unsigned.into_iter().chain([Symmetric, NotTransposed, SwappedImmediate, Wraps]).find(
        |&mistake| {
            let mut c = vec![0; found.len()];
            products.iter().all(|op| multiply(op, bank, operands, &mut c, mistake).is_some())
                && c == found
        },
    )
}

/// The cause of a `mismatch` in the results that a hand-written `program` gave for these operands.
pub fn diagnose_product(
    program: &[Encoded],
    geometry: Geometry,
    operands: [&[i8]; 2],
    found: &[i32],
    mismatch: Mismatch,
) -> Cause {
    match find_mistake(program, geometry.bank_bytes(), operands, found) {
        Some(Unsigned(operand)) => cause::UnsignedOperand { operand, mismatch }.into(),
        Some(Symmetric) => cause::SymmetricOperands { mismatch }.into(),
        Some(NotTransposed) => cause::IgnoresTranspose { mismatch }.into(),
        Some(SwappedImmediate) => cause::SwapsImmediate { mismatch }.into(),
        Some(Wraps) => cause::SumsWrap { mismatch }.into(),
        None => mismatch.into(),
    }
}

/// Compares requantised values. Both lists have `sums` sums rounded twice, then the same sums rounded
/// once, and then any others.
pub fn check_requantised(found: &[i8], expected: &[i8], sums: usize) -> Result<(), Cause> {
    let wrong = Vec::from_iter((0..expected.len()).filter(|&at| found[at] != expected[at]));
    let Some(&first) = wrong.first() else { return Ok(()) };
    let all = |test: fn(i8, i8) -> bool| wrong.iter().all(|&at| test(found[at], expected[at]));
    let both_are = |rounded: &[i8]| found[..2 * sums] == rounded.repeat(2);
    let values = cause::WrongValues {
        wrong: wrong.len(),
        total: expected.len(),
        first,
        expected: expected[first],
        got: found[first],
    };
    let rounds = if both_are(&expected[sums..2 * sums]) {
        Rounding::Once
    } else if both_are(&expected[..sums]) {
        Rounding::Twice
    } else if all(|found, expected| found.checked_add(1) == Some(expected)) {
        Rounding::Down
    } else if all(|found, expected| found.abs_diff(expected) == 1) {
        Rounding::Other
    } else if all(|found, expected| found.abs_diff(expected) == u8::MAX) {
        return Err(cause::ZeroPointWraps { values }.into());
    } else {
        return Err(cause::WrongRequant { values }.into());
    };
    Err(cause::WrongRounding { rounds, values }.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_product_s_mistake_is_named_only_if_it_gives_every_result() {
        let text =
            "matmul a=0 b=0x20000 c=0x40000 m=1 n=2 k=1 a_stride=1 b_stride=2 c_stride=8 init=1";
        let program = Vec::from_iter(firstlight_hsi::assembler::assemble(text).map(Result::unwrap));
        let mistake =
            |found: [i32; 2]| find_mistake(&program, 0x20000, [&[-2], &[-128, 3]], &found);
        assert_eq!(mistake([1 - 254 * 128, 1 + 254 * 3]), Some(Unsigned(Operand::A)));
        assert_eq!(mistake([1 - 2 * 128, 1 - 6]), Some(Unsigned(Operand::B)));
        assert_eq!(mistake([1 + 254 * 128, 1 + 254 * 3]), Some(Unsigned(Operand::Both)));
        assert_eq!(mistake([1 + 254, 1 - 6]), Some(Symmetric));
        assert_eq!(mistake([0x100_0000 + 256, 0x100_0000 - 6]), Some(SwappedImmediate));
        assert_eq!(mistake([1 + 254, 0]), None);
    }

    #[test]
    fn wrong_rounding_is_told_from_wrapping_and_from_noise() {
        assert_eq!(check_requantised(&[12, 11, 127], &[12, 11, 127], 1), Ok(()));
        for (found, expected) in [
            ([11, 11, 127], "wrong_rounding rounds=once "),
            ([12, 12, 127], "wrong_rounding rounds=twice "),
            ([11, 10, 127], "wrong_rounding rounds=down "),
            ([13, 10, 127], "wrong_rounding rounds=other "),
            ([12, 11, -128], "zero_point_wraps "),
            ([12, 3, 127], "wrong wrong=1 total=3 first=1 expected=11 got=3"),
        ] {
            let cause = check_requantised(&found, &[12, 11, 127], 1).unwrap_err();
            let line = firstlight_protocol::cause::comment("a", &cause).to_string();
            assert!(
                line.starts_with(&format!("cause a part=vector_unit kind={expected}")),
                "{line}"
            );
        }
    }
}
