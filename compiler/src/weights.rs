//! Cuts a convolution's weights into pieces that each fit a section of SRAM.
//!
//! The output channels are cut into panels. The input channels that a panel sees are cut into
//! slices, whose sums add up. Constant weights are also packed, so that a slice loads in one run.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_hsi::instruction::Transfer;
use firstlight_hsi::{CHANNEL_BYTES, Geometry};

use crate::constants::{ALIGNMENT, Constants, Offset};
use crate::error::{Error, MAX_INSTRUCTIONS, ModelError};
use crate::graph::{Conv, Filter, Source};
use crate::sram::{Sram, WEIGHTS};
use crate::tile::{DdrAddress, Shape, Span, Tile, coalesce, shrink};
use crate::window::patch_fits;

/// Output channels that are requantised together.
pub(crate) struct Panel {
    pub outputs: Span,
    /// Loads their parameters for `requant`.
    pub parameters: Option<Transfer>,
    pub slices: Vec<Slice>,
}

/// The weights of a panel for some of its input channels.
pub(crate) struct Slice {
    pub inputs: Span,
    /// Loads the matrix of each of its [products](Partition::products), one after another. Where
    /// groups share a product, each is followed by the matrix of the weights' offset, if there is one.
    pub weights: Transfer,
}

/// The channels of one `matmul`. Its matrix has a row for each tap and input channel.
#[derive(Clone, Copy)]
pub(crate) struct Product {
    pub inputs: Span,
    pub outputs: Span,
}

/// The sizes that a convolution is cut to, in channels.
#[derive(Clone, Copy)]
pub(crate) struct Partition {
    /// A panel lies within one set of whole groups, which has this many inputs and outputs.
    set_inputs: u32,
    set_outputs: u32,
    slice_inputs: u32,
    panel_outputs: u32,
    product_inputs: u32,
    product_outputs: u32,
    /// Whether several groups share a product.
    pub is_diagonal: bool,
}

/// A convolution's weights, ready to load.
pub(crate) struct Weights {
    pub partition: Partition,
    pub panels: Vec<Panel>,
    /// What is added to each weight.
    pub offset: Option<Offset>,
}

/// Whether a slice can have this many input channels, and this many weights for each tap.
fn fits(conv: &Conv<'_>, inputs: u32, weights: u32, geometry: Geometry) -> bool {
    let (tile, sram) = (geometry.tile(), Sram::of(geometry));
    // A wide window gives up input channels, or too few windows would be left to fill the array.
    let columns = if inputs > tile { conv.x.outputs().unwrap_or(1).min(tile) } else { 1 };
    let taps = u64::from(conv.taps());
    taps * u64::from(weights) <= sram.buffer.into()
        && taps * u64::from(inputs) <= 0xffff
        && patch_fits(&conv.y, &conv.x, Shape { rows: 1, columns, channels: inputs }, sram)
}

impl Partition {
    fn new(conv: &Conv<'_>, geometry: Geometry) -> Result<Self, Error> {
        let (tile, Sram { buffer, panel, .. }) = (geometry.tile(), Sram::of(geometry));
        let Conv { group_inputs, group_outputs, input_channels, output_channels, .. } = *conv;
        let is_packed = matches!(conv.weights, Source::Constant(_));
        if is_packed && group_inputs.max(group_outputs) <= tile && group_inputs < input_channels {
            return Self::diagonal(conv, geometry);
        }
        let (inputs, outputs) =
            (group_inputs.min(input_channels), group_outputs.min(output_channels));
        // Deep slices need the fewest instructions. But weights that are not packed load with a run
        // for each row of the panel, and DMA is slow on short runs, so there width comes first.
        // It does in a product of many rows too, for its results, while a panel's slices fit SRAM together.
        let has_many_rows =
            conv.taps() == 1 && conv.y.outputs()?.saturating_mul(conv.x.outputs()?) >= panel;
        let stays = |width: &u32| has_many_rows && inputs <= WEIGHTS.count() * (buffer / width);
        let (deepest, narrowest) = match [panel, ALIGNMENT].into_iter().find(stays) {
            _ if !is_packed => (buffer / panel, panel),
            Some(width) => (buffer / width.min(outputs), width),
            None => (buffer, tile),
        };
        let most = [inputs.min(deepest), outputs.min(narrowest)];
        let [depth, _] = shrink(most, |[depth, width]| fits(conv, depth, depth * width, geometry))?;
        let whole_tiles =
            |channels| if channels > tile { channels / tile * tile } else { channels };
        let depth = if depth < inputs { whole_tiles(depth) } else { depth };
        let mut width = whole_tiles(panel.min(buffer / (conv.taps() * depth)));
        if is_packed {
            width = width.min(outputs.div_ceil(outputs.div_ceil(width)).next_multiple_of(tile));
        }
        Ok(Self {
            set_inputs: group_inputs,
            set_outputs: group_outputs,
            slice_inputs: depth,
            panel_outputs: width,
            product_inputs: depth,
            product_outputs: width,
            is_diagonal: false,
        })
    }

