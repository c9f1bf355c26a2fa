//! Operators that change a tensor's shape, pad it, or join it to others.

use std::iter;

use anyhow::{Context, Result, bail, ensure};
use firstlight_compiler::graph::Op;
use firstlight_protocol::bundle::ElementType;
use firstlight_tflite::schema::{activation, concatenation, pack, reshape, squeeze};

use super::functions::rounded;
use super::importer::{ANY, Importer};
use super::reasons::Mismatch;

/// The most axes that LiteRT takes from an option.
const MAX_LISTED: usize = 8;

/// A negative one counts from the end.
pub(super) fn axis(axis: i64, rank: usize) -> Result<usize> {
    let from_start = if axis < 0 { axis + i64::try_from(rank)? } else { axis };
    let found = usize::try_from(from_start).ok().filter(|&axis| axis < rank);
    found.with_context(|| format!("a tensor of {rank} axes has no axis {axis}"))
}

/// The shape that two broadcast to.
pub(super) fn broadcast(a: &[u32], b: &[u32]) -> Result<Vec<u32>> {
    let length = |shape: &[u32], back: usize| shape.iter().rev().nth(back).copied().unwrap_or(1);
    let pairs = (0..a.len().max(b.len())).rev().map(|back| (length(a, back), length(b, back)));
    ensure!(
        pairs.clone().all(|(a, b)| a == b || a.min(b) == 1),
        Mismatch(format!("{a:?} and {b:?} do not broadcast"))
    );
    Ok(pairs.map(|(a, b)| a.max(b)).collect())
}

/// A shape with an amount before and after each axis.
pub(super) fn grown(shape: &[u32], sides: &[[u32; 2]]) -> Vec<i64> {
    let length = |(&length, &[before, after]): (&u32, &[u32; 2])| -> i64 {
        [before, length, after].map(i64::from).iter().sum()
    };
    shape.iter().zip(sides).map(length).collect()
}

