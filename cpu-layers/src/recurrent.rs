//! Layers that keep a state from one input to the next.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_gemm::{Product, Shape};
use firstlight_protocol::bundle::ElementType::Int16;
use firstlight_protocol::bundle::{Gate, Lstm, Multiplier, Svdf};

use crate::fixed_point::{reciprocal_root, rounding_shift, saturate_16, scale_wrapping as scale};
use crate::gates::{logistic, tanh};
use crate::{Cpu, Input, Multiply, Output, Result};

/// A layer's part of the state.
fn part(state: &mut Vec<u8>, offset: u32, bytes: usize) -> &mut [u8] {
    let end = offset as usize + bytes;
    state.resize(state.len().max(end), 0);
    &mut state[offset as usize..end]
}

/// The state has the bits in which a variable differs from its first value.
fn differences(a: &[u8], b: &[u8], result: &mut [u8]) {
    result.iter_mut().zip(a.iter().zip(b)).for_each(|(result, (a, b))| *result = a ^ b);
}

pub(crate) fn read(state: &mut Vec<u8>, offset: u32, initial: Input<'_>, to: Output<'_>) {
    differences(part(state, offset, to.bytes.len()), initial.bytes, to.bytes);
}

pub(crate) fn assign(state: &mut Vec<u8>, offset: u32, inputs: &[Input<'_>], to: Output<'_>) {
    to.bytes.copy_from_slice(inputs[1].bytes);
    differences(to.bytes, inputs[0].bytes, part(state, offset, to.bytes.len()));
}

pub(crate) fn svdf(state: &mut Vec<u8>, op: &Svdf, inputs: &[Input<'_>], mut to: Output<'_>) {
    let &[sums, feature_biases, weights, biases] = inputs else { return };
    let (filters, memory, units) = (feature_biases.count(), weights.row(), biases.count());
    let ([min, max], zero) = (weights.ty.element.range(), i64::from(op.feature_zero));
    let mut histories =
        part(state, op.offset, 2 * memory * sums.count()).chunks_mut(2 * memory).enumerate();
    for unit in 0..to.ty.count() as usize {
        let mut sum = biases.at(unit % units);
        for (index, history) in histories.by_ref().take(filters / units) {
            let filter = index % filters;
            let feature =
                scale(sums.at(index) + feature_biases.at(filter), op.feature).clamp(min, max);
            history.copy_within(2.., 0);
            // The zero point is added after the clamp, and may make the feature wrap around.
            Int16.put(history, memory - 1, ((feature + zero - min) & (max - min)) + min - zero);
            sum += (0..memory)
                .map(|at| Int16.integer(history, at) * weights.at(filter * memory + at))
                .sum::<i64>();
            to.pace.advance(memory);
        }
        to.put_centred(unit, scale(sum, op.output));
    }
}

/// The product of a matrix of weights and a vector.
fn product(multiply: &mut Multiply<'_>, weights: Input<'_>, vector: &[i8]) -> Result<Vec<i32>> {
    let shape = Shape { m: weights.count() / vector.len(), n: 1, k: vector.len() };
    let mut sums = vec![0; shape.m];
    multiply(Product::dense(shape, bytemuck::cast_slice(weights.bytes), vector, &mut sums)?)?;
    Ok(sums)
}

fn clip(value: i64, limit: i32) -> i64 {
    if limit > 0 { value.clamp((-limit).into(), limit.into()) } else { value }
}

fn to_int8(value: i64) -> i8 {
    value.try_into().unwrap_or(if value < 0 { i8::MIN } else { i8::MAX })
}

/// Layer normalisation. `terms` gives each cell's weight and bias.
fn normalise(
    sums: &mut [i64],
    (multiplier, least): (Multiplier, i32),
    terms: impl Fn(usize) -> [i64; 2],
) {
    let count = sums.len().cast_signed() as i64;
    let (sum, squares) =
        sums.iter().fold((0, 0), |(sum, squares), it| (sum + it, squares + it * it));
    let mean = 1024 * sum / count;
    let variance = (squares * ((1 << 20) / count) - mean * mean) / (1 << 20);
    let root = reciprocal_root(if variance < 1 { least.into() } else { variance });
    for (cell, sum) in sums.iter_mut().enumerate() {
        let [weight, bias] = terms(cell);
        let weighted = rounding_shift(scale(1024 * *sum - mean, root) * weight + bias, 10);
        *sum = saturate_16(scale(weighted, multiplier));
    }
}

pub(crate) fn lstm(
    cpu: &mut Cpu<'_>,
    op: &Lstm,
    inputs: &[Input<'_>],
    mut to: Output<'_>,
) -> Result<()> {
    let (of_input, weights, numbers) = (inputs[0], inputs[1], inputs[2]);
    let (all_cells, outputs, batch) = (numbers.count() / 5, weights.row(), op.batch as usize);
    let (cells, rows) = (all_cells / op.gates.len(), of_input.count() / all_cells);
    let (zero, fraction_bits) = (i64::from(op.output_zero), op.cell_exponent.unsigned_abs());
    let states = part(cpu.state, op.offset, 2 * batch * (outputs + cells));
    for row in 0..rows {
        let sequence = if op.time_major { row % batch } else { row / (rows / batch) };
        let (last, kept) = states[2 * sequence * (outputs + cells)..].split_at_mut(2 * outputs);
        let vector = Vec::from_iter((0..outputs).map(|at| to_int8(Int16.integer(last, at) + zero)));
        let of_output = product(cpu.multiply, weights, &vector)?;
        // What goes into the function of the gate with this number.
        let sums = |number: usize, kept: &[u8]| {
            let Gate { input, recurrent, peephole, normalisation } = op.gates[number];
            let number_of = |cell, which| numbers.at(5 * (number * cells + cell) + which);
            let mut sums = Vec::from_iter((0..cells).map(|cell| {
                let at = number * cells + cell;
                let terms = [
                    scale(of_input.at(row * all_cells + at) + number_of(cell, 0), input),
                    scale(i64::from(of_output[at]) + number_of(cell, 1), recurrent),
                    scale(Int16.integer(kept, cell) * number_of(cell, 2), peephole),
                ];
                terms.into_iter().fold(0, |sum, term| saturate_16(sum + term))
            }));
            if let Some(how) = normalisation {
                normalise(&mut sums, how, |cell| [3, 4].map(|which| number_of(cell, which)));
            }
            sums
        };
        let (forget, new) = (sums(0, kept), sums(1, kept));
        let admit = (op.gates.len() == 4).then(|| sums(3, kept));
        for cell in 0..cells {
            let forget = logistic(forget[cell]);
            let admit = admit.as_ref().map_or(32767 - forget, |it| logistic(it[cell]));
            let sum = rounding_shift(forget * Int16.integer(kept, cell), 15)
                + rounding_shift(admit * tanh(new[cell], 12), 30 - fraction_bits);
            Int16.put(kept, cell, clip(saturate_16(sum), op.cell_clip));
        }
        let mut results =
            Vec::from_iter(sums(2, kept).into_iter().enumerate().map(|(cell, gate)| {
                let product = logistic(gate) * tanh(Int16.integer(kept, cell), fraction_bits);
                to_int8(scale(product, op.hidden) + i64::from(op.hidden_zero))
            }));
        if let Some(multiplier) = op.projection {
            let sums = product(cpu.multiply, inputs[3], &results)?.into_iter().enumerate();
            let scaled = sums.map(|(at, sum)| scale(i64::from(sum) + inputs[4].at(at), multiplier));
            results = scaled.map(|it| to_int8(clip(it + zero, op.projection_clip))).collect();
        }
        for (at, result) in results.into_iter().map(i64::from).enumerate() {
            Int16.put(last, at, result - zero);
            to.put(row * outputs + at, result);
        }
        to.pace.advance(32 * all_cells);
    }
    Ok(())
}
