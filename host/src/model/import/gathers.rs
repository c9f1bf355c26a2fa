//! Operators that pick elements by lists of indices, and resizing.

use anyhow::{Context, Result, ensure};
use firstlight_compiler::graph::Op;
use firstlight_protocol::bundle::{CpuOp, ElementType};
use firstlight_tflite::schema::{gather, mirror_pad, resize_bilinear, resize_nearest};

use super::functions::rounded;
use super::importer::{ANY, INDICES, Importer, QUANTISED};
use super::nodes::steps;
use super::reasons::Mismatch;
use super::shapes::{axis, grown};

impl Importer<'_> {
    /// Indexes `depth` axes from `along` on. The first `shared` axes are those of the indices too.
    fn gather(
        &mut self,
        [input, indices, output]: [usize; 3],
        [shared, along, depth]: [usize; 3],
    ) -> Result<()> {
        let shape = self.shape(input);
        let [batches, outer, inner] =
            [..shared, ..along, ..shape.len()].map(|it| shape[it].iter().product::<u32>());
        let lengths = shape[along..along + depth].to_vec();
        let bytes =
            inner / outer / lengths.iter().product::<u32>() * self.ty(input).element.bytes();
        let op = CpuOp::Gather { batches, outer: outer / batches, lengths, bytes };
        self.push(Op::Cpu(op), &[input, indices], output)
    }

    /// For each axis whose length differs in `output`, `source` gives the place that one comes from.
    fn resample(
        &mut self,
        mut input: usize,
        output: usize,
        source: impl Fn(usize, u32) -> i64,
    ) -> Result<()> {
        let mut shape = self.shape(input);
        for (along, length) in self.shape(output).into_iter().enumerate() {
            let places = Vec::from_iter((0..length).map(|at| source(along, at)));
            if !places.iter().copied().eq(0..shape[along].into()) {
                let indices = self.constant(ElementType::Int32, &places, 1)?;
                shape[along] = length;
                let next = self.temporary_like(input, &shape)?;
                self.gather([std::mem::replace(&mut input, next), indices, next], [0, along, 1])?;
            }
        }
        self.push(Op::Reshape, &[input], output)
    }

    /// The shapes of an image, and of it at the size that the second input gives.
    fn resized(&self, input: usize) -> Result<[[u32; 4]; 2]> {
        let (from @ [batch, _, _, depth], size) = (self.image(input)?, self.lengths(1, 2)?);
        Ok([from, [batch, size[0], size[1], depth]])
    }
}

fn along(
    it: &mut Importer<'_>,
    [input, indices]: [usize; 2],
    along: usize,
    shared: usize,
) -> Result<()> {
    let (shape, listed) = (it.shape(input), it.shape(indices));
    ensure!(
        shared <= along && listed.get(..shared) == shape.get(..shared),
        Mismatch(format!(
            "{shape:?} and {listed:?} do not share {shared} axes ahead of axis {along}"
        ))
    );
    let output =
        it.output_like(input, &[&shape[..along], &listed[shared..], &shape[along + 1..]].concat())?;
    it.gather([input, indices, output], [shared, along, 1])
}

pub(super) fn gather(it: &mut Importer<'_>) -> Result<()> {
    let tensors = [it.input_of(0, ANY)?, it.input_of(1, INDICES)?];
    let [rank, listed] = tensors.map(|tensor| it.shape(tensor).len());
    let shared = it.option(gather::BATCH_DIMS, 0_i32)?;
    let shared = axis(shared.into(), listed + usize::from(shared >= 0)).context("batch_dims")?;
    along(it, tensors, axis(it.option(gather::AXIS, 0_i32)?.into(), rank)?, shared)
}

pub(super) fn embedding(it: &mut Importer<'_>) -> Result<()> {
    let tensors = [it.input_of(1, ANY)?, it.input_of(0, INDICES)?];
    along(it, tensors, axis(0, it.shape(tensors[0]).len())?, 0)
}

pub(super) fn by_coordinates(it: &mut Importer<'_>) -> Result<()> {
    let (input, indices) = (it.input_of(0, ANY)?, it.input_of(1, INDICES)?);
    let (shape, mut listed) = (it.shape(input), it.shape(indices));
    let depth = listed.pop().map(|it| it as usize).filter(|&it| it <= shape.len());
    let depth = depth.context("its indices do not suit its input's axes")?;
    let output = it.output_like(input, &[&listed, &shape[depth..]].concat())?;
    it.gather([input, indices, output], [0, 0, depth])
}

pub(super) fn mirror(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input_of(0, ANY)?;
    let shape = it.shape(input);
    let amounts = it.lengths(1, 2 * shape.len())?;
    // SYMMETRIC repeats the edge, and REFLECT does not.
    let (sides, repeats) = (amounts.as_chunks().0, it.flag(mirror_pad::MODE)?);
    let fits = shape
        .iter()
        .zip(sides)
        .all(|(length, &[before, after])| before.max(after) < length + u32::from(repeats));
    ensure!(fits, Mismatch("the padding is wider than what it mirrors".into()));
    let output = it.output_like(input, &grown(&shape, sides))?;
    it.resample(input, output, |axis, at| {
        let (at, last) = (i64::from(at) - i64::from(sides[axis][0]), i64::from(shape[axis]) - 1);
        match at {
            ..0 => -at - i64::from(repeats),
            _ => at.min(2 * last + i64::from(repeats) - at),
        }
    })
}

pub(super) fn nearest(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input_of(0, ANY)?;
    let [from, to] = it.resized(input)?;
    let output = it.output_like(input, &to)?;
    let aligns = it.flag(resize_nearest::ALIGN_CORNERS)?;
    let centre = if it.flag(resize_nearest::HALF_PIXEL_CENTERS)? { 0.5 } else { 0.0 };
    let source = |axis: usize, at: u32| {
        let ends = u32::from(aligns && to[axis] > 1);
        let place = (at as f32 + centre) * ((from[axis] - ends) as f32 / (to[axis] - ends) as f32);
        let place =
            rounded(if aligns { place } else { place.floor() }).min(i64::from(from[axis]) - 1);
        if matches!(axis, 1 | 2) { place } else { at.into() }
    };
    // Where each pixel is only repeated, that is a walk, which the NPU can do.
    let times = [1, 2].map(|axis| (to[axis] / from[axis]).max(1));
    let repeats = |axis: usize| {
        to[axis] == from[axis] * times[axis - 1]
            && (0..to[axis]).all(|at| source(axis, at) == i64::from(at / times[axis - 1]))
    };
    if repeats(1) && repeats(2) {
        let own = steps(&from);
        return it.copy(
            input,
            0,
            &[own[0], own[1], (times[0], 0), own[2], (times[1], 0), own[3]],
            output,
        );
    }
    it.resample(input, output, source)
}

pub(super) fn bilinear(it: &mut Importer<'_>) -> Result<()> {
    let input = it.input(0, QUANTISED)?;
    let output = it.output(input, &it.resized(input)?[1])?;
    let align_corners = it.flag(resize_bilinear::ALIGN_CORNERS)?;
    let half_pixel_centers = it.flag(resize_bilinear::HALF_PIXEL_CENTERS)?;
    ensure!(
        !(align_corners && half_pixel_centers),
        "it has both align_corners and half_pixel_centers"
    );
    it.push(Op::Cpu(CpuOp::Resize { align_corners, half_pixel_centers }), &[input], output)
}
