//! Lays a convolution's weights out as the array takes them, in pieces that each load in one row.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_hsi::TILE;

use super::memory::append;
use super::{Filter, MAX_PLAN_BYTES, Refusal};
use crate::program::{BANK, Piece};
use crate::trial::Multiplier;
use crate::window::{patch_fits, shrink};
use crate::{Error, pieces};

/// The most output channels that are requantised together.
pub(super) const PANEL: u32 = 128;

/// One `matmul`.
pub(super) struct Product {
    pub inputs: Piece,
    pub outputs: Piece,
    /// Where its weights start in the slice's.
    pub offset: u32,
}

/// The products whose weights share a bank.
pub(super) struct Slice {
    /// The input channels that they read.
    pub inputs: Piece,
    /// In the constants.
    pub weights: Piece,
    pub products: Vec<Product>,
}

/// Some output channels. Each slice after the first adds to their sums.
pub(super) struct Panel {
    pub outputs: Piece,
    /// In the constants.
    pub parameters: Piece,
    pub slices: Vec<Slice>,
}

pub(super) struct Packed {
    pub panels: Vec<Panel>,
}

/// Appends channels' parameters for `requant` to the constants.
pub(super) fn parameters(constants: &mut Vec<u8>, channels: &[(i32, Multiplier)]) -> Piece {
    let words = channels.iter().flat_map(|&(bias, scale)| [bias, scale.mantissa, scale.exponent]);
    piece(constants, &Vec::from_iter(words.flat_map(i32::to_le_bytes)))
}

/// Appends what one transfer loads.
pub(super) fn piece(constants: &mut Vec<u8>, bytes: &[u8]) -> Piece {
    (append(constants, bytes), bytes.len().try_into().expect("it fits a bank"))
}

/// The input and output channels of each product, by slice and by panel.
type Cut = Vec<Vec<Vec<[Piece; 2]>>>;

impl Filter<'_> {
    fn taps(&self) -> u32 {
        self.y.taps * self.x.taps
    }

    /// Whether a slice can have this many input channels, and this many weights a tap.
    fn fits(&self, depth: u32, weights: u32) -> bool {
        // A wide window gives up depth, or too few places would be left to fill the array.
        let places = if depth > TILE { self.x.outputs().unwrap_or(1).min(TILE) } else { 1 };
        let taps = u64::from(self.taps());
        taps * u64::from(weights) <= BANK.into()
            && taps * u64::from(depth) <= 0xffff
            && patch_fits(&self.y, &self.x, [1, places, depth])
    }

    fn cut(&self) -> Result<Cut, Error> {
        let Self { groups, inputs, outputs, .. } = *self;
        if inputs.max(outputs) <= TILE && groups > 1 {
            // Small groups share a tile, along its diagonal, and several tiles make a panel.
            let most = [PANEL / TILE, groups.min(TILE / inputs.max(outputs))];
            let [tiles, sharing] = shrink(most, |[tiles, sharing]| {
                self.fits(tiles * sharing * inputs, tiles * sharing * inputs * sharing * outputs)
            })?;
            let panel = |(first, count): Piece| {
                let product = |(group, count): Piece| {
                    [inputs, outputs].map(|each| ((first + group) * each, count * each))
                };
                vec![pieces(count, sharing).map(product).collect()]
            };
            return Ok(pieces(groups, tiles * sharing).map(panel).collect());
        }
        let [depth] =
            shrink([inputs.min(BANK)], |[depth]| self.fits(depth, depth * outputs.min(TILE)))?;
        let depth = if depth < inputs && depth > TILE { depth / TILE * TILE } else { depth };
        let widest = (BANK / (self.taps() * depth)).clamp(TILE, PANEL) / TILE * TILE;
        let width = outputs.div_ceil(outputs.div_ceil(widest)).next_multiple_of(TILE);
        let panel = |group: u32, (column, columns): Piece| {
            let slice = |(row, rows): Piece| {
                vec![[(group * inputs + row, rows), (group * outputs + column, columns)]]
            };
            pieces(inputs, depth).map(slice).collect()
        };
        let of_group = |group| pieces(outputs, width).map(move |columns| panel(group, columns));
        Ok((0..groups).flat_map(of_group).collect())
    }

    /// A product's B: a row for each tap and input, with zeros where groups do not meet.
    fn matrix(&self, [(row, rows), (column, columns)]: [Piece; 2]) -> Vec<u8> {
        let mut matrix = vec![0; (self.taps() * rows * columns) as usize];
        for output in column..column + columns {
            let own = output / self.outputs * self.inputs;
            let seen = row.max(own)..(row + rows).min(own + self.inputs);
            for tap in 0..self.taps() {
                let from = output * self.strides[0] + tap * self.strides[1] + seen.start - own;
                let to = (tap * rows + seen.start - row) * columns + output - column;
                let cells = matrix[to as usize..].iter_mut().step_by(columns as usize);
                let weights = &self.weights[from as usize..][..seen.len()];
                cells.zip(weights).for_each(|(cell, &weight)| *cell = weight);
            }
        }
        matrix
    }
}

/// From the start of the first piece to the end of the last.
fn span(products: &[Product], side: fn(&Product) -> Piece) -> Piece {
    let (first, last) = (side(&products[0]), side(&products[products.len() - 1]));
    (first.0, last.0 + last.1 - first.0)
}

impl Packed {
    pub fn new(
        filter: &Filter<'_>,
        layer: usize,
        constants: &mut Vec<u8>,
    ) -> Result<Self, Refusal> {
        let mut panels = Vec::new();
        for panel in filter.cut().map_err(|error| Refusal::Layer(layer, error))? {
            let mut slices = Vec::new();
            for slice in panel {
                let (mut bytes, mut products, mut offset) = (Vec::new(), Vec::new(), 0);
                for [inputs, outputs] in slice {
                    products.push(Product { inputs, outputs, offset });
                    offset += filter.taps() * inputs.1 * outputs.1;
                    bytes.extend(filter.matrix([inputs, outputs]));
                }
                let inputs = span(&products, |product| product.inputs);
                slices.push(Slice { inputs, weights: piece(constants, &bytes), products });
                if constants.len() > MAX_PLAN_BYTES {
                    return Err(Refusal::Size);
                }
            }
            let outputs = span(&slices[0].products, |product| product.outputs);
            let channels = filter.rescale.as_ref().map_or(&[][..], |rescale| {
                &rescale.channels[outputs.0 as usize..][..outputs.1 as usize]
            });
            panels.push(Panel { outputs, parameters: parameters(constants, channels), slices });
        }
        Ok(Self { panels })
    }
}
