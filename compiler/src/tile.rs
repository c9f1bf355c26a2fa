//! Shapes and tiles. The NPU's engines go through every tensor as rows, columns and channels.

use firstlight_hsi::instruction::Transfer;

use crate::error::Error;

/// An operand of an instruction is at most this many separate runs of bytes.
pub(crate) const MAX_RUNS: u32 = 1 << 16;

/// Consecutive indices along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: u32,
    pub len: u32,
}

impl Span {
    pub(crate) fn new(start: u32, len: u32) -> Self {
        Self { start, len }
    }

    pub(crate) fn whole(len: u32) -> Self {
        Self { start: 0, len }
    }

    pub(crate) fn end(self) -> u32 {
        self.start + self.len
    }

    pub(crate) fn shifted(self, by: u32) -> Self {
        Self { start: self.start + by, ..self }
    }

    pub(crate) fn scaled(self, by: u32) -> Self {
        Self { start: self.start * by, len: self.len * by }
    }

    /// Cuts it into pieces of `size`, and a shorter last one.
    pub(crate) fn split(self, size: u32) -> impl Iterator<Item = Self> {
        let piece = move |done| Self::new(self.start + done, size.min(self.len - done));
        (0..self.len.div_ceil(size)).map(move |number| piece(number * size))
    }

    /// The indices that both have, if there are any.
    pub(crate) fn intersection(self, other: Self) -> Option<Self> {
        let (start, end) = (self.start.max(other.start), self.end().min(other.end()));
        (start < end).then(|| Self { start, len: end - start })
    }
}

/// A value for each of the three axes, outermost first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axes<T> {
    pub rows: T,
    pub columns: T,
    pub channels: T,
}

/// The length of each axis. Channels count in bytes.
pub(crate) type Shape = Axes<u32>;
/// A box in a tensor.
pub(crate) type Tile = Axes<Span>;

impl<T> From<[T; 3]> for Axes<T> {
    fn from([rows, columns, channels]: [T; 3]) -> Self {
        Self { rows, columns, channels }
    }
}

impl<T> Axes<T> {
    pub(crate) fn map<U>(self, f: impl Fn(T) -> U) -> Axes<U> {
        Axes { rows: f(self.rows), columns: f(self.columns), channels: f(self.channels) }
    }

    pub(crate) fn zip_with<U, V>(self, other: Axes<U>, f: impl Fn(T, U) -> V) -> Axes<V> {
        let (rows, columns) = (f(self.rows, other.rows), f(self.columns, other.columns));
        Axes { rows, columns, channels: f(self.channels, other.channels) }
    }
}

impl Shape {
    /// A single run of bytes.
    pub(crate) fn flat(bytes: u32) -> Self {
        Self { rows: 1, columns: 1, channels: bytes }
    }

    /// The last two of a tensor's axes are its columns and channels, and all the others its rows.
    pub(crate) fn of(lengths: &[u32]) -> Self {
        let mut lengths = lengths.iter().rev().copied();
        let (channels, columns) = (lengths.next().unwrap_or(1), lengths.next().unwrap_or(1));
        Self { rows: lengths.product(), columns, channels }
    }

    pub(crate) fn volume(self) -> u32 {
        self.rows * self.columns * self.channels
    }

    /// Halves the rows, then the columns, then the channels, until the shape `fits`.
    pub(crate) fn shrink(self, fits: impl Fn(Self) -> bool) -> Result<Self, Error> {
        shrink([self.rows, self.columns, self.channels], |sizes| fits(sizes.into())).map(Self::from)
    }

    /// How many tiles of at most `size` cover it.
    pub(crate) fn tile_count(self, size: Self) -> u32 {
        self.zip_with(size, u32::div_ceil).volume()
    }

    /// The one of those tiles that has this number in row-major order.
    pub(crate) fn tile(self, size: Self, number: u32) -> Tile {
        let Self { columns, channels, .. } = self.zip_with(size, u32::div_ceil);
        let index = [number / channels / columns, number / channels % columns, number % channels];
        let start = size.zip_with(index.into(), |size, index: u32| size * index);
        let len = self.zip_with(start, |all, start| all - start).zip_with(size, u32::min);
        start.zip_with(len, Span::new)
    }

    /// All those tiles.
    pub(crate) fn tiles(self, size: Self) -> impl Iterator<Item = Tile> {
        (0..self.tile_count(size)).map(move |number| self.tile(size, number))
    }
}

impl Tile {
    pub(crate) fn shape(self) -> Shape {
        self.map(|span| span.len)
    }

    pub(crate) fn corner(self) -> Axes<u32> {
        self.map(|span| span.start)
    }
}

/// Halves `sizes`, the first before the next, until they fit.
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

/// A byte in system memory, as the NPU addresses it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DdrAddress {
    pub region: u32,
    pub offset: u32,
}

impl DdrAddress {
    pub(crate) fn start_of(region: u32) -> Self {
        Self { region, offset: 0 }
    }

    /// The transfer of a run of bytes from here on. Its SRAM address is left at 0.
    pub(crate) fn run(self, bytes: Span) -> Transfer {
        let (region, offset) = (self.region, self.offset + bytes.start);
        Transfer { region, offset, bytes: bytes.len, ..Transfer::default() }
    }

    /// The transfer of a tile of the tensor that starts here. In SRAM, the tile has no gaps.
    pub(crate) fn tile(self, tensor: Shape, Tile { rows, columns, channels }: Tile) -> Transfer {
        let pixel = rows.start * tensor.columns + columns.start;
        Transfer {
            x: columns.len,
            y: rows.len,
            ddr_x: tensor.channels,
            ddr_y: tensor.columns * tensor.channels,
            sram_x: channels.len,
            sram_y: columns.len * channels.len,
            ..self.run(channels.shifted(pixel * tensor.channels))
        }
    }
}

/// The same transfer of a tile with one run for each row, if its columns follow each other.
pub(crate) fn coalesce(transfer: Transfer) -> Transfer {
    let Transfer { bytes, x, ddr_x, sram_x, before_x, after_x, .. } = transfer;
    match [ddr_x, sram_x] == [bytes; 2] && before_x + after_x == 0 {
        true => Transfer { bytes: bytes * x, x: 1, ..transfer },
        false => transfer,
    }
}

/// Where a tile lies in SRAM. The strides are in bytes.
#[derive(Clone, Copy)]
pub(crate) struct View {
    pub address: u32,
    pub row_stride: u32,
    pub column_stride: u32,
}

impl View {
    /// A tile without gaps.
    pub(crate) fn dense(address: u32, Shape { columns, channels, .. }: Shape) -> Self {
        Self { address, row_stride: columns * channels, column_stride: channels }
    }

    /// The tile that starts this far into this one.
    pub(crate) fn at(self, Axes { rows, columns, channels }: Axes<u32>) -> Self {
        let offset = rows * self.row_stride + columns * self.column_stride + channels;
        Self { address: self.address + offset, ..self }
    }

    /// The address of a row.
    pub(crate) fn row(self, row: u32) -> u32 {
        self.address + row * self.row_stride
    }
}

/// The operand for a loop of `count` turns that each advance by `indices` of `bytes`. With one turn
/// it is 0, because a stride that is never taken may be too long to encode.
pub(crate) fn stride(count: u32, indices: u32, bytes: u32) -> u32 {
    if count > 1 { indices * bytes } else { 0 }
}
