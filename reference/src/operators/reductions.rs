//! Operators without weights whose every result comes from many elements.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_tflite::schema::{activation, arg_max, l2_norm, pool_2d, reducer};

use super::Output;
use super::window::{Slide, step, windows};
use crate::call::{Call, Operand, clamped};
use crate::fixed_point::{self, Multiplier};
use crate::{Reason, Result, require, shape};

/// It works on the elements as they are, whatever their scales. Padding does not count.
pub(crate) fn pool(call: &Call<'_>, is_average: bool) -> Output {
    let (input, _) = call.quantised(0)?;
    let [batch, height, width, depth] = input.lengths()?;
    let taps = [step(call, pool_2d::FILTER_HEIGHT, 0)?, step(call, pool_2d::FILTER_WIDTH, 0)?];
    let slides = Slide::both(call, [height, width], taps, [1, 1])?;
    let limits = call.target()?.activation(call.code(pool_2d::FUSED_ACTIVATION_FUNCTION)?)?;
    let mut elements = Vec::new();
    for window in windows(batch, slides) {
        let pixels = Vec::from_iter(window.map(|(_, pixel)| pixel * depth));
        let count = i64::try_from(pixels.len()).map_err(|_| Reason::Shape)?;
        for channel in 0..depth {
            let values = pixels.iter().map(|pixel| input.at(pixel + channel));
            let result = if is_average {
                let sum: i64 = values.sum();
                (sum + sum.signum() * (count / 2)).checked_div(count)
            } else {
                values.max()
            };
            elements.push(clamped(call.wrapped(result.ok_or(Reason::Shape)?), &limits));
        }
    }
    call.result([batch, slides[0].stops, slides[1].stops, depth], elements)
}

/// Folds the elements over the axes that the second input lists. Returns the result's shape too.
fn reduced<T: Copy>(
    call: &Call<'_>,
    keeps_axes: bool,
    start: T,
    fold: impl Fn(T, i64) -> T,
) -> Result<(Vec<usize>, Vec<T>)> {
    let input @ Operand { shape: lengths, .. } = call.input(0)?;
    require(input.tensor.kind != "float32", Reason::Type)?;
    let (rank, mut is_reduced) = (lengths.len(), [false; shape::MAX_RANK]);
    for axis in call.input(1)?.integers()? {
        is_reduced[shape::place(axis, rank)?] = true;
    }
    let kept = Vec::from_iter((0..rank).map(|at| if is_reduced[at] { 1 } else { lengths[at] }));
    let mut results = vec![start; shape::count(&kept)];
    for (element, at) in input.elements().zip(shape::sources(lengths, &kept)) {
        results[at] = fold(results[at], element);
    }
    let shape = (0..rank).filter(|&axis| keeps_axes || !is_reduced[axis]).map(|axis| kept[axis]);
    Ok((shape.collect(), results))
}

/// On the elements as they are.
pub(crate) fn fold(call: &Call<'_>, start: i64, fold: fn(i64, i64) -> i64) -> Output {
    require(call.input(0)?.tensor.kind == call.output.kind, Reason::Type)?;
    let (shape, results) = reduced(call, call.flag(reducer::KEEP_DIMS)?, start, fold)?;
    call.result(shape, results)
}

/// The first place of the element that is highest once it is multiplied by `sign`.
pub(crate) fn position(call: &Call<'_>, sign: i128) -> Output {
    require(call.operator.tensor_type(arg_max::OUTPUT_TYPE)? == call.output.kind, Reason::Type)?;
    // How many elements have been seen, and the best of them with its place.
    let (shape, results) = reduced(call, false, (0, i128::MIN, 0), |(seen, best, place), it| {
        let it = sign * i128::from(it);
        if it > best { (seen + 1, it, seen) } else { (seen + 1, best, place) }
    })?;
    call.result(shape, results.into_iter().map(|(_, _, place)| place))
}

/// MEAN or SUM.
pub(crate) fn sum(call: &Call<'_>, is_mean: bool) -> Output {
    let ((input, from), to) = (call.quantised(0)?, call.target()?);
    require(!input.bytes.is_empty(), Reason::Shape)?;
    let add = |sum, element| sum + element - i64::from(from.zero);
    let (shape, sums) = reduced(call, call.flag(reducer::KEEP_DIMS)?, 0, add)?;

    // The division by the count is folded into the multiplier, which is first raised to keep its bits.
    let count = if is_mean { shape::count(input.shape) / sums.len() } else { 1 };
    let count = i64::try_from(count).map_err(|_| Reason::Shape)?;
    let whole = Multiplier::new(f64::from(from.scale) / f64::from(to.scale));
    let bits = count.ilog2().cast_signed().min(31 + whole.exponent);
    let multiplier = Multiplier {
        fraction: call.wrapped((i64::from(whole.fraction) << bits) / count),
        exponent: whole.exponent - bits,
    };
    let element = |sum| call.element(call.scale(sum, multiplier), to.zero, &to.range());
    call.result(shape, sums.into_iter().map(element))
}

/// Each row over its length, in 128ths.
pub(crate) fn normalise(call: &Call<'_>) -> Output {
    let ((input, from), to) = (call.quantised(0)?, call.target()?);
    let is_plain = call.code(l2_norm::FUSED_ACTIVATION_FUNCTION)? == activation::NONE;
    require(is_plain && input.width == 1, Reason::Unsupported)?;
    let all = Vec::from_iter(input.elements().map(|it| it - i64::from(from.zero)));
    let rows = all.chunks(input.shape.last().map_or(1, |&length| length.max(1)));
    let elements = rows.flat_map(|row| {
        let squares = call.wrapped(row.iter().map(|it| it * it).sum());
        let mut root = fixed_point::inverse_root(squares.max(0));
        // The two types' kernels take the 128 in at different points, and so round differently.
        let gain = if call.output.kind == "uint8" { 128 } else { 1 };
        root.exponent += if gain == 1 { 7 } else { 0 };
        row.iter().map(move |x| call.element(call.scale(gain * x, root), to.zero, &to.range()))
    });
    call.result(input.shape, elements)
}
