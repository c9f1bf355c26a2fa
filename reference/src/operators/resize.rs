//! Resizing images.

use firstlight_tflite::schema::{resize_bilinear, resize_nearest};

use super::Output;
use super::picks::{lengths, picked};
use crate::call::Call;
use crate::{Reason, Result, require, shape};

/// The shapes of the input and of the output.
fn shapes(call: &Call<'_>) -> Result<[[usize; 4]; 2]> {
    let (from @ [batch, _, _, depth], size) = (call.input(0)?.lengths()?, lengths(call, 1, 2)?);
    let to = [batch, size[0], size[1], depth];
    require(!shape::checked(to)?.contains(&0), Reason::Shape).map(|()| [from, to])
}

/// The distance between the first and the last sample, in the input and in the output.
fn spans(from: usize, to: usize, align_corners: bool) -> (usize, usize) {
    if align_corners && to > 1 { (from - 1, to - 1) } else { (from, to) }
}

#[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
fn whole(real: f32) -> usize {
    real as usize
}

pub(crate) fn nearest(call: &Call<'_>) -> Output {
    let ([from, to], aligns) = (shapes(call)?, call.flag(resize_nearest::ALIGN_CORNERS)?);
    let centre = if call.flag(resize_nearest::HALF_PIXEL_CENTERS)? { 0.5 } else { 0.0 };
    picked(call, call.input(0)?, &to, |at, axis| {
        let (before, after) = spans(from[axis], to[axis], aligns);
        let place = (at[axis] as f32 + centre) * (before as f32 / after as f32);
        match axis {
            1 | 2 => whole(if aligns { libm::roundf(place) } else { place }).min(from[axis] - 1),
            _ => at[axis],
        }
    })
}

/// LiteRT interpolates `uint8` in `f32`, and the signed types in 1024ths of a pixel.
pub(crate) fn bilinear(call: &Call<'_>) -> Output {
    let ((input, _), [from, to]) = (call.quantised(0)?, shapes(call)?);
    let aligns = call.flag(resize_bilinear::ALIGN_CORNERS)?;
    let centres = call.flag(resize_bilinear::HALF_PIXEL_CENTERS)?;
    // The two neighbours along an axis, and how far past the first the sample is.
    let in_floats = |axis: usize, at: usize| {
        let (before, after) = spans(from[axis], to[axis], aligns);
        let (ratio, at) = (before as f32 / after as f32, at as f32);
        let place = if centres { (at + 0.5) * ratio - 0.5 } else { at * ratio };
        let ends =
            [libm::floorf(place), libm::ceilf(place)].map(|it| whole(it).min(from[axis] - 1));
        (ends, place - ends[0] as f32)
    };
    let in_integers = |axis: usize, at: usize| {
        let (before, after) = spans(from[axis], to[axis], aligns);
        let ratio = (1024 * before + after / 2) / after;
        let place =
            (at * ratio).cast_signed() + if centres { ratio.cast_signed() / 2 - 512 } else { 0 };
        let ends =
            [place, place + 1023].map(|it| (it.max(0).cast_unsigned() / 1024).min(from[axis] - 1));
        (ends, (place - 1024 * ends[0].cast_signed()) as i64)
    };
    let mut at = [0; 4];
    let elements = (0..shape::count(&to)).map(|_| {
        let [image, y, x, channel] = at;
        shape::advance(&to, &mut at);
        let corners = |[top, bottom]: [usize; 2], [left, right]: [usize; 2]| {
            [[top, left], [bottom, left], [top, right], [bottom, right]]
                .map(|[y, x]| input.at(shape::offset(&from, &[image, y, x, channel])))
        };
        if call.output.kind == "uint8" {
            let ((rows, v), (columns, u)) = (in_floats(1, y), in_floats(2, x));
            let [a, b, c, d] = corners(rows, columns).map(|it| it as f32);
            let sum = a * (1.0 - v) * (1.0 - u) + b * v * (1.0 - u) + c * (1.0 - v) * u + d * v * u;
            return whole(sum + 0.5).cast_signed() as i64;
        }
        let ((rows, v), (columns, u)) = (in_integers(1, y), in_integers(2, x));
        let [a, b, c, d] = corners(rows, columns);
        let sum = (a * (1024 - v) + b * v) * (1024 - u) + (c * (1024 - v) + d * v) * u;
        (sum + sum.signum() * (1 << 19)) / (1 << 20)
    });
    call.result(to, elements)
}
