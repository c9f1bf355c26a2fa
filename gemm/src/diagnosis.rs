//! Explains the wrong results of any accelerator, from products that are made to tell faults apart.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_protocol::cause::Cause;
use firstlight_protocol::cause::compute::{self as cause, Alternative, Mismatch, Operand};

use crate::Overflow;

/// More bad cells than this, unless they make up whole rows or columns, have a cause in common.
const MAX_CELLS_NAMED: usize = 8;

/// The rows, columns and single cells of a square array that gave wrong results. `wrong` has the
/// count for each cell, row by row. It is empty if the errors are all over the array.
pub fn bad_macs(wrong: &[u32], side: usize) -> Vec<Cause> {
    let is_bad = |row: usize, column: usize| wrong[row * side + column] != 0;
    let lines = |is_bad: &dyn Fn(usize, usize) -> bool| {
        Vec::from_iter((0..side).filter(|&line| side > 1 && (0..side).all(|at| is_bad(line, at))))
    };
    let (rows, columns) = (lines(&is_bad), lines(&|column, row| is_bad(row, column)));
    let cells = (0..side * side).map(|at| cause::MacCell {
        mac_row: at / side,
        mac_column: at % side,
        or: (wrong[at] == 1).then_some(Alternative::Memory),
    });
    let cells = Vec::from_iter(cells.filter(|&cause::MacCell { mac_row, mac_column, .. }| {
        is_bad(mac_row, mac_column) && !rows.contains(&mac_row) && !columns.contains(&mac_column)
    }));
    if rows.len() == side || cells.len() > MAX_CELLS_NAMED {
        return vec![];
    }
    let rows = rows.iter().map(|&mac_row| cause::MacRow { mac_row }.into());
    let columns = columns.iter().map(|&mac_column| cause::MacColumn { mac_column }.into());
    rows.chain(columns).chain(cells.into_iter().map(Cause::from)).collect()
}

/// The cause of a `mismatch` in the table of each of `values` times each of them.
pub fn bad_multiplication(values: &[i8], found: &[i32], mismatch: Mismatch) -> Cause {
    type Reading = fn(i8) -> i32;
    let [signed, unsigned, symmetric]: [Reading; 3] =
        [i32::from, |it| it.cast_unsigned().into(), |it| it.max(-127).into()];
    let explains = |read_a: Reading, read_b: Reading| {
        let table = values.iter().flat_map(|&a| values.iter().map(move |&b| read_a(a) * read_b(b)));
        table.eq(found.iter().copied())
    };
    let operand = match () {
        _ if explains(unsigned, signed) => Operand::A,
        _ if explains(signed, unsigned) => Operand::B,
        _ if explains(unsigned, unsigned) => Operand::Both,
        _ if explains(symmetric, symmetric) => return cause::SymmetricOperands { mismatch }.into(),
        _ => {
            let cause::WrongResults { row, column, got, wrong, .. } = mismatch.results;
            return cause::WrongMultiplication { a: values[row], b: values[column], got, wrong }
                .into();
        }
    };
    cause::UnsignedOperand { operand, mismatch }.into()
}

/// What an accumulator of this many bits makes of a sum whose terms all have one sign.
pub fn overflowed(sum: i64, bits: u32, overflow: Overflow) -> i32 {
    let (limit, unused) = (1 << (bits - 1), 64 - bits);
    let sum = match overflow {
        Overflow::Saturates => sum.clamp(-limit, limit - 1),
        Overflow::Wraps | Overflow::Unspecified => sum << unused >> unused,
    };
    sum.try_into().expect("an accumulator has at most 32 bits")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compare;

    #[test]
    fn rows_columns_and_cells_are_told_apart() {
        let named = |is_bad: fn(usize, usize) -> bool| {
            let wrong = Vec::from_iter((0..64).map(|at| 2 * u32::from(is_bad(at / 8, at % 8))));
            Vec::from_iter(bad_macs(&wrong, 8).iter().map(Cause::to_string)).join("; ")
        };
        assert_eq!(named(|row, column| (row, column) == (2, 5)), "MAC row 2, column 5");
        assert_eq!(named(|row, _| row == 3), "every MAC in row 3 is wrong");
        assert_eq!(
            named(|row, column| column == 6 || (row, column) == (0, 1)),
            "every MAC in column 6 is wrong; MAC row 0, column 1"
        );
        assert_eq!(named(|_, _| true), "");
        assert_eq!(named(|row, column| (row + column) % 2 == 0), "");
    }

    #[test]
    fn a_multiplier_s_mistake_is_named() {
        let says = |times: fn(i32, i32) -> i32| {
            let values = Vec::from_iter(i8::MIN..=i8::MAX);
            let table = |times: fn(i32, i32) -> i32| {
                Vec::from_iter((0..1 << 16).map(|at| times(at / 256 - 128, at % 256 - 128)))
            };
            let mismatch = compare(&table(times), &table(|a, b| a * b), 256, None).unwrap_err();
            bad_multiplication(&values, &table(times), mismatch).to_string()
        };
        assert!(says(|a, b| a * (b & 0xff)).starts_with("the array takes B as unsigned"));
        assert!(says(|a, b| a.max(-127) * b.max(-127)).starts_with("the array takes -128 for"));
        let one_pair = says(|a, b| a * b + i32::from((a, b) == (37, -90)));
        assert!(one_pair.starts_with("37 times -90 gives -3329; 1 of"), "{one_pair}");
    }

    #[test]
    fn sums_past_the_limits_worked_by_hand() {
        let at_24_bits =
            |overflow| [8_388_609, -8_388_610, 5].map(|it| overflowed(it, 24, overflow));
        assert_eq!(at_24_bits(Overflow::Saturates), [8_388_607, -8_388_608, 5]);
        assert_eq!(at_24_bits(Overflow::Wraps), [-8_388_607, 8_388_606, 5]);
    }
}
