//! The vector engine's instructions on rows, which came with version 1.1 of the contract.
//!
//! Each reads its operands whole before it writes, so they may overlap its result.

use firstlight_hsi::VECTOR_LANES;
use firstlight_hsi::instruction::{Combine, Softmax, Sum};

use super::vector::{clamp, divide_rounding, scale};
use crate::faults::{Defect, Injected};
use crate::ram::Ram;

/// The `rows` of a matrix, each of `length` bytes.
fn matrix(sram: &Ram, start: u32, [rows, length, stride]: [u32; 3]) -> impl Iterator<Item = &[u8]> {
    (0..rows).map(move |row| sram.bytes((start + row * stride).into(), length as usize))
}

/// Writes results in rows of `length`. `instruction` is its number in the fault `npu.lane_flips`.
fn write(
    sram: &mut Ram,
    mut results: Vec<u8>,
    [to, length, stride]: [u32; 3],
    faults: &Injected,
    instruction: u64,
) {
    if faults.has(Defect::LaneFlips { instruction }) {
        results.iter_mut().step_by(VECTOR_LANES as usize).for_each(|byte| *byte ^= 1);
    }
    for (row, results) in (0..).zip(results.chunks_exact(length as usize)) {
        sram.write((to + row * stride).into(), results);
    }
}

fn saturate(value: i128) -> i64 {
    value.clamp(i32::MIN.into(), i32::MAX.into()).try_into().expect("it has 32 bits")
}

fn less(byte: u8, zero: i32) -> i64 {
    i64::from(byte.cast_signed()) - i64::from(zero)
}

pub(super) fn combine(op: &Combine, sram: &mut Ram, faults: &Injected) {
    let &Combine { rows, columns, a_zero, b_zero, function, .. } = op;
    let headroom = [20, 20, 0, 7, 0, 0, 0, 0][function as usize];
    let terms = |zero, multiplier: u32, exponent| {
        let term =
            |byte| saturate(scale(less(byte, zero) << headroom, multiplier, exponent, false));
        Vec::from_iter((0..=u8::MAX).map(term))
    };
    let (of_a, of_b) = (
        terms(a_zero, op.a_multiplier, op.a_exponent),
        terms(b_zero, op.b_multiplier, op.b_exponent),
    );
    let finish = |value: i128| clamp(value + i128::from(op.zero), op.min, op.max);
    let scaled = |value: i64| finish(scale(value, op.multiplier, op.exponent, false));
    let result = |a: u8, b: u8| {
        let (term_a, term_b) = (of_a[usize::from(a)], of_b[usize::from(b)]);
        match function {
            0 => scaled(term_a + term_b),
            1 => scaled(term_a - term_b),
            3 => scaled(saturate(i128::from(term_a - term_b).pow(2))),
            4 => a.cast_signed().max(b.cast_signed()).cast_unsigned(),
            5 => a.cast_signed().min(b.cast_signed()).cast_unsigned(),
            6 if less(a, a_zero) >= 0 => finish(term_a.into()),
            _ => scaled(less(a, a_zero) * less(b, b_zero)),
        }
    };
    let operand = |start, step, stride| {
        matrix(sram, start, [rows, if step == 1 { columns } else { 1 }, stride])
    };
    let repeated = |row: &'_ [u8], column: usize| row[column.min(row.len() - 1)];
    let (a, mut results) = (operand(op.a, op.a_step, op.a_stride), Vec::new());
    if function == Combine::TABLE {
        let table = sram.bytes(op.b.into(), 256);
        a.for_each(|a| {
            results.extend((0..columns as usize).map(|it| table[usize::from(repeated(a, it))]))
        });
    } else {
        for (a, b) in a.zip(operand(op.b, op.b_step, op.b_stride)) {
            results
                .extend((0..columns as usize).map(|it| result(repeated(a, it), repeated(b, it))));
        }
    }
    write(sram, results, [op.to, columns, op.to_stride], faults, 0);
}

/// The product of two fractions of 2^31, with ties upwards.
fn high(a: i128, b: i128) -> i128 {
    (a * b + (1 << 30)) >> 31
}

/// 2^31 e^(-x / 2^26), by the steps in `docs/hsi.md`.
fn exponential(x: i128) -> i128 {
    const FACTORS: [i128; 7] =
        [1_672_461_947, 1_302_514_674, 790_015_084, 290_630_308, 39_332_535, 720_401, 242];
    const AT_AN_EIGHTH: i128 = 1_895_147_668;
    if x == 0 {
        return i32::MAX.into();
    }
    let (quarters, u) = ((x - 1) >> 24, (1 << 28) - 32 * ((x - 1) % (1 << 24) + 1));
    let [second, third] = [u, high(u, u)].map(|power| high(power, u));
    let rest = high(divide_rounding(high(second, second), 2) + third, 715_827_883) + second;
    let mut result = AT_AN_EIGHTH + high(AT_AN_EIGHTH, u + divide_rounding(rest, 1));
    for (bit, factor) in FACTORS.into_iter().enumerate() {
        result = if quarters >> bit & 1 == 1 { high(result, factor) } else { result };
    }
    result
}

pub(super) fn softmax(op: &Softmax, sram: &mut Ram, faults: &Injected) {
    // For each distance below a row's highest element.
    let terms = Vec::from_iter((0..256_i128).map(|distance| match distance << op.exponent {
        raised if raised > 31 << 26 => 0,
        raised => exponential(-high(-raised, op.multiplier.into())),
    }));
    let mut results = Vec::new();
    for row in matrix(sram, op.from, [op.rows, op.columns, op.from_stride]) {
        let highest = row.iter().map(|byte| byte.cast_signed()).max().unwrap_or(0);
        let terms = row.iter().map(|byte| terms[usize::from(highest.abs_diff(byte.cast_signed()))]);
        let total = saturate(terms.clone().map(|term| (term + (1 << 11)) >> 12).sum());
        let fraction = i128::from(total) << (30 - total.ilog2());
        let mut estimate = 1_515_870_810 + high(fraction, -1_010_580_540);
        for _ in 0..3 {
            estimate +=
                i128::from(saturate(4 * high(estimate, (1 << 29) - high(fraction, estimate))));
        }
        let reciprocal = saturate(2 * estimate).into();
        let share = |term| divide_rounding(high(term, reciprocal), total.ilog2() + 4);
        results.extend(terms.map(|term| clamp(share(term) - 128, -128, 127)));
    }
    write(sram, results, [op.to, op.columns, op.to_stride], faults, 1);
}

pub(super) fn sum(op: &Sum, sram: &mut Ram, faults: &Injected) {
    let results = matrix(sram, op.from, [op.rows, op.columns, op.from_stride]).map(|row| {
        let sum = row.iter().map(|&byte| less(byte, op.from_zero)).sum();
        clamp(scale(sum, op.multiplier, op.exponent, false) + i128::from(op.zero), -128, 127)
    });
    let results = Vec::from_iter(results);
    write(sram, results, [op.to, 1, op.to_stride], faults, 2);
}
