//! How a window slides over an image.

use firstlight_tflite::schema::{padding, window};

use crate::call::Call;
use crate::{Reason, Result, require};

/// One axis of an image, and of the window.
#[derive(Clone, Copy)]
pub(crate) struct Slide {
    /// How many places the window stops at.
    pub stops: usize,
    length: usize,
    taps: usize,
    stride: usize,
    dilation: usize,
    /// The padding ahead of the image.
    before: usize,
}

/// An option that is a window's side, a stride or a dilation.
pub(crate) fn step(call: &Call<'_>, field: u16, default: i32) -> Result<usize> {
    let step = u16::try_from(call.operator.option(field, default)?).ok();
    step.filter(|&step| step > 0).map(usize::from).ok_or(Reason::Unsupported)
}

impl Slide {
    /// Down and across.
    pub(crate) fn both(
        call: &Call<'_>,
        lengths: [usize; 2],
        taps: [usize; 2],
        dilations: [usize; 2],
    ) -> Result<[Self; 2]> {
        let slide = |axis: usize, stride: usize| {
            let (length, taps, dilation) = (lengths[axis], taps[axis], dilations[axis]);
            let span = (taps - 1) * dilation + 1;
            let stops = match call.code(window::PADDING)? {
                padding::SAME => length.div_ceil(stride),
                padding::VALID => (length + 1).saturating_sub(span).div_ceil(stride),
                _ => return Err(Reason::Unsupported),
            };
            require(stops > 0, Reason::Shape)?;
            let before = ((stops - 1) * stride + span).saturating_sub(length) / 2;
            Ok(Self { stops, length, taps, stride, dilation, before })
        };
        Ok([
            slide(0, step(call, window::STRIDE_H, 0)?)?,
            slide(1, step(call, window::STRIDE_W, 0)?)?,
        ])
    }

    /// The taps of one stop that lie inside the image, each with its place there.
    fn inside(self, stop: usize) -> impl Iterator<Item = (usize, usize)> {
        let start = stop * self.stride;
        let tap_at = |place: usize| place.saturating_sub(start).div_ceil(self.dilation);
        let taps = tap_at(self.before)..tap_at(self.before + self.length).min(self.taps);
        taps.map(move |tap| (tap, start + tap * self.dilation - self.before))
    }
}

/// The windows of a batch of images, in the order of the output. Each yields the taps that lie
/// inside its image: their numbers in the window, and their pixels' numbers in the batch.
pub(crate) fn windows(
    batch: usize,
    [down, across]: [Slide; 2],
) -> impl Iterator<Item = impl Iterator<Item = (usize, usize)>> {
    (0..batch * down.stops * across.stops).map(move |window| {
        let (row, column) = (window / across.stops, window % across.stops);
        let (image, row) = (row / down.stops, row % down.stops);
        down.inside(row).flat_map(move |(tap_y, y)| {
            across.inside(column).map(move |(tap_x, x)| {
                (tap_y * across.taps + tap_x, (image * down.length + y) * across.length + x)
            })
        })
    })
}
