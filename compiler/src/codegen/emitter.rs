//! What the code for every operator has in common. An operator asks for tiles of its tensors, and
//! gets them in place if the tensor is in SRAM, or through a buffer if it is in DDR.

use firstlight_hsi::instruction::{Operation, Transfer};
use firstlight_hsi::{CHANNEL_BYTES, Geometry};

use super::cache::Cache;
use crate::constants::Constants;
use crate::error::Error;
use crate::memory::Location;
use crate::program::Builder;
use crate::sram::{self, Sections, Sram};
use crate::tile::{Axes, DdrAddress, Shape, Span, Tile, View, coalesce};
use crate::weights::Weights;
use crate::window::Margins;

/// A tensor as a node reads or writes it.
#[derive(Clone, Copy)]
pub(crate) struct Operand {
    pub location: Location,
    pub shape: Shape,
    pub zero_point: i32,
    /// Where the node's channels start among the tensor's, if it writes part of a concatenation.
    pub first_channel: u32,
}

impl Operand {
    pub(crate) fn is_in_sram(&self) -> bool {
        self.location.sram.is_some()
    }

    /// The whole tensor, if it is in SRAM.
    pub(crate) fn view(&self) -> Option<View> {
        let margins = self.location.border.map_or(Margins::default(), |border| border.margins);
        let corner = Axes { rows: margins.y.before, columns: margins.x.before, channels: 0 };
        Some(View::dense(self.location.sram?, margins.around(self.shape)).at(corner))
    }

    pub(crate) fn ddr(&self) -> DdrAddress {
        self.location.ddr.expect("a tensor that is not in SRAM is in DDR")
    }

    /// The largest tile whose rows are each one run of bytes, and which fits a half buffer.
    pub(crate) fn buffer_tile(&self, sram: Sram) -> Result<Shape, Error> {
        self.shape.shrink(|tile| tile.volume() < sram.half_buffer)
    }

    fn in_tensor(&self, tile: Tile) -> Tile {
        Tile { channels: tile.channels.shifted(self.first_channel), ..tile }
    }
}

/// Emits the instructions of one node after another.
pub(crate) struct Emitter {
    pub sram: Sram,
    pub builder: Builder,
    pub constants: Constants,
    /// These two last from one node to the next, so a node can prefetch for a later one.
    pub weights: Cache,
    pub parameters: Cache,
    pub patches: Cache,
    /// The two buffers for results on their way to DDR.
    results: [u32; 2],
    /// Which of the two buffers for sums, and for results, the current tile has.
    side: usize,
    /// The cycles for which the latest node pads or rearranges tensors.
    pub layout_cycles: u64,
}

impl Emitter {
    pub(crate) fn new(constants: Constants, geometry: Geometry, max_instructions: usize) -> Self {
        let sram = Sram::of(geometry);
        Self {
            sram,
            builder: Builder::new(geometry, max_instructions),
            constants,
            weights: Cache::new(sram, sram::WEIGHTS, sram.buffer),
            parameters: Cache::new(sram, sram::PARAMETERS, sram.panel * CHANNEL_BYTES),
            patches: Cache::new(sram, sram::PATCHES, sram.buffer),
            results: [0; 2],
            side: 0,
            layout_cycles: 0,
        }
    }

    /// Lays out the buffers for a node, which may also use the `spare` sections.
    pub(crate) fn begin_node(&mut self, inputs: &[Operand], output: &Operand, mut spare: Sections) {
        let sram = self.sram;
        // In a section of their own, results can be stored while the array writes the next sums.
        let mut own_section = || if output.is_in_sram() { None } else { spare.pop(sram) };
        self.results = sram.sums().map(|sums| own_section().unwrap_or(sums + sram.half_buffer));
        // Two inputs from DDR share a section, so that their next tiles can arrive in another.
        let loaded = inputs.iter().filter(|input| !input.is_in_sram()).count();
        self.patches = Cache::new(
            sram,
            sram::PATCHES.with(spare),
            if loaded > 1 { sram.half_buffer } else { sram.buffer },
        );
        (self.side, self.layout_cycles) = (0, 0);
    }

    /// Adds an instruction that reads the buffers at these addresses, and writes that one.
    ///
    /// Any address in a tensor in SRAM may stand for a buffer. That needs no events, because only
    /// the vector engine writes such a tensor, and never in a job that reads it.
    pub(crate) fn push(
        &mut self,
        operation: Operation,
        reads: &[u32],
        writes: u32,
    ) -> Result<(), Error> {
        self.builder.push(operation, reads, Some(writes))
    }

    /// Loads what a later convolution needs first, into all the weights' buffers but the one in use.
    pub(crate) fn prefetch(&mut self, Weights { panels, .. }: &Weights) -> Result<(), Error> {
        panels[0]
            .parameters
            .map(|load| self.parameters.fetch(&mut self.builder, load))
            .transpose()?;
        let slices = panels.iter().flat_map(|panel| &panel.slices);
        let mut first = slices.take(self.weights.capacity as usize - 1);
        first.try_for_each(|slice| self.weights.fetch(&mut self.builder, slice.weights).map(drop))
    }

    /// A tile of an input.
    pub(crate) fn read(&mut self, input: &Operand, tile: Tile) -> Result<View, Error> {
        self.read_padded(input, tile, Margins::default())
    }

    /// A tile of an input with margins of its zero point. The view starts at their corner.
    pub(crate) fn read_padded(
        &mut self,
        input: &Operand,
        tile: Tile,
        margins @ Margins { y, x }: Margins,
    ) -> Result<View, Error> {
        if let Some(view) = input.view() {
            let margin = y.before * view.row_stride + x.before * view.column_stride;
            return Ok(View { address: view.at(tile.corner()).address - margin, ..view });
        }
        let view = View::dense(0, margins.around(tile.shape()));
        let load = Transfer {
            sram_y: view.row_stride,
            pad: if margins == Margins::default() { 0 } else { input.zero_point },
            before_x: x.before,
            after_x: x.after,
            before_y: y.before,
            after_y: y.after,
            ..input.ddr().tile(input.shape, tile)
        };
        Ok(View { address: self.patches.fetch(&mut self.builder, coalesce(load))?, ..view })
    }

    /// Starts a tile of the output, in the buffers that the previous tile did not use. Returns the
    /// address for its sums.
    pub(crate) fn begin_tile(&mut self) -> u32 {
        self.side = 1 - self.side;
        self.sram.sums()[self.side]
    }

    /// Where to write the current tile of the output.
    pub(crate) fn target(&self, output: &Operand, tile: Tile) -> View {
        let buffer = View::dense(self.results[self.side], tile.shape());
        output.view().map_or(buffer, |view| view.at(output.in_tensor(tile).corner()))
    }

    /// Stores a tile that has been written at `address`, if the output is in DDR.
    pub(crate) fn end_tile(
        &mut self,
        output: &Operand,
        tile: Tile,
        address: u32,
    ) -> Result<(), Error> {
        if output.is_in_sram() {
            return Ok(());
        }
        let store = output.ddr().tile(output.shape, output.in_tensor(tile));
        self.builder.store(coalesce(store), address)
    }

    /// Stores a whole tensor, if it has a place in both SRAM and DDR.
    pub(crate) fn copy_to_ddr(&mut self, tensor: &Operand) -> Result<(), Error> {
        let (Some(view), Some(ddr)) = (tensor.view(), tensor.location.ddr) else { return Ok(()) };
        let whole = ddr.tile(tensor.shape, tensor.shape.map(Span::whole));
        self.builder.store(coalesce(Transfer { sram_y: view.row_stride, ..whole }), view.address)
    }
}
