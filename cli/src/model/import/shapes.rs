//! Operators that only move values or change their shape, and arithmetic on shapes themselves.

use anyhow::{Context, Result, bail, ensure};
use firstlight_compiler::graph::Op;

use super::{Importer, MAX_OPERANDS, MAX_RANK, Mismatch};

/// A negative one counts from the end.
pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    let from_start = if axis < 0 { axis + i64::try_from(rank)? } else { axis };
    let found = usize::try_from(from_start).ok().filter(|&axis| axis < rank);
    found.with_context(|| format!("a tensor of {rank} axes has no axis {axis}"))
}

impl Importer<'_> {
    /// The input of an operator that keeps the bytes as they are.
    fn reshaped(&self) -> Result<usize> {
        self.check(self.operand(0)?, &["int8", "uint8", "float32"])
    }

    fn reshape(&mut self, input: usize, shape: &[impl Into<i64> + Copy]) -> Result<()> {
        let output = self.output_of(&[self.sources[input].kind], shape)?;
        let (from, to) = (self.form(input), self.form(output));
        ensure!(
            from.count() == to.count(),
            Mismatch(format!("{:?} cannot become {:?}", from.shape, to.shape))
        );
        match self.graph.tensors[input].constant {
            None => self.push(Op::Reshape, &[input], output)?,
            constant => self.graph.tensors[output].constant = constant,
        }
        Ok(())
    }

    /// The list that is the first of the operator's options.
    fn listed(&self) -> Result<Vec<i64>> {
        let list = self.operator.options.map(|table| table.vector::<i32>(0)).transpose();
        let list = list.ok().context("it is damaged: the options cannot be read")?;
        Ok(list.into_iter().flatten().take(MAX_RANK + 1).map(i64::from).collect())
    }
}

pub fn reshape(it: &mut Importer<'_>) -> Result<()> {
    let input = it.reshaped()?;
    let is_given = it.has_operand(1) && it.sources[it.operand(1)?].shape.len() <= 1;
    let mut shape = if is_given { it.integers(1)? } else { it.listed()? };
    let known =
        shape.iter().filter(|&&length| length > 0).fold(1_i64, |all, &it| all.saturating_mul(it));
    if let Some(unknown) = shape.iter_mut().find(|length| **length == -1) {
        *unknown = i64::from(it.form(input).count()) / known;
    }
    it.reshape(input, &shape)
}

pub fn squeeze(it: &mut Importer<'_>) -> Result<()> {
    let input = it.reshaped()?;
    let shape = &it.form(input).shape;
    let axes =
        it.listed()?.into_iter().map(|it| axis(it, shape.len())).collect::<Result<Vec<_>>>()?;
    let stays =
        |&axis: &usize| if axes.is_empty() { shape[axis] > 1 } else { !axes.contains(&axis) };
    let shape = Vec::from_iter((0..shape.len()).filter(stays).map(|axis| shape[axis]));
    it.reshape(input, &shape)
}

pub fn expand_dims(it: &mut Importer<'_>) -> Result<()> {
    let input = it.reshaped()?;
    let mut shape = it.form(input).shape.clone();
    let [new] = it.integers(1)?[..] else { bail!("there has to be one new axis") };
    shape.insert(axis(new, shape.len() + 1)?, 1);
    it.reshape(input, &shape)
}

pub fn pad(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input(0)?;
    let amounts = it.integers(1)?.into_iter().map(u32::try_from).collect::<Result<Vec<_>, _>>();
    let (amounts, shape) = (amounts.ok().context("padding is negative")?, &it.form(input).shape);
    ensure!(amounts.len() == 2 * shape.len(), "the padding does not match the input's axes");
    let sides = amounts.as_chunks().0;
    let padded = |(&length, &[before, after]): (&u32, &[u32; 2])| -> i64 {
        [before, length, after].map(i64::from).iter().sum()
    };
    let output = it.output(&Vec::from_iter(shape.iter().zip(sides).map(padded)))?;
    let value = match it.has_operand(2).then(|| it.input(2)).transpose()? {
        None => it.form(output).zero.try_into()?,
        Some(tensor) => match it.graph.tensors[tensor].constant {
            Some([value]) => value.cast_signed(),
            _ => bail!("the value to pad with has to be one constant"),
        },
    };
    it.push(Op::Pad(sides.iter().map(|side| side[0]).collect(), value), &[input], output)
}

