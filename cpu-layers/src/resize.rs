//! Bilinear interpolation, which LiteRT does in `f32` for `uint8`, and in integers for the rest.

use core::num::Wrapping;

use crate::fixed_point::rounding_shift;
use crate::{Input, Output};

/// The two pixels around a sample along one axis, and the weight of the second.
struct Neighbours {
    pixels: [usize; 2],
    weight: f32,
    /// In 1024ths.
    steps: i64,
}

#[expect(clippy::cast_possible_truncation, reason = "a pixel's number fits")]
fn neighbours(
    [from, to]: [u32; 2],
    aligns: bool,
    centres: bool,
    in_floats: bool,
    at: u32,
) -> Neighbours {
    let ends = i64::from(aligns && to > 1);
    let (span, samples, at) = (i64::from(from) - ends, i64::from(to) - ends, i64::from(at));
    let (ratio, fixed_ratio) =
        (span as f32 / samples as f32, (1024 * span + samples / 2) / samples);
    let (place, fixed) = match centres {
        true => ((at as f32 + 0.5) * ratio - 0.5, at * fixed_ratio + fixed_ratio / 2 - 512),
        false => (at as f32 * ratio, at * fixed_ratio),
    };
    let pixels = match in_floats {
        true => [libm::floorf(place) as i64, libm::ceilf(place) as i64],
        false => [fixed / 1024, (fixed + 1023) / 1024],
    };
    let pixels @ [first, _] = pixels.map(|it| it.clamp(0, i64::from(from) - 1));
    Neighbours {
        pixels: pixels.map(|it| it as usize),
        weight: place - first as f32,
        steps: fixed - 1024 * first,
    }
}

pub(crate) fn bilinear(aligns: bool, centres: bool, input: Input<'_>, mut to: Output<'_>) {
    let (from, shape) = (&input.ty.shape, &to.ty.shape);
    let (channels, offset) = (input.row(), i64::from(input.ty.element.offset()));
    let along =
        |axis: usize, at| neighbours([from[axis], shape[axis]], aligns, centres, offset != 0, at);
    for pixel in 0..shape[0] * shape[1] * shape[2] {
        let (y, x) = (along(1, pixel / shape[2] % shape[1]), along(2, pixel % shape[2]));
        let image = (pixel / shape[2] / shape[1] * from[1]) as usize;
        let corners = [(0, 0), (1, 0), (0, 1), (1, 1)].map(|(row, column): (usize, usize)| {
            ((image + y.pixels[row]) * from[2] as usize + x.pixels[column]) * channels
        });
        let first = pixel as usize * channels;
        if input.ty.element.bytes() == 1 {
            let (corners, results) = (
                corners.map(|it| &input.bytes[it..][..channels]),
                &mut to.bytes[first..][..channels],
            );
            blend_bytes(corners, [&y, &x], offset != 0, results);
            to.pace.advance(channels);
            continue;
        }
        for channel in 0..channels {
            let values = corners.map(|corner| input.at(corner + channel));
            let [left, right] =
                [0, 2].map(|it| values[it] * (1024 - y.steps) + values[it + 1] * y.steps);
            to.put(first + channel, rounding_shift(left * (1024 - x.steps) + right * x.steps, 20));
        }
    }
}

/// Interpolates each channel of four 8-bit pixels. The loops have no branches, so they run in vectors.
#[expect(
    clippy::cast_possible_truncation,
    reason = "steps are few, and a result lies between the pixels"
)]
fn blend_bytes(
    [a, b, c, d]: [&[u8]; 4],
    [y, x]: [&Neighbours; 2],
    in_floats: bool,
    results: &mut [u8],
) {
    let channels = results.iter_mut().zip(a.iter().zip(b).zip(c.iter().zip(d)));
    if in_floats {
        let (v, u, real) = (y.weight, x.weight, |byte: &u8| f32::from(byte ^ 0x80));
        for (result, ((a, b), (c, d))) in channels {
            let left = real(a) * (1.0 - v) * (1.0 - u) + real(b) * v * (1.0 - u);
            *result = (left + real(c) * (1.0 - v) * u + real(d) * v * u + 0.5) as i32 as u8 ^ 0x80;
        }
        return;
    }
    let ([v, u], wide) = ([y, x].map(|it| Wrapping(it.steps as i32)), |byte: &u8| {
        Wrapping(i32::from(byte.cast_signed()))
    });
    let one = Wrapping(1024);
    for (result, ((a, b), (c, d))) in channels {
        let (left, right) = (wide(a) * (one - v) + wide(b) * v, wide(c) * (one - v) + wide(d) * v);
        let sum = left * (one - u) + right * u;
        *result = ((sum + Wrapping(1 << 19) + (sum >> 31)) >> 20).0 as u8;
    }
}
