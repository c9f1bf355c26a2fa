//! A tensor's boxes, in SRAM and in DDR.

use firstlight_hsi::instruction::Transfer;

use super::Geometry;
use super::emitter::BUFFER;
use super::memory::Home;
use crate::program::{Piece, View, tile};
use crate::window::shrink;
use crate::{Error, pieces};

/// Lines, places and channels.
pub(super) type Tile = [Piece; 3];

/// A tensor as a node goes through it.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub home: Home,
    pub geometry: Geometry,
    pub zero: i32,
}

impl Operand {
    /// All of it, if it is in SRAM.
    pub fn view(&self) -> Option<View> {
        let (at, [_, places, channels]) = (self.home.sram?, self.geometry);
        Some(self.home.border.map_or(View::dense(at, places, channels), |border| {
            let [[top, _], [left, _]] = border.sides;
            View::dense(at, border.outer()[1], channels).skip([top, left, 0])
        }))
    }

    /// The transfer between a box of it in DDR and a dense one at `sram`.
    pub fn transfer(&self, sram: u32, part: Tile) -> Transfer {
        let (region, offset) = self.home.ddr.expect("a tensor is in one memory or the other");
        let transfer = tile(region, sram, [self.geometry[1], self.geometry[2]], part);
        Transfer { offset: offset + transfer.offset, ..transfer }
    }

    /// Cuts it into boxes that fit a [`BUFFER`]. Each line of one is a single run of bytes.
    pub fn tiles(&self) -> Result<impl Iterator<Item = Tile> + use<>, Error> {
        let fits = |sizes: [u32; 3]| sizes.iter().product::<u32>() < BUFFER;
        let (whole, sizes) = (self.geometry, shrink(self.geometry, fits)?);
        let [lines, places, channels] = [0, 1, 2].map(|axis| pieces(whole[axis], sizes[axis]));
        let across = places.flat_map(move |x| channels.clone().map(move |c| (x, c)));
        Ok(lines.flat_map(move |y| across.clone().map(move |(x, c)| [y, x, c])))
    }
}

/// The same transfer in fewer, longer runs, where its places follow each other.
pub(super) fn joined(transfer: Transfer) -> Transfer {
    let Transfer { bytes, x, ddr_x, before_x, after_x, .. } = transfer;
    match ddr_x == bytes && before_x + after_x == 0 {
        true => Transfer { bytes: bytes * x, x: 1, ..transfer },
        false => transfer,
    }
}