pub fn concatenation(it: &mut Importer<'_>) -> Result<()> {
    let inputs = (0..it.operator.inputs.len().max(1)).map(|place| it.input(place));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let first = it.form(inputs[0]).shape.clone();
    let along = axis(it.option(0, 0_i32)?.into(), first.len())?;
    ensure!(it.option::<u8>(1, 0)? == 0, "a concatenation cannot have a fused activation");
    let mut shape = Vec::from_iter(first.iter().map(|&length| i64::from(length)));
    for other in inputs[1..].iter().map(|&input| &it.form(input).shape) {
        let agrees = |axis| axis == along || first[axis] == other[axis];
        let fits = other.len() == first.len() && (0..first.len()).all(agrees);
        ensure!(fits, Mismatch(format!("{first:?} and {other:?} do not join along axis {along}")));
        shape[along] += i64::from(other[along]);
    }
    let output = it.output(&shape)?;
    let meaning = |tensor| (it.form(tensor).scale, it.form(tensor).zero);
    ensure!(
        inputs.iter().all(|&input| meaning(input) == meaning(output)),
        "a concatenation's tensors differ in scale or zero point"
    );
    it.push(Op::Concatenate(along), &inputs, output)
}

/// Works out an operator on shapes, which converters write ahead of a RESHAPE when the batch is not
/// fixed. Any other operator is an error.
pub fn fold(it: &mut Importer<'_>) -> Result<()> {
    let output = it.index(it.operator.outputs, 0)?;
    let is_list = |tensor: &crate::model::schema::Tensor<'_>| tensor.shape.len() <= 1;
    let source = &it.sources[output];
    ensure!(["int32", "int64"].contains(&source.kind) && is_list(source) && !it.ready[output]);
    let list = |place| {
        let source = &it.sources[it.operand(place)?];
        ensure!(is_list(source) && source.data.len() <= MAX_OPERANDS);
        it.integers(place)
    };
    let values = match &*it.operator.name {
        "SHAPE" => it.form(it.operand(0)?).shape.iter().map(|&length| length.into()).collect(),
        "PACK" | "CONCATENATION" => {
            (0..it.operator.inputs.len()).map(list).collect::<Result<Vec<_>>>()?.concat()
        }
        "RESHAPE" => list(0)?,
        "GATHER" => {
            let values = list(0)?;
            let pick = |at| usize::try_from(at).ok().and_then(|at| values.get(at).copied());
            list(1)?.into_iter().map(pick).collect::<Option<_>>().context("it is out of range")?
        }
        "REDUCE_PROD" => vec![list(0)?.into_iter().fold(1, i64::saturating_mul)],
        "STRIDED_SLICE" => {
            let (values, bounds) = (list(0)?, [list(1)?, list(2)?, list(3)?].concat());
            let [begin, end, 1] = bounds[..] else { bail!("the slice is not plain") };
            let length = i64::try_from(values.len())?;
            let place =
                |at: i64| usize::try_from(if at < 0 { at + length } else { at }.clamp(0, length));
            let is_set = |mask| it.option(mask, 0_u32).map(|mask| mask & 1 == 1);
            let begin = if is_set(0)? { 0 } else { place(begin)? };
            let end = if is_set(1)? { values.len() } else { place(end)? };
            let end = if is_set(4)? { begin + 1 } else { end };
            values.get(begin..end).unwrap_or_default().to_vec()
        }
        _ => bail!("it is no operator on shapes"),
    };
    ensure!(values.len() <= MAX_OPERANDS);
    it.integers.insert(output, values);
    Ok(())
}
