//! Arithmetic on shapes, which converters write ahead of a RESHAPE when the batch is not fixed. It
//! is worked out here, before the model runs. Its tensors are single integers, or lists of them.

use anyhow::{Context, Result, bail, ensure};
use firstlight_tflite::schema::{
    activation, concatenation, gather, pack, reducer, shape, strided_slice,
};

use super::shapes::axis;
use super::{Importer, MAX_OPERANDS, Supported, supported};

const OPERATORS: &[Supported] = &[
    supported("CONCATENATION", MAX_OPERANDS, concatenation),
    supported("GATHER", 2, gather),
    supported("PACK", MAX_OPERANDS, pack),
    supported("REDUCE_PROD", 2, product),
    supported("RESHAPE", 2, reshape),
    supported("SHAPE", 1, shape),
    supported("STRIDED_SLICE", 4, slice),
];

/// The importer's operator, if it is one of these and gives integers.
pub(crate) fn operator(it: &Importer<'_>) -> Option<&'static Supported> {
    let output = it.index(it.operator.outputs, 0).ok()?;
    let gives_integers = ["int32", "int64"].contains(&it.sources[output].kind);
    OPERATORS.iter().find(|operator| gives_integers && operator.name == it.operator.name)
}

impl Importer<'_> {
    /// The values of an input that has one of these numbers of axes.
    fn known(&self, place: usize, ranks: &[usize]) -> Result<Vec<i64>> {
        let tensor = self.operand(place)?;
        let rank = self.ty(tensor).shape.len();
        ensure!(ranks.contains(&rank), "its input {place} cannot have {rank} axes");
        let is_short = self.sources[tensor].data.len() <= MAX_OPERANDS;
        ensure!(is_short, "its input {place} is too long for a shape");
        self.integers(place)
    }

    /// The values of all the inputs, each of which has this many axes.
    fn all_known(&self, rank: usize) -> Result<Vec<i64>> {
        let each = (0..self.operator.inputs.len()).map(|place| self.known(place, &[rank]));
        Ok(each.collect::<Result<Vec<_>>>()?.concat())
    }

    /// Checks that the option with this number names a list's only axis.
    fn check_axis(&self, field: u16) -> Result<()> {
        axis(self.option(field, 0_i32)?.into(), 1).map(drop)
    }

    /// Gives the output its values. It is a list, or else the one value by itself.
    fn set_output(&mut self, values: Vec<i64>, is_list: bool) -> Result<()> {
        let output = self.index(self.operator.outputs, 0)?;
        self.check_plain(output)?;
        ensure!(!self.ready[output], "it is damaged: a tensor is written twice, or in place");
        ensure!(values.len() <= MAX_OPERANDS, "its output is too long for a shape");
        ensure!(values.iter().all(|&it| i32::try_from(it).is_ok()), "a result overflows 32 bits");
        self.graph.tensors[output].ty.shape =
            Vec::from_iter(is_list.then_some(values.len().try_into()?));
        self.integers.insert(output, values);
        Ok(())
    }
}

fn shape(it: &mut Importer<'_>) -> Result<()> {
    let (wanted, output) =
        (it.operator.tensor_type(shape::OUT_TYPE)?, it.index(it.operator.outputs, 0)?);
    ensure!(wanted == it.sources[output].kind, "its out_type, {wanted}, is not its output's type");
    let lengths = it.ty(it.operand(0)?).shape.iter().map(|&length| length.into());
    it.set_output(lengths.collect(), true)
}

fn pack(it: &mut Importer<'_>) -> Result<()> {
    let counted = it.option(pack::VALUES_COUNT, 0_u32)? as usize == it.operator.inputs.len();
    ensure!(counted, "its values_count is not the number of its inputs");
    it.check_axis(pack::AXIS)?;
    it.set_output(it.all_known(0)?, true)
}

fn concatenation(it: &mut Importer<'_>) -> Result<()> {
    it.check_axis(concatenation::AXIS)?;
    ensure!(
        it.option::<u8>(concatenation::FUSED_ACTIVATION_FUNCTION, 0)? == activation::NONE,
        "it cannot have a fused activation"
    );
    it.set_output(it.all_known(1)?, true)
}

fn reshape(it: &mut Importer<'_>) -> Result<()> {
    let values = it.known(0, &[0, 1])?;
    let count = values.len().try_into()?;
    match it.new_shape(count)?[..] {
        [] if count == 1 => it.set_output(values, false),
        [length] if length == count => it.set_output(values, true),
        ref other => bail!("it cannot make {other:?} of {count} values"),
    }
}

fn gather(it: &mut Importer<'_>) -> Result<()> {
    it.check_axis(gather::AXIS)?;
    ensure!(it.option(gather::BATCH_DIMS, 0_i32)? == 0, "batch_dims cannot be set");
    let (values, indices) = (it.known(0, &[1])?, it.known(1, &[0, 1])?);
    let pick = |at| usize::try_from(at).ok().and_then(|at| values.get(at).copied());
    let picked = indices.into_iter().map(pick).collect::<Option<_>>();
    let is_list = !it.ty(it.operand(1)?).shape.is_empty();
    it.set_output(picked.context("an index is out of range")?, is_list)
}

fn product(it: &mut Importer<'_>) -> Result<()> {
    let (values, axes) = (it.known(0, &[1])?, it.known(1, &[0, 1])?);
    axes.iter().try_for_each(|&each| axis(each, 1).map(drop))?;
    if axes.is_empty() {
        return it.set_output(values, true);
    }
    let keeps_axis = it.option::<u8>(reducer::KEEP_DIMS, 0)? != 0;
    it.set_output(vec![values.into_iter().fold(1, i64::saturating_mul)], keeps_axis)
}

fn slice(it: &mut Importer<'_>) -> Result<()> {
    let values = it.known(0, &[1])?;
    let bounds = [it.known(1, &[1])?, it.known(2, &[1])?, it.known(3, &[1])?];
    let [&[begin], &[end], &[1]] = bounds.each_ref().map(Vec::as_slice) else {
        bail!("it has to slice one axis, with a stride of 1")
    };
    for (field, name) in [
        (strided_slice::ELLIPSIS_MASK, "ellipsis_mask"),
        (strided_slice::NEW_AXIS_MASK, "new_axis_mask"),
    ] {
        ensure!(it.option(field, 0_u32)? == 0, "{name} cannot be set");
    }
    let is_set = |mask| it.option(mask, 0_u32).map(|mask| mask & 1 == 1);
    let (from_start, to_end, shrinks) = (
        is_set(strided_slice::BEGIN_MASK)?,
        is_set(strided_slice::END_MASK)?,
        is_set(strided_slice::SHRINK_AXIS_MASK)?,
    );
    let length = i64::try_from(values.len())?;
    let place = |at: i64| if at < 0 { at + length } else { at }.clamp(0, length);
    let begin = if from_start { 0 } else { place(begin) };
    let end = match (shrinks, it.option::<u8>(strided_slice::OFFSET, 0)? != 0) {
        (true, _) => begin + 1,
        // With `offset`, the end is the slice's length.
        (false, true) if to_end || end < 0 => bail!("offset needs an end that is a length"),
        (false, true) => begin.saturating_add(end),
        (false, false) if to_end => length,
        (false, false) => place(end).max(begin),
    };
    let slice = values.get(begin.try_into()?..end.try_into()?);
    it.set_output(slice.context("the slice reaches past its input")?.to_vec(), !shrinks)
}
