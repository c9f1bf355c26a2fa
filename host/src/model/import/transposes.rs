//! Operators that put all of a tensor's elements into another order, or repeat them.

use anyhow::{Result, ensure};
use firstlight_tflite::schema::space_to_depth;

use super::importer::{ANY, Importer, checked};
use super::nodes::{Step, steps};
use super::reasons::Mismatch;
use super::shapes::{self, axis};
use super::slices::Cut;

/// The walk over a tensor of this shape whose axes come in this order.
fn permuted(shape: &[u32], order: impl IntoIterator<Item = usize>) -> Vec<Step> {
    let steps = steps(shape);
    order.into_iter().map(|axis| steps[axis]).collect()
}

impl Importer<'_> {
    /// Makes a walk from the input's first element the output.
    fn reorder(
        &mut self,
        input: usize,
        walk: &[Step],
        shape: &[impl Into<i64> + Copy],
    ) -> Result<()> {
        let output = self.output_like(input, shape)?;
        self.copy(input, 0, walk, output)
    }

    /// An image's lengths, and the option `block_size`.
    fn in_blocks(&self, input: usize) -> Result<([u32; 4], u32)> {
        let side = self.option(space_to_depth::BLOCK_SIZE, 0_u32)?;
        ensure!((1..=0xffff).contains(&side), "its block_size is 0, or huge");
        Ok((self.image(input)?, side))
    }

    /// The input, a block's length along each axis between the batch and the channels, and the
    /// amounts at the ends of all the axes.
    fn batch_blocks(&mut self) -> Result<(usize, Vec<u32>, Vec<[u32; 2]>)> {
        let input = self.input_of(0, ANY)?;
        let rank = self.shape(input).len();
        ensure!((3..=4).contains(&rank), "its input has to have 3 or 4 axes");
        let block = checked(self.lengths(1, rank - 2)?, self.ty(input).element)?;
        Ok((
            input,
            block,
            [&[[0; 2]], self.lengths(2, 2 * rank - 4)?.as_chunks().0, &[[0; 2]]].concat(),
        ))
    }
}

fn divide(length: u32, by: u32) -> Result<u32> {
    ensure!(
        length.is_multiple_of(by),
        Mismatch(format!("a length of {length} is no multiple of the block's {by}"))
    );
    Ok(length / by)
}

pub(super) fn transpose(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input_of(0, ANY)?;
    let shape = it.shape(input);
    let order = it
        .integers(1)?
        .into_iter()
        .map(|each| axis(each, shape.len()))
        .collect::<Result<Vec<_>>>()?;
    let is_permutation =
        order.len() == shape.len() && (0..shape.len()).all(|it| order.contains(&it));
    ensure!(is_permutation, "its permutation does not name each axis once");
    let walk = permuted(&shape, order);
    it.reorder(input, &walk, &Vec::from_iter(walk.iter().map(|step| step.0)))
}

pub(super) fn tile(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input_of(0, ANY)?;
    let own = steps(&it.shape(input));
    let axes = Vec::from_iter(
        it.lengths(1, own.len())?.into_iter().zip(own).map(|(times, step)| [(times, 0), step]),
    );
    let shape = axes.iter().map(|[times, own]| i64::from(times.0) * i64::from(own.0));
    it.reorder(input, axes.as_flattened(), &Vec::from_iter(shape))
}

/// Broadcasts the input at one place to the shape at another.
fn repeat(it: &mut Importer<'_>, value: usize, lengths: usize) -> Result<()> {
    let input = it.input_of(value, ANY)?;
    let (own, shape) = (it.shape(input), checked(it.integers(lengths)?, it.ty(input).element)?);
    ensure!(
        shapes::broadcast(&own, &shape)? == shape,
        Mismatch(format!("{own:?} is larger than {shape:?}"))
    );
    let mut walk = Vec::from_iter(shape.iter().map(|&length| (length, 0)));
    for (step, (length, stride)) in walk.iter_mut().rev().zip(steps(&own).into_iter().rev()) {
        step.1 = if length > 1 { stride } else { 0 };
    }
    it.reorder(input, &walk, &shape)
}

pub(super) fn broadcast(it: &mut Importer<'_>) -> Result<()> {
    repeat(it, 0, 1)
}

pub(super) fn fill(it: &mut Importer<'_>) -> Result<()> {
    ensure!(it.shape(it.operand(1)?).is_empty(), "its value has to be a single number");
    repeat(it, 1, 0)
}

pub(super) fn space_to_depth(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input_of(0, ANY)?;
    let ([batch, height, width, depth], side) = it.in_blocks(input)?;
    let (rows, columns) = (divide(height, side)?, divide(width, side)?);
    let walk = permuted(&[batch * rows, side, columns, side * depth], [0, 2, 1, 3]);
    it.reorder(input, &walk, &[batch, rows, columns, side * side * depth])
}

pub(super) fn depth_to_space(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input_of(0, ANY)?;
    let ([batch, height, width, depth], side) = it.in_blocks(input)?;
    let depth = divide(depth, side * side)?;
    let walk = permuted(&[batch * height, width, side, side * depth], [0, 2, 1, 3]);
    it.reorder(input, &walk, &[batch, height * side, width * side, depth])
}

pub(super) fn space_to_batch(it: &mut Importer<'_>) -> Result<()> {
    let (input, block, sides) = it.batch_blocks()?;
    let zero = it.ty(it.existing(it.operator.outputs.iter().next())?);
    let zero = zero.zero_point + zero.element.offset() - it.ty(input).element.offset();
    let input = it.padded(input, &sides, Some(zero.into()))?;
    let (mut shape, own) = (it.shape(input), steps(&it.shape(input)));
    let (mut within, mut between) = (Vec::new(), own.clone());
    for (axis, &side) in (1..).zip(&block) {
        (shape[axis], shape[0]) = (divide(shape[axis], side)?, shape[0] * side);
        within.push((side, own[axis].1));
        between[axis] = (shape[axis], own[axis].1 * i64::from(side));
    }
    it.reorder(input, &[within, between].concat(), &shape)
}

pub(super) fn batch_to_space(it: &mut Importer<'_>) -> Result<()> {
    let (input, block, crops) = it.batch_blocks()?;
    let mut shape = it.shape(input);
    shape[0] = divide(shape[0], block.iter().product())?;
    // The batch's axis is the block's axes, and then the real batch.
    let spatial = (0..block.len()).flat_map(|axis| [block.len() + 1 + axis, axis]);
    let order = [block.len()].into_iter().chain(spatial).chain([2 * block.len() + 1]);
    let walk = permuted(&[&block[..], &shape].concat(), order);
    shape[1..].iter_mut().zip(&block).for_each(|(length, side)| *length *= side);
    let whole = it.temporary_like(input, &shape)?;
    it.copy(input, 0, &walk, whole)?;
    let cut = |(length, [before, after]): (&u32, [u32; 2])| {
        Cut::run(before, length.saturating_sub(before + after))
    };
    let cuts = Vec::from_iter(shape.iter().zip(crops).map(cut));
    let output = it.output_like(input, &Vec::from_iter(cuts.iter().map(|cut| cut.count)))?;
    it.cut_into(whole, &cuts, output)
}
