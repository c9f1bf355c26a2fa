//! Maximum and average pooling.

use core::ops::Range;

use firstlight_compiler::Axis;

use crate::{Input, Output, Result};

/// The part of the input that a window covers. Padding counts for nothing.
fn covered(axis: &Axis, window: usize) -> Range<usize> {
    let (start, before) = (window * axis.stride as usize, axis.padding[0] as usize);
    let inside = |at: usize| at.saturating_sub(before).min(axis.size as usize);
    inside(start)..inside(start + axis.taps as usize)
}

/// It works on the elements as the model has them, whatever their scales.
pub(crate) fn pool(
    [y, x]: [Axis; 2],
    average: bool,
    input: Input<'_>,
    mut to: Output<'_>,
) -> Result<()> {
    let [height, width, rows, columns] =
        [y.size, x.size, y.outputs()?, x.outputs()?].map(|it| it as usize);
    let (channels, [min, max], offset) =
        (input.row(), to.limits, i64::from(to.ty.element.offset()));
    for pixel in 0..to.ty.count() as usize / channels {
        let image = pixel / (rows * columns) * height;
        let (down, across) = (covered(&y, pixel / columns % rows), covered(&x, pixel % columns));
        let count = i64::try_from(down.len() * across.len())?.max(1);
        for channel in 0..channels {
            let (mut sum, mut highest) = (0, i64::MIN);
            for row in down.clone() {
                to.pace.advance(across.len());
                for column in across.clone() {
                    let value = input.at(((image + row) * width + column) * channels + channel);
                    (sum, highest) = (sum + value, highest.max(value));
                }
            }
            sum += offset * count;
            let mean = (sum + sum.signum() * (count / 2)) / count - offset;
            let pooled = if average { mean } else { highest };
            to.put(pixel * channels + channel, pooled.max(min).min(max));
        }
    }
    Ok(())
}
