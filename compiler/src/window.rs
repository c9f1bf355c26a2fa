//! How a window slides along one axis.

use crate::error::Error;
use crate::sram::Sram;
use crate::tile::{Shape, Span};

/// One axis of a convolution's or a pool's input, and of its window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The input's length.
    pub size: u32,
    /// How many elements the window takes.
    pub taps: u32,
    /// The step from one window to the next.
    pub stride: u32,
    /// The step from one tap to the next.
    pub dilation: u32,
    /// The padding ahead of the input, and after it.
    pub padding: [u32; 2],
}

impl Axis {
    /// An axis whose every element is a window of its own.
    pub const fn plain(size: u32) -> Self {
        Self { size, taps: 1, stride: 1, dilation: 1, padding: [0, 0] }
    }

    /// How many windows fit.
    pub fn outputs(&self) -> Result<u32, Error> {
        if [self.size, self.taps, self.stride, self.dilation].contains(&0) {
            return Err(Error::Empty);
        } else if self.padding.iter().any(|&pad| pad > 255 || u64::from(pad) >= self.extent(1)) {
            return Err(Error::Padding);
        }
        let padded =
            self.size.checked_add(self.padding[0] + self.padding[1]).ok_or(Error::Tensor)?;
        let slack = u32::try_from(self.extent(1)).ok().and_then(|it| padded.checked_sub(it));
        Ok(slack.ok_or(Error::Empty)? / self.stride + 1)
    }

    /// The length that this many consecutive windows cover, padding included.
    fn extent(&self, windows: u32) -> u64 {
        u64::from(windows - 1) * u64::from(self.stride)
            + u64::from(self.taps - 1) * u64::from(self.dilation)
            + 1
    }

    /// What these windows cover.
    pub(crate) fn footprint(&self, windows: Span) -> Footprint {
        let [before, _] = self.padding;
        let start = windows.start * self.stride;
        let end = start + (windows.len - 1) * self.stride + (self.taps - 1) * self.dilation + 1;
        let [from, to] = [start, end].map(|index| index.clamp(before, before + self.size));
        let padding = Padding { before: from - start, after: end - to };
        Footprint { inside: Span { start: from - before, len: to - from }, padding }
    }
}

/// The padding at the two ends of an axis.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Padding {
    pub before: u32,
    pub after: u32,
}

impl Padding {
    /// The length of an axis with this padding.
    pub(crate) fn around(self, len: u32) -> u32 {
        self.before + len + self.after
    }
}

/// The padding of an image's rows, and of its columns.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Margins {
    pub y: Padding,
    pub x: Padding,
}

impl Margins {
    pub(crate) fn of(y: &Axis, x: &Axis) -> Self {
        let [y, x] = [y.padding, x.padding].map(|[before, after]| Padding { before, after });
        Self { y, x }
    }

    /// The shape of an image with these margins.
    pub(crate) fn around(self, image: Shape) -> Shape {
        Shape { rows: self.y.around(image.rows), columns: self.x.around(image.columns), ..image }
    }
}

/// The part of an input's axis that some windows cover, and the padding that they cover too.
pub(crate) struct Footprint {
    pub inside: Span,
    pub padding: Padding,
}

/// Whether one transfer can bring the input of this many windows and channels into one buffer.
pub(crate) fn patch_fits(y: &Axis, x: &Axis, windows: Shape, sram: Sram) -> bool {
    let pixels = y.extent(windows.rows).saturating_mul(x.extent(windows.columns));
    pixels <= 0xffff && pixels * u64::from(windows.channels) <= sram.buffer.into()
}
