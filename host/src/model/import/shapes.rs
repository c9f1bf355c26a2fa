//! Operators that only move values or change their shape.

use anyhow::{Context, Result, bail, ensure};
use firstlight_compiler::graph::{Op, Source};
use firstlight_tflite::schema::{activation, concatenation, reshape, squeeze};

use super::{Importer, Mismatch};

/// The most axes that LiteRT takes from an option.
const MAX_LISTED: usize = 8;

/// A negative one counts from the end.
pub(crate) fn axis(axis: i64, rank: usize) -> Result<usize> {
    let from_start = if axis < 0 { axis + i64::try_from(rank)? } else { axis };
    let found = usize::try_from(from_start).ok().filter(|&axis| axis < rank);
    found.with_context(|| format!("a tensor of {rank} axes has no axis {axis}"))
}

impl Importer<'_> {
    /// A tensor's scale and zero point.
    fn quantisation(&self, tensor: usize) -> (f32, i32) {
        (self.ty(tensor).scale, self.ty(tensor).zero_point)
    }

    /// The input of an operator that keeps the bytes as they are.
    fn reshaped(&self) -> Result<usize> {
        self.check(self.operand(0)?, &["int8", "uint8", "float32"])
    }

    fn reshape(&mut self, input: usize, shape: &[impl Into<i64> + Copy]) -> Result<()> {
        let output = self.output_of(&[self.sources[input].kind], shape)?;
        let (from, to) = (self.ty(input), self.ty(output));
        ensure!(
            from.count() == to.count(),
            Mismatch(format!(
                "{} cannot make {:?} of {:?}",
                self.operator.name, to.shape, from.shape
            ))
        );
        match self.graph.tensors[input].constant() {
            None => self.push(Op::Reshape, &[input], output)?,
            Some(bytes) => self.graph.tensors[output].source = Some(Source::Constant(bytes)),
        }
        Ok(())
    }

    /// The option with this number, which is a list.
    fn listed(&self, field: u16) -> Result<Vec<i64>> {
        let list = self.operator.list(field)?;
        ensure!(list.len() <= MAX_LISTED, "an option lists more than {MAX_LISTED} axes");
        Ok(list.iter().map(i64::from).collect())
    }

    /// The shape that a RESHAPE gives to this many elements.
    pub(super) fn new_shape(&self, count: i64) -> Result<Vec<i64>> {
        // LiteRT takes the second input only if that is a list of int32, and otherwise `new_shape`.
        let given = self.has_operand(1).then(|| self.operand(1)).transpose()?;
        let is_list = |it: usize| self.sources[it].kind == "int32" && self.ty(it).shape.len() == 1;
        let mut shape = match given.is_some_and(is_list) {
            true => self.integers(1)?,
            // Old converters wrote a scalar's shape as [0].
            false => Some(self.listed(reshape::NEW_SHAPE)?)
                .filter(|shape| shape != &[0])
                .unwrap_or_default(),
        };
        let known =
            shape.iter().filter(|&&length| length > 0).copied().fold(1, i64::saturating_mul);
        if let Some(unknown) = shape.iter_mut().find(|length| **length == -1) {
            *unknown = count / known;
        }
        Ok(shape)
    }
}

pub(crate) fn reshape(it: &mut Importer<'_>) -> Result<()> {
    let input = it.reshaped()?;
    it.reshape(input, &it.new_shape(it.ty(input).count().into())?)
}

pub(crate) fn squeeze(it: &mut Importer<'_>) -> Result<()> {
    let input = it.reshaped()?;
    let shape = &it.ty(input).shape;
    let axes = it
        .listed(squeeze::SQUEEZE_DIMS)?
        .into_iter()
        .map(|it| axis(it, shape.len()))
        .collect::<Result<Vec<_>>>()?;
    let stays =
        |&axis: &usize| if axes.is_empty() { shape[axis] > 1 } else { !axes.contains(&axis) };
    let shape = Vec::from_iter((0..shape.len()).filter(stays).map(|axis| shape[axis]));
    it.reshape(input, &shape)
}

pub(crate) fn expand_dims(it: &mut Importer<'_>) -> Result<()> {
    let input = it.reshaped()?;
    let mut shape = it.ty(input).shape.clone();
    let [new] = it.integers(1)?[..] else { bail!("there has to be one new axis") };
    shape.insert(axis(new, shape.len() + 1)?, 1);
    it.reshape(input, &shape)
}

pub(crate) fn pad(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input(0)?;
    let amounts = it.integers(1)?.into_iter().map(u32::try_from).collect::<Result<Vec<_>, _>>();
    let (amounts, shape) = (amounts.ok().context("padding is negative")?, &it.ty(input).shape);
    ensure!(amounts.len() == 2 * shape.len(), "the padding does not match the input's axes");
    let sides = amounts.as_chunks().0;
    let padded = |(&length, &[before, after]): (&u32, &[u32; 2])| -> i64 {
        [before, length, after].map(i64::from).iter().sum()
    };
    let output = it.output(&Vec::from_iter(shape.iter().zip(sides).map(padded)))?;
    let value = match it.has_operand(2).then(|| it.input(2)).transpose()? {
        None => it.ty(output).zero_point.try_into()?,
        Some(tensor) => match it.graph.tensors[tensor].constant() {
            Some([value]) if it.quantisation(tensor) == it.quantisation(output) => {
                value.cast_signed()
            }
            _ => bail!(
                "the value to pad with has to be one constant, with the output's scale and zero point"
            ),
        },
    };
    it.push(Op::Pad { before: sides.iter().map(|side| side[0]).collect(), value }, &[input], output)
}

pub(crate) fn concatenation(it: &mut Importer<'_>) -> Result<()> {
    let inputs = (0..it.operator.inputs.len().max(1)).map(|place| it.input(place));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let first = it.ty(inputs[0]).shape.clone();
    let along = axis(it.option(concatenation::AXIS, 0_i32)?.into(), first.len())?;
    ensure!(
        it.option::<u8>(concatenation::FUSED_ACTIVATION_FUNCTION, 0)? == activation::NONE,
        "a concatenation cannot have a fused activation"
    );
    let mut shape = Vec::from_iter(first.iter().map(|&length| i64::from(length)));
    for other in inputs[1..].iter().map(|&input| &it.ty(input).shape) {
        let agrees = |axis| axis == along || first[axis] == other[axis];
        let fits = other.len() == first.len() && (0..first.len()).all(agrees);
        ensure!(fits, Mismatch(format!("{first:?} and {other:?} do not join along axis {along}")));
        shape[along] += i64::from(other[along]);
    }
    let output = it.output(&shape)?;
    ensure!(
        inputs.iter().all(|&input| it.quantisation(input) == it.quantisation(output)),
        "a concatenation's tensors differ in scale or zero point"
    );
    it.push(Op::Concatenate { axis: along }, &inputs, output)
}
