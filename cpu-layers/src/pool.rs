//! Maximum and average pooling.

use core::ops::Range;

use firstlight_compiler::{Axis, Pool};

use crate::fixed_point::clamped;
use crate::{Pace, Result};

/// The part of the input that a window covers. Padding counts for nothing.
fn covered(axis: &Axis, window: usize) -> Range<usize> {
    let (start, before) = (window * axis.stride as usize, axis.padding[0] as usize);
    let inside = |at: usize| at.saturating_sub(before).min(axis.size as usize);
    inside(start)..inside(start + axis.taps as usize)
}

pub(crate) fn pool(op: &Pool, input: &[u8], output: &mut [u8], pace: &Pace<'_>) -> Result<()> {
    let Pool { y, x, channels, average, limits } = op;
    let [height, width, channels] = [y.size, x.size, *channels].map(|it| it as usize);
    let [rows, columns] = [y.outputs()?, x.outputs()?].map(|it| it as usize);
    for (pixel, results) in output.chunks_mut(channels).enumerate() {
        let image = &input[pixel / (rows * columns) * height * width * channels..];
        let (down, across) = (covered(y, pixel / columns % rows), covered(x, pixel % columns));
        let count = i64::try_from(down.len() * across.len())?.max(1);
        for (channel, result) in results.iter_mut().enumerate() {
            let (mut sum, mut highest) = (0, i8::MIN);
            for row in down.clone() {
                pace.advance(across.len());
                for column in across.clone() {
                    let value = image[(row * width + column) * channels + channel].cast_signed();
                    (sum, highest) = (sum + i64::from(value), highest.max(value));
                }
            }
            let pooled = match average {
                true => (sum + sum.signum() * (count / 2)) / count,
                false => highest.into(),
            };
            *result = clamped(pooled, *limits);
        }
    }
    Ok(())
}
