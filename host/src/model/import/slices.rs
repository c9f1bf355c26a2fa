//! Operators that cut parts out of a tensor. Each part is one walk over it.

use anyhow::{Context, Result, bail, ensure};
use firstlight_compiler::graph::Source;
use firstlight_tflite::schema::{split, strided_slice, unpack};

use super::importer::{ANY, Importer};
use super::nodes::steps;
use super::reasons::Mismatch;
use super::shapes::axis;

/// The places that a part takes along one axis.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub first: i64,
    pub step: i64,
    pub count: i64,
}

impl Cut {
    pub(super) fn run(first: u32, count: u32) -> Self {
        Self { first: first.into(), step: 1, count: count.into() }
    }
}

impl Importer<'_> {
    pub(super) fn cut_into(&mut self, input: usize, cuts: &[Cut], output: usize) -> Result<()> {
        let (mut start, mut walk) = (0, Vec::new());
        for (&Cut { first, step, count }, (length, stride)) in
            cuts.iter().zip(steps(&self.shape(input)))
        {
            let is_inside = |at: i64| (0..length.into()).contains(&at);
            ensure!(
                is_inside(first) && is_inside(first + (count - 1) * step),
                Mismatch("the slice reaches past its input".into())
            );
            start += first * stride;
            walk.push((count.try_into()?, step * stride));
        }
        self.copy(input, start, &walk, output)
    }

    /// Makes a part the output at `place`.
    fn cut(&mut self, input: usize, cuts: &[Cut], place: usize, shape: &[i64]) -> Result<()> {
        // Arithmetic on shapes may take none of a list.
        if shape == [0] && self.graph.tensors[input].constant().is_some() {
            let output = self.output_as_stored(place, ANY, &[1])?;
            let tensor = &mut self.graph.tensors[output];
            (tensor.ty.shape, tensor.source) = (vec![0], Some(Source::Constant(&[][..])));
            return Ok(());
        }
        let output = self.output_of(place, &[&self.ty(input).element.to_string()], shape)?;
        self.cut_into(input, cuts, output)
    }

    fn whole(&self, input: usize) -> Vec<Cut> {
        self.ty(input).shape.iter().map(|&length| Cut::run(0, length)).collect()
    }

    /// Cuts an axis into these lengths, one for each output, or drops it.
    fn split(
        &mut self,
        input: usize,
        along: usize,
        lengths: &[i64],
        drops_axis: bool,
    ) -> Result<()> {
        let mut cuts = self.whole(input);
        let total = lengths.iter().copied().fold(0, i64::saturating_add);
        ensure!(
            lengths.len() == self.operator.outputs.len() && total == cuts[along].count,
            Mismatch(format!(
                "{} cannot make {lengths:?} of {}",
                self.operator.name, cuts[along].count
            ))
        );
        for (place, &length) in lengths.iter().enumerate() {
            cuts[along].count = length;
            let kept = cuts.iter().enumerate().filter(|&(axis, _)| !drops_axis || axis != along);
            self.cut(input, &cuts, place, &Vec::from_iter(kept.map(|(_, cut)| cut.count)))?;
            cuts[along].first += length;
        }
        Ok(())
    }

    /// The number of outputs, which the option `field` has to give too.
    fn output_count(&self, field: u16) -> Result<u32> {
        let count = self.option(field, 0_u32)?;
        ensure!(
            count > 0 && count as usize == self.operator.outputs.len(),
            "its options do not count its outputs"
        );
        Ok(count)
    }

    /// The axis of `input` that the input at `place` names.
    fn named_axis(&self, input: usize, place: usize) -> Result<usize> {
        let [named] = self.integers(place)?[..] else { bail!("there has to be one axis") };
        axis(named, self.shape(input).len())
    }
}

pub(super) fn split(it: &mut Importer<'_>) -> Result<()> {
    let (input, count) = (it.input_of(1, ANY)?, it.output_count(split::NUM_SPLITS)?);
    let along = it.named_axis(input, 0)?;
    it.split(input, along, &vec![(it.shape(input)[along] / count).into(); count as usize], false)
}

pub(super) fn split_by_sizes(it: &mut Importer<'_>) -> Result<()> {
    let (input, mut lengths) = (it.input_of(0, ANY)?, it.integers(1)?);
    let along = it.output_count(split::NUM_SPLITS).and(it.named_axis(input, 2))?;
    let rest =
        lengths.iter().copied().fold(i64::from(it.shape(input)[along]) - 1, i64::saturating_sub);
    if let Some(open) = lengths.iter_mut().find(|length| **length == -1) {
        *open = rest;
    }
    it.split(input, along, &lengths, false)
}