impl Importer<'_> {
    /// A tensor's scale and zero point.
    fn quantisation(&self, tensor: usize) -> (f32, i32) {
        (self.ty(tensor).scale, self.ty(tensor).zero_point)
    }

    fn reshape(&mut self, input: usize, shape: &[impl Into<i64> + Copy]) -> Result<()> {
        let output = self.output_like(input, shape)?;
        let (from, to) = (self.ty(input), self.ty(output));
        ensure!(
            from.count() == to.count(),
            Mismatch(format!(
                "{} cannot make {:?} of {:?}",
                self.operator.name, to.shape, from.shape
            ))
        );
        self.push(Op::Reshape, &[input], output)
    }

    /// Fills `output` with the input among elements of `value`, or else of the output's zero point.
    fn pad_into(
        &mut self,
        input: usize,
        sides: &[[u32; 2]],
        value: Option<i64>,
        output: usize,
    ) -> Result<()> {
        let (width, value) =
            (self.ty(output).element.bytes(), value.unwrap_or(self.ty(output).zero_point.into()));
        if width > 1 && value != 0 {
            return self.pad_by_joining(input, sides, value, output);
        }
        let mut before = Vec::from_iter(sides.iter().map(|side| side[0]));
        let Some(last) = before.last_mut() else { return self.push(Op::Reshape, &[input], output) };
        *last *= width;
        let value = value.try_into().ok().context("a tensor's zero point does not fit its type")?;
        self.push_on_bytes(Op::Pad { before, value }, &[input], output)
    }

    /// The NPU pads with one byte, so wider values are constants that are joined on, axis by axis.
    fn pad_by_joining(
        &mut self,
        mut input: usize,
        sides: &[[u32; 2]],
        value: i64,
        output: usize,
    ) -> Result<()> {
        for (axis, &[before, after]) in sides.iter().enumerate().filter(|it| *it.1 != [0; 2]) {
            let (mut shape, mut parts) = (self.shape(input), vec![input]);
            let whole = before + shape[axis] + after;
            for (place, amount) in [(1, after), (0, before)].into_iter().filter(|it| it.1 > 0) {
                shape[axis] = amount;
                let margin = self.temporary_like(input, &shape)?;
                self.fill(margin, iter::repeat_n(value, self.ty(margin).count() as usize))?;
                parts.insert(place, margin);
            }
            shape[axis] = whole;
            input = self.temporary_like(input, &shape)?;
            self.push_on_bytes(Op::Concatenate { axis }, &parts, input)?;
        }
        self.push(Op::Reshape, &[input], output)
    }

    /// A new tensor, with the input among elements of `value`, or else of its zero point.
    pub(super) fn padded(
        &mut self,
        input: usize,
        sides: &[[u32; 2]],
        value: Option<i64>,
    ) -> Result<usize> {
        if sides.as_flattened().iter().all(|&amount| amount == 0) {
            return Ok(input);
        }
        let output = self.temporary_like(input, &grown(&self.shape(input), sides))?;
        self.pad_into(input, sides, value, output).map(|()| output)
    }

    /// All the inputs that have any elements, of which there has to be one.
    fn parts(&mut self) -> Result<Vec<usize>> {
        let is_empty = |place| {
            self.operand(place).is_ok_and(|it| self.graph.tensors[it].constant() == Some(&[]))
        };
        let places =
            Vec::from_iter((0..self.operator.inputs.len()).filter(|&place| !is_empty(place)));
        let kind = self.kind(*places.first().context("it has nothing to join")?)?;
        self.input_of(places[0], ANY)?;
        places.into_iter().map(|place| self.input_of(place, &[kind])).collect()
    }

    /// A part of a concatenation at the scale of the whole. LiteRT rescales only `uint8`, in `f32`.
    fn rescaled(&mut self, part: usize, whole: usize) -> Result<usize> {
        let (from @ (scale, zero), to) = (self.quantisation(part), self.quantisation(whole));
        match self.ty(part).element {
            _ if from == to => Ok(part),
            ElementType::Uint8Less128 => {
                let factor = scale * (1.0 / to.0);
                let entry = |byte: u8| {
                    let scaled =
                        rounded(f32::from(byte ^ 0x80) * factor + -(zero + 128) as f32 * factor);
                    (scaled + i64::from(to.1)).clamp(-128, 127).to_le_bytes()[0]
                };
                let output = self.temporary_like(whole, &self.shape(part))?;
                self.look_up(part, (0..=u8::MAX).map(entry).collect(), output).map(|()| output)
            }
            _ => bail!("a concatenation's tensors differ in scale or zero point"),
        }
    }

    /// The option with this number, which is a list.
    fn listed(&self, field: u16) -> Result<Vec<i64>> {
        let list = self.operator.list(field)?;
        ensure!(list.len() <= MAX_LISTED, "an option lists more than {MAX_LISTED} axes");
        Ok(list.iter().map(i64::from).collect())
    }

    /// The shape that a RESHAPE gives to this many elements.
    fn new_shape(&self, count: i64) -> Result<Vec<i64>> {
        // LiteRT takes the second input only if that is a list of int32, and otherwise `new_shape`.
        let given = self.has_operand(1).then(|| self.operand(1)).transpose()?;
        let is_list =
            |it: usize| self.model.tensors[it].kind == "int32" && self.ty(it).shape.len() == 1;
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

pub(super) fn reshape(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input_of(0, ANY)?;
    it.reshape(input, &it.new_shape(it.ty(input).count().into())?)
}

pub(super) fn squeeze(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input_of(0, ANY)?;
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

pub(super) fn expand_dims(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input_of(0, ANY)?;
    let mut shape = it.ty(input).shape.clone();
    let [new] = it.integers(1)?[..] else { bail!("there has to be one new axis") };
    shape.insert(axis(new, shape.len() + 1)?, 1);
    it.reshape(input, &shape)
}

pub(super) fn pad(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input_of(0, ANY)?;
    let amounts = it.lengths(1, 2 * it.shape(input).len())?;
    let sides = amounts.as_chunks().0;
    let output = it.output_like(input, &grown(&it.shape(input), sides))?;
    let mut value = None;
    if it.has_operand(2) {
        let tensor = it.input_of(2, &[it.kind(0)?])?;
        let is_alike =
            it.ty(tensor).count() == 1 && it.quantisation(tensor) == it.quantisation(output);
        let bytes = it.graph.tensors[tensor].constant().filter(|_| is_alike);
        let bytes = bytes.context(
            "the value to pad with has to be one constant, with the output's scale and zero point",
        )?;
        value = Some(it.ty(tensor).element.integer(bytes, 0));
    }
    it.pad_into(input, sides, value, output)
}

pub(super) fn concatenation(it: &mut Importer<'_>) -> Result<()> {
    let inputs = it.parts()?;
    let first = it.shape(inputs[0]);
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
    let output = it.output_like(inputs[0], &shape)?;
    let inputs =
        inputs.into_iter().map(|part| it.rescaled(part, output)).collect::<Result<Vec<_>>>()?;
    it.push_on_bytes(Op::Concatenate { axis: along }, &inputs, output)
}

pub(super) fn pack(it: &mut Importer<'_>) -> Result<()> {
    let inputs = it.parts()?;
    let count = it.option(pack::VALUES_COUNT, 0_u32)?;
    let is_counted = [inputs.len(), it.operator.inputs.len()] == [count as usize; 2];
    ensure!(is_counted, "its values_count is not the number of its inputs");
    let mut shape = it.shape(inputs[0]);
    ensure!(
        inputs.iter().all(|&input| it.shape(input) == shape),
        Mismatch("the inputs of a PACK differ in shape".into())
    );
    let along = axis(it.option(pack::AXIS, 0_i32)?.into(), shape.len() + 1)?;
    shape.insert(along, 1);
    let parts = inputs
        .iter()
        .map(|&input| it.reshaped(input, shape.clone()))
        .collect::<Result<Vec<_>>>()?;
    shape[along] = count;
    let output = it.output_like(inputs[0], &shape)?;
    it.push_on_bytes(Op::Concatenate { axis: along }, &parts, output)
}
