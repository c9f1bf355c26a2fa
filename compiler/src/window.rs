//! How a window slides along one axis.

use crate::Error;

/// One axis of a convolution's or a pool's input, and of its window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The input's length.
    pub size: u32,
    /// How many places the window takes.
    pub taps: u32,
    /// The step from one window to the next.
    pub stride: u32,
    /// The step from one tap to the next.
    pub dilation: u32,
    /// The padding ahead of the input, and after it.
    pub padding: [u32; 2],
}

impl Axis {
    /// An axis whose every place is a window of its own.
    pub const fn plain(size: u32) -> Self {
        Self { size, taps: 1, stride: 1, dilation: 1, padding: [0, 0] }
    }

    /// How many windows fit.
    pub fn outputs(&self) -> Result<u32, Error> {
        if [self.size, self.taps, self.stride, self.dilation].contains(&0) {
            return Err(Error::Empty);
        } else if self.padding.iter().any(|&pad| pad > 255 || u64::from(pad) >= self.span(1)) {
            return Err(Error::Padding);
        }
        let padded =
            self.size.checked_add(self.padding[0] + self.padding[1]).ok_or(Error::Tensor)?;
        let slack = u32::try_from(self.span(1)).ok().and_then(|span| padded.checked_sub(span));
        Ok(slack.ok_or(Error::Empty)? / self.stride + 1)
    }

    /// How many places this many windows in a row cover, padding included.
    pub(crate) fn span(&self, windows: u32) -> u64 {
        u64::from(windows - 1) * u64::from(self.stride)
            + u64::from(self.taps - 1) * u64::from(self.dilation)
            + 1
    }

    /// What some windows cover: the start and length of the part in the input, and the padding
    /// around that.
    pub(crate) fn cover(&self, (first, windows): (u32, u32)) -> ((u32, u32), [u32; 2]) {
        let start = first * self.stride;
        let end = start + (windows - 1) * self.stride + (self.taps - 1) * self.dilation + 1;
        let [from, to] =
            [start, end].map(|place| place.clamp(self.padding[0], self.padding[0] + self.size));
        ((from - self.padding[0], to - from), [from - start, end - to])
    }
}

/// Halves `sizes`, the first before the next, until they `fit`.
pub(crate) fn shrink<const N: usize>(
    mut sizes: [u32; N],
    fit: impl Fn([u32; N]) -> bool,
) -> Result<[u32; N], Error> {
    while !fit(sizes) {
        let size = sizes.iter_mut().find(|size| **size > 1).ok_or(Error::Window)?;
        *size = size.div_ceil(2);
    }
    Ok(sizes)
}

/// Whether one transfer can bring in what this many windows cover, into one bank.
pub(crate) fn patch_fits(y: &Axis, x: &Axis, [lines, columns, channels]: [u32; 3]) -> bool {
    let places = y.span(lines).saturating_mul(x.span(columns));
    places <= 0xffff && places * u64::from(channels) <= crate::program::BANK.into()
}