pub(super) fn unpack(it: &mut Importer<'_>) -> Result<()> {
    let (input, count) = (it.input_of(0, ANY)?, it.output_count(unpack::NUM)?);
    let along = axis(it.option(unpack::AXIS, 0_i32)?.into(), it.shape(input).len())?;
    it.split(input, along, &vec![1; count as usize], true)
}

pub(super) fn reverse(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input_of(0, ANY)?;
    let mut cuts = it.whole(input);
    for each in it.integers(1)? {
        let cut = &mut cuts[axis(each, it.shape(input).len())?];
        (cut.first, cut.step) = (cut.count - 1, -1);
    }
    it.cut(input, &cuts, 0, &Vec::from_iter(cuts.iter().map(|cut| cut.count)))
}

pub(super) fn slice(it: &mut Importer<'_>) -> Result<()> {
    let (input, sizes) = (it.input_of(0, ANY)?, it.integers(2)?);
    let mut cuts = it.whole(input);
    ensure!(sizes.len() == cuts.len(), "the sizes do not match the input's axes");
    for ((cut, first), size) in cuts.iter_mut().zip(it.lengths(1, sizes.len())?).zip(sizes) {
        cut.first = first.into();
        cut.count = if size == -1 { cut.count - cut.first } else { size };
    }
    it.cut(input, &cuts, 0, &Vec::from_iter(cuts.iter().map(|cut| cut.count)))
}

pub(super) fn strided(it: &mut Importer<'_>) -> Result<()> {
    use strided_slice::{
        BEGIN_MASK, ELLIPSIS_MASK, END_MASK, NEW_AXIS_MASK, OFFSET, SHRINK_AXIS_MASK,
    };
    let input = it.input_of(0, ANY)?;
    let (begins, ends, strides) = (it.integers(1)?, it.integers(2)?, it.integers(3)?);
    let entries = begins.len();
    ensure!(
        entries <= 16 && [ends.len(), strides.len()] == [entries; 2],
        "its bounds and strides do not match"
    );
    let has = |mask, entry: usize| it.option(mask, 0_u32).map(|mask| mask >> entry & 1 == 1);
    let (mut cuts, mut shape, mut next) = (it.whole(input), Vec::new(), 0);
    for entry in 0..entries {
        if has(ELLIPSIS_MASK, entry)? {
            let later =
                (entry + 1..entries).filter(|&later| has(NEW_AXIS_MASK, later).is_ok_and(|it| !it));
            let skipped = cuts.get(next..cuts.len().saturating_sub(later.count()));
            let skipped = skipped.context("it slices more axes than its input has")?;
            shape.extend(skipped.iter().map(|cut| cut.count));
            next += skipped.len();
            continue;
        } else if has(NEW_AXIS_MASK, entry)? {
            shape.push(1);
            continue;
        }
        let cut = cuts.get_mut(next).context("it slices more axes than its input has")?;
        let (length, step) = (cut.count, strides[entry]);
        ensure!((1..1 << 31).contains(&step.unsigned_abs()), "a stride is 0, or huge");
        // Backwards, the places run from the last to one before the first.
        let back = i64::from(step < 0);
        let place = |at: i64| if at < 0 { at + length } else { at }.clamp(-back, length - back);
        let [from, to] = if step < 0 { [length - 1, -1] } else { [0, length] };
        let first = if has(BEGIN_MASK, entry)? { from } else { place(begins[entry]) };
        let end = match (has(SHRINK_AXIS_MASK, entry)?, it.flag(OFFSET)?, has(END_MASK, entry)?) {
            (true, ..) => None,
            (_, true, true) => bail!("offset needs an end that is a length"),
            (_, true, false) => Some(first.saturating_add(ends[entry])),
            (_, false, true) => Some(to),
            (_, false, false) => Some(place(ends[entry])),
        };
        let count = end.map(|end| {
            (end.saturating_sub(first).saturating_add(step - step.signum()) / step).max(0)
        });
        *cut = Cut { first, step, count: count.unwrap_or(1) };
        shape.extend(count);
        next += 1;
    }
    shape.extend(cuts[next..].iter().map(|cut| cut.count));
    it.cut(input, &cuts, 0, &shape)
}
