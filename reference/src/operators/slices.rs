//! Operators that cut parts out of a tensor.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_tflite::schema::{split, strided_slice, unpack};

use super::Output;
use super::picks::{lengths, picked};
use crate::call::{Call, Operand};
use crate::value::Value;
use crate::{Reason, Result, require, shape};

type Outputs = Result<Vec<Value<'static>>>;

/// The places that a slice takes on one axis.
#[derive(Clone, Copy)]
struct Progression {
    first: i64,
    step: i64,
    count: usize,
}

fn signed(length: usize) -> i64 {
    i64::try_from(length).unwrap_or(i64::MAX)
}

impl Progression {
    fn whole(length: usize) -> Self {
        Self { first: 0, step: 1, count: length }
    }
}

fn cut(call: &Call<'_>, input: Operand<'_>, axes: &[Progression]) -> Output {
    picked(call, input, &Vec::from_iter(axes.iter().map(|it| it.count)), |to, axis| {
        usize::try_from(axes[axis].first + signed(to[axis]) * axes[axis].step).unwrap_or(usize::MAX)
    })
}

pub(crate) fn slice(call: &Call<'_>) -> Output {
    let (input, sizes) = (call.input(0)?, call.input(2)?.integers()?);
    let starts = lengths(call, 1, input.shape.len())?;
    require(sizes.len() == starts.len(), Reason::Shape)?;
    let axes = (0..sizes.len()).map(|axis| Progression {
        first: signed(starts[axis]),
        step: 1,
        count: usize::try_from(sizes[axis])
            .unwrap_or(input.shape[axis].saturating_sub(starts[axis])),
    });
    cut(call, input, &Vec::from_iter(axes))
}

pub(crate) fn strided(call: &Call<'_>) -> Output {
    use strided_slice::*;
    let input = call.input(0)?;
    let [begins, ends, steps] = [1, 2, 3].map(|place| call.input(place)?.integers());
    let (begins, ends, steps, rank) = (begins?, ends?, steps?, input.shape.len());
    let entries = begins.len();
    require(entries <= 16 && ends.len() == entries && steps.len() == entries, Reason::Shape)?;
    let masks = [BEGIN_MASK, END_MASK, ELLIPSIS_MASK, NEW_AXIS_MASK, SHRINK_AXIS_MASK];
    let masks = masks.into_iter().map(|it| call.integer(it)).collect::<Result<Vec<_>>>()?;
    let (mut axes, mut shape) = (Vec::new(), Vec::new());
    let keep_whole_up_to = |end: usize, axes: &mut Vec<Progression>, shape: &mut Vec<usize>| {
        let whole = input.shape.get(axes.len()..end).ok_or(Reason::Shape)?;
        axes.extend(whole.iter().copied().map(Progression::whole));
        shape.extend(whole);
        Ok::<_, Reason>(())
    };
    for entry in 0..entries {
        let [from_start, to_end, is_ellipsis, is_new, shrinks] =
            core::array::from_fn(|mask| masks[mask] >> entry & 1 == 1);
        if is_ellipsis {
            let later = (entry + 1..entries).filter(|later| masks[3] >> later & 1 == 0).count();
            keep_whole_up_to(rank.saturating_sub(later), &mut axes, &mut shape)?;
            continue;
        } else if is_new {
            shape.push(1);
            continue;
        }
        let (length, step) =
            (signed(*input.shape.get(axes.len()).ok_or(Reason::Shape)?), steps[entry]);
        require(step != 0 && step.abs_diff(0) < 1 << 31, Reason::Shape)?;
        let (start, stop) = if step > 0 { (0, length) } else { (length - 1, -1) };
        let bounded = |at: i64| {
            (if at < 0 { at + length } else { at }).clamp(start.min(stop), start.max(stop))
        };
        let first = if from_start { start } else { bounded(begins[entry]) };
        let distance = match (shrinks, call.flag(OFFSET)?, to_end) {
            (true, ..) => step,
            // With `offset`, the end is counted from the beginning.
            (_, true, false) => ends[entry],
            (_, true, true) => return Err(Reason::Unsupported),
            (_, false, true) => stop - first,
            (_, false, false) => bounded(ends[entry]) - first,
        };
        let count = distance.saturating_add(step - step.signum()) / step;
        let count = usize::try_from(count).unwrap_or(0);
        axes.push(Progression { first, step, count });
        shape.extend((!shrinks).then_some(count));
    }
    keep_whole_up_to(rank, &mut axes, &mut shape)?;
    Ok(Value { shape: shape::checked(shape)?, ..cut(call, input, &axes)? })
}

fn parts(call: &Call<'_>, input: Operand<'_>, axis: usize, sizes: &[usize]) -> Outputs {
    let is_whole = sizes.iter().fold(0, |sum, &it| it.saturating_add(sum)) == input.shape[axis];
    require(sizes.len() == call.operator.outputs.len() && is_whole, Reason::Shape)?;
    let mut axes = Vec::from_iter(input.shape.iter().copied().map(Progression::whole));
    let part = |&count: &usize| {
        axes[axis].count = count;
        let part = cut(call, input, &axes);
        axes[axis].first += signed(count);
        part
    };
    sizes.iter().map(part).collect()
}

/// The axis of `input` that the input at `place` names. The option has to count the outputs.
fn split_axis(call: &Call<'_>, input: Operand<'_>, place: usize) -> Result<usize> {
    let count = signed(call.operator.outputs.len());
    require(count > 0 && call.integer(split::NUM_SPLITS)? == count, Reason::Missing)?;
    let [axis] = call.input(place)?.integers()?[..] else { return Err(Reason::Shape) };
    shape::place(axis, input.shape.len())
}

pub(crate) fn split(call: &Call<'_>) -> Outputs {
    let (input, count) = (call.input(1)?, call.operator.outputs.len());
    let axis = split_axis(call, input, 0)?;
    parts(call, input, axis, &vec![input.shape[axis] / count; count])
}

pub(crate) fn split_by_sizes(call: &Call<'_>) -> Outputs {
    let (input, sizes) = (call.input(0)?, call.input(1)?.integers()?);
    let axis = split_axis(call, input, 2)?;
    let given = sizes.iter().filter_map(|&it| usize::try_from(it).ok());
    let rest = given.fold(input.shape[axis], usize::saturating_sub);
    parts(call, input, axis, &Vec::from_iter(sizes.iter().map(|&it| it.try_into().unwrap_or(rest))))
}

pub(crate) fn unpack(call: &Call<'_>) -> Outputs {
    let (input, count) = (call.input(0)?, call.operator.outputs.len());
    let axis = shape::place(call.integer(unpack::AXIS)?, input.shape.len())?;
    require(call.integer(unpack::NUM)? == signed(count), Reason::Missing)?;
    let mut parts = parts(call, input, axis, &vec![1; count])?;
    parts.iter_mut().for_each(|part| _ = part.shape.remove(axis));
    Ok(parts)
}
