//! The vector engine: requantisation, addition, pooling and table look-up.
//!
//! Each instruction reads its operands whole before it writes, so they may overlap its result.

use firstlight_hsi::VECTOR_LANES;
use firstlight_hsi::instruction::{Add, Lookup, Operation, Pool, Requant};

use crate::Simd;
use crate::faults::Injected;
use crate::ram::Ram;

/// The cycles that it takes to fill and drain the unit.
const PIPELINE: u64 = 4;
/// `add` scales its operands up by this many bits, to keep their fractions.
const ADD_HEADROOM: u32 = 20;

pub(super) fn cycles(operation: &Operation) -> u64 {
    PIPELINE + operation.vector_elements().div_ceil(VECTOR_LANES.into())
}

/// `value / 2^bits` to the nearest, with ties away from zero.
pub(super) fn divide_rounding(value: i128, bits: u32) -> i128 {
    value.signum() * ((value.abs() + (1 << bits >> 1)) >> bits)
}

/// `value * multiplier * 2^(exponent - 31)`, rounded twice or once. Nothing in between can overflow.
pub(super) fn scale(value: i64, multiplier: impl Into<i128>, exponent: i32, single: bool) -> i128 {
    let (product, exponent) = (i128::from(value) * multiplier.into(), exponent.clamp(-31, 30));
    if single {
        (product + (1 << (30 - exponent))) >> (31 - exponent)
    } else {
        let high = ((product << exponent.max(0)) + (1 << 30)) >> 31;
        divide_rounding(high, exponent.min(0).unsigned_abs())
    }
}

/// The byte for `value`, held between `min` and `max`. If they cross, `max` wins.
pub(super) fn clamp(value: i128, min: i32, max: i32) -> u8 {
    value.max(min.into()).min(max.into()).to_le_bytes()[0]
}

pub(super) fn requant(op: &Requant, sram: &mut Ram, faults: &Injected) {
    let columns = op.columns as usize;
    let cells = sram.all();
    let results = super::requant::faulty_results(op, cells, faults)
        .unwrap_or_else(|| super::requant::results(Simd::best(), op, cells));
    for (row, result) in (0..).zip(results.chunks_exact(columns)) {
        sram.write((op.to + row * op.to_stride).into(), result);
    }
}

pub(super) fn add(op: &Add, sram: &mut Ram) {
    let term = |byte: u8, zero: i32, multiplier: u32, exponent| {
        scale(
            i64::from(i32::from(byte.cast_signed()) - zero) << ADD_HEADROOM,
            multiplier,
            exponent,
            false,
        )
    };
    let [a, b] = [op.a, op.b].map(|start| sram.bytes(start.into(), op.count as usize));
    let results = Vec::from_iter(a.iter().zip(b).map(|(&a, &b)| {
        let sum = term(a, op.a_zero, op.a_multiplier, op.a_exponent)
            + term(b, op.b_zero, op.b_multiplier, op.b_exponent);
        let sum = i64::try_from(sum)
            .expect("each term's exponent is at most 0, so it has at most 29 bits");
        clamp(scale(sum, op.multiplier, op.exponent, false) + i128::from(op.zero), op.min, op.max)
    }));
    sram.write(op.to.into(), &results);
}

pub(super) fn pool(op: &Pool, sram: &mut Ram) {
    let grid = |nx: u32, ny: u32| (0..ny).flat_map(move |y| (0..nx).map(move |x| (x, y)));
    let taps = i128::from(op.taps_x * op.taps_y);
    let mut results = Vec::new();
    for (x, y) in grid(op.x, op.y) {
        results.extend((0..op.channels).map(|channel| {
            let corner = op.from + x * op.from_x + y * op.from_y + channel;
            let window =
                grid(op.taps_x, op.taps_y).map(|(tx, ty)| corner + tx * op.tap_x + ty * op.tap_y);
            let values = window.map(|at| i128::from(sram.bytes(at.into(), 1)[0].cast_signed()));
            let pooled = if op.average == 1 {
                let sum: i128 = values.sum();
                sum.signum() * ((sum.abs() + taps / 2) / taps)
            } else {
                values.fold(i128::MIN, i128::max)
            };
            clamp(pooled, op.min, op.max)
        }));
    }
    for ((x, y), result) in grid(op.x, op.y).zip(results.chunks_exact(op.channels as usize)) {
        sram.write((op.to + x * op.to_x + y * op.to_y).into(), result);
    }
}

pub(super) fn lookup(op: &Lookup, sram: &mut Ram) {
    let table = sram.bytes(op.table.into(), 256);
    let results = Vec::from_iter(
        sram.bytes(op.from.into(), op.count as usize).iter().map(|&byte| table[usize::from(byte)]),
    );
    sram.write(op.to.into(), &results);
}