    /// Small groups share a tile of the array along its diagonal, and several tiles make a panel.
    fn diagonal(conv: &Conv<'_>, geometry: Geometry) -> Result<Self, Error> {
        let (tile, panel) = (geometry.tile(), Sram::of(geometry).panel);
        let Conv { group_inputs: inputs, group_outputs: outputs, input_channels, .. } = *conv;
        let most = [panel / tile, (input_channels / inputs).min(tile / inputs.max(outputs))];
        let matrices = if conv.weight_offset == 0 { 1 } else { 2 };
        let [tiles, groups] = shrink(most, |[tiles, groups]| {
            fits(
                conv,
                tiles * groups * inputs,
                matrices * tiles * groups * inputs * groups * outputs,
                geometry,
            )
        })?;
        let (product_inputs, product_outputs) = (groups * inputs, groups * outputs);
        Ok(Self {
            set_inputs: tiles * product_inputs,
            set_outputs: tiles * product_outputs,
            slice_inputs: tiles * product_inputs,
            panel_outputs: tiles * product_outputs,
            product_inputs,
            product_outputs,
            is_diagonal: true,
        })
    }

    /// The products of a slice with these inputs, in a panel with these outputs.
    pub(crate) fn products(self, inputs: Span, outputs: Span) -> impl Iterator<Item = Product> {
        let pairs = inputs.split(self.product_inputs).zip(outputs.split(self.product_outputs));
        pairs.map(|(inputs, outputs)| Product { inputs, outputs })
    }
}

impl Weights {
    /// Cuts the weights of a convolution in this layer. Constant ones go into `constants`.
    pub(crate) fn new(
        conv: &Conv<'_>,
        layer: usize,
        constants: &mut Constants,
        geometry: Geometry,
    ) -> Result<Self, ModelError> {
        let refused = |error| ModelError::Layer { layer, error };
        let (partition, mut panels) =
            (Partition::new(conv, geometry).map_err(refused)?, Vec::new());
        let inputs = Span::whole(conv.input_channels).split(partition.set_inputs);
        let outputs = Span::whole(conv.output_channels).split(partition.set_outputs);
        let (mut loads, offset) =
            (0, constants.offset(conv.weight_offset, partition.panel_outputs));
        let on_diagonal = offset.filter(|_| partition.is_diagonal).map(|it| it.value);
        for (set_inputs, set_outputs) in inputs.zip(outputs) {
            for outputs in set_outputs.split(partition.panel_outputs) {
                let mut slices = Vec::new();
                for inputs in set_inputs.split(partition.slice_inputs) {
                    let weights = match conv.weights {
                        Source::Region(region) => in_region(conv, region, inputs, outputs),
                        Source::Constant(filter) => constants.append(&pack(
                            conv,
                            filter,
                            partition.products(inputs, outputs),
                            on_diagonal,
                        )),
                    };
                    slices.push(Slice { inputs, weights });
                    constants.check_room(0)?;
                    loads += 1;
                    if loads > MAX_INSTRUCTIONS {
                        return Err(refused(Error::Length));
                    }
                }
                let Span { start, len } = outputs.scaled(CHANNEL_BYTES);
                let parameters = conv.requantisation.as_ref().map(|it| match &it.channels {
                    Source::Region(region) => {
                        DdrAddress::start_of(*region).run(Span { start, len })
                    }
                    Source::Constant(all) => {
                        constants.append(&all.0[start as usize..][..len as usize])
                    }
                });
                panels.push(Panel { outputs, parameters, slices });
            }
        }
        Ok(Self { partition, panels, offset })
    }
}

/// The transfer that gathers a slice's matrix from weights that are not packed.
fn in_region(conv: &Conv<'_>, region: u32, inputs: Span, outputs: Span) -> Transfer {
    let all =
        Shape { rows: conv.taps(), columns: conv.group_inputs, channels: conv.output_channels };
    let in_group = Span { start: inputs.start % conv.group_inputs, ..inputs };
    let slice = Tile { rows: Span::whole(conv.taps()), columns: in_group, channels: outputs };
    coalesce(DdrAddress::start_of(region).tile(all, slice))
}

/// The products' matrices, with zeros for an input and an output of different groups.
fn pack(
    conv: &Conv<'_>,
    filter: Filter<'_>,
    products: impl Iterator<Item = Product>,
    offset: Option<u8>,
) -> Vec<u8> {
    let mut packed = Vec::new();
    let fills = [None].into_iter().chain(offset.map(Some));
    for (Product { inputs, outputs }, fill) in
        products.flat_map(|it| fills.clone().map(move |fill| (it, fill)))
    {
        let mut matrix = vec![0; (conv.taps() * inputs.len * outputs.len) as usize];
        for output in outputs.start..outputs.end() {
            let group =
                Span { start: output / conv.group_outputs, len: 1 }.scaled(conv.group_inputs);
            let Some(seen) = inputs.intersection(group) else { continue };
            for tap in 0..conv.taps() {
                let from = output * filter.output_stride + tap * filter.tap_stride;
                let weights = &filter.bytes[(from + seen.start - group.start) as usize..];
                let row = tap * inputs.len + seen.start - inputs.start;
                let column = &mut matrix[(row * outputs.len + output - outputs.start) as usize..];
                let cells = column.iter_mut().step_by(outputs.len as usize);
                cells
                    .zip(&weights[..seen.len as usize])
                    .for_each(|(cell, &it)| *cell = fill.unwrap_or(it));
            }
        }
        packed.extend_from_slice(&matrix);
    }
    packed
}
