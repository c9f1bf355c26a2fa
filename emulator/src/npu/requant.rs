//! The arithmetic of `requant`, in 64 bits and without branches, so that it runs in vectors.

use firstlight_hsi::CHANNEL_BYTES;
use firstlight_hsi::instruction::Requant;

use super::vector;
use crate::Simd;
use crate::faults::{Defect, Injected, struck};

/// Each parameter of every column. A product is shifted by `first` and a further bit, with ties
/// upwards, and then by `second`, with ties away from zero.
#[derive(Default)]
struct Columns {
    multiplier: Vec<i32>,
    /// The bias times the multiplier.
    offset: Vec<i64>,
    first: Vec<u32>,
    second: Vec<u32>,
}

impl Columns {
    fn new(channels: &[u8], single: bool) -> Self {
        let mut columns = Self::default();
        for channel in channels.chunks_exact(CHANNEL_BYTES as usize) {
            let word = |index: usize| i32::from_le_bytes(channel.as_chunks().0[index]);
            let exponent = word(2).clamp(-31, 30);
            let second = if single { 0 } else { exponent.min(0) };
            columns.multiplier.push(word(1));
            columns.offset.push(i64::from(word(0)) * i64::from(word(1)));
            columns.first.push((30 - exponent + second).unsigned_abs());
            columns.second.push(second.unsigned_abs());
        }
        columns
    }
}

/// Nothing wraps but where it says so. Checks for overflow would keep the loop out of vectors.
#[inline(always)]
fn scale(sum: i32, multiplier: i32, offset: i64, first: u32, second: u32) -> i64 {
    let product = i64::from(sum).wrapping_mul(multiplier.into()).wrapping_add(offset);
    // Only -2^32 times -2^31 wraps, and a product that is 2 less gives the same byte.
    let product = if product == i64::MIN { i64::MAX - 1 } else { product };
    let high = product.wrapping_shr(first).wrapping_add(1) >> 1;
    let half = 1_i64.wrapping_shl(second) >> 1;
    let magnitude = high.wrapping_abs().wrapping_add(half).wrapping_shr(second);
    if high < 0 { magnitude.wrapping_neg() } else { magnitude }
}

/// The results of a checked instruction, row by row.
pub(super) fn results(simd: Simd, op: &Requant, sram: &[u8]) -> Vec<u8> {
    let n = op.columns as usize;
    let channels = &sram[op.channels as usize..][..CHANNEL_BYTES as usize * n];
    let Columns { multiplier, offset, first, second } = Columns::new(channels, op.single == 1);
    let mut results = vec![0; op.rows as usize * n];
    simd.run(
        #[inline(always)]
        || {
            let [zero, min, max] = [op.zero, op.min, op.max].map(i64::from);
            let (multiplier, offset, first, second) =
                (&multiplier[..n], &offset[..n], &first[..n], &second[..n]);
            for (row, results) in results.chunks_exact_mut(n).enumerate() {
                let from = op.from as usize + row * op.from_stride as usize;
                let (sums, results) = (&sram[from..].as_chunks().0[..n], &mut results[..n]);
                for i in 0..n {
                    let sum = i32::from_le_bytes(sums[i]);
                    let scaled = scale(sum, multiplier[i], offset[i], first[i], second[i]);
                    results[i] = scaled.wrapping_add(zero).max(min).min(max).to_le_bytes()[0];
                }
            }
        },
    );
    results
}

/// The same from a unit with a fault, if one strikes.
pub(super) fn faulty_results(op: &Requant, sram: &[u8], faults: &Injected) -> Option<Vec<u8>> {
    let rounds = struck!(faults, Defect::WrongRounding { rounds } => rounds).next();
    let wraps = faults.has(Defect::ZeroPointWraps {});
    let word = |at: u32| i32::from_le_bytes(sram[at as usize..].as_chunks().0[0]);
    let result = |row: u32, column: u32| {
        let [bias, multiplier, exponent] =
            [0, 4, 8].map(|field| word(op.channels + column * CHANNEL_BYTES + field));
        let sum = i64::from(word(op.from + row * op.from_stride + 4 * column)) + i64::from(bias);
        let scaled = match rounds {
            Some(0) => (i128::from(sum) * i128::from(multiplier)) >> (31 - exponent.clamp(-31, 30)),
            _ => vector::scale(
                sum,
                multiplier,
                exponent,
                rounds.map_or(op.single == 1, |rounds| rounds == 1),
            ),
        };
        let shifted = match i32::try_from(scaled) {
            Ok(scaled) if wraps => scaled.wrapping_add(op.zero).into(),
            _ => scaled + i128::from(op.zero),
        };
        vector::clamp(shifted, op.min, op.max)
    };
    let places = (0..op.rows).flat_map(|row| (0..op.columns).map(move |column| (row, column)));
    (rounds.is_some() || wraps).then(|| places.map(|(row, column)| result(row, column)).collect())
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn every_path_agrees_with_arithmetic_in_128_bits() {
        const COLUMNS: u32 = 203;
        let (mut random, mut unclamped) = (fastrand::Rng::with_seed(1), 0);
        for round in 0..2000 {
            let mut any = || {
                let (plain, bits) = (random.i32(..), random.u32(..32));
                [i32::MIN, i32::MAX, plain, plain >> bits, 1 << bits, -1 << bits][random.usize(..6)]
            };
            let columns = Vec::from_iter((0..COLUMNS).map(|_| [any(), any(), any()]));
            let columns = Vec::from_iter(
                columns
                    .into_iter()
                    .map(|[sum, bias, multiplier]| [sum, bias, multiplier, random.i32(-34..34)]),
            );
            let words = columns.iter().map(|c| &c[..1]).chain(columns.iter().map(|c| &c[1..]));
            let sram = Vec::from_iter(words.flatten().flat_map(|word| word.to_le_bytes()));
            let op = Requant {
                from: 0,
                to: 0,
                channels: 4 * COLUMNS,
                rows: 1,
                columns: COLUMNS,
                from_stride: 0,
                to_stride: 0,
                single: round % 2,
                zero: random.i8(..).into(),
                min: random.i32(-128..10),
                max: random.i32(-10..128),
            };
            let expected =
                Vec::from_iter(columns.iter().map(|&[sum, bias, multiplier, exponent]| {
                    let biased = i64::from(sum) + i64::from(bias);
                    let scaled = vector::scale(biased, multiplier, exponent, op.single == 1);
                    let byte = vector::clamp(scaled + i128::from(op.zero), op.min, op.max);
                    unclamped += usize::from(
                        scaled != 0 && (op.min + 1..op.max).contains(&byte.cast_signed().into()),
                    );
                    byte
                }));
            for simd in Simd::available() {
                assert_eq!(results(simd, &op, &sram), expected, "{simd:?} in round {round}");
            }
        }
        assert!(unclamped > 10_000, "{unclamped}");
    }
}
