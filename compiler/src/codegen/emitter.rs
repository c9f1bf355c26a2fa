//! What the code for every operator has in common. An operator asks for tiles of its tensors, and
//! gets them in place if the tensor is in SRAM, or through a buffer if it is in DDR.

use alloc::vec::Vec;

use firstlight_hsi::instruction::{Operation, Transfer};
use firstlight_hsi::{CHANNEL_BYTES, Geometry};

use super::cache::Cache;
use super::search::{Choice, Choose};
use crate::constants::Constants;
use crate::error::Error;
use crate::memory::Location;
use crate::program::Builder;
use crate::sram::{self, Sections, Sram};
use crate::tile::{Axes, DdrAddress, Shape, Tile, View, coalesce};
use crate::weights::Weights;
use crate::window::Margins;

/// A tensor as a task reads or writes it.
#[derive(Clone, Copy)]
pub(crate) struct Operand {
    pub location: Location,
    pub shape: Shape,
    pub zero_point: i32,
    /// Whether its bytes never change.
    pub is_constant: bool,
}

impl Operand {
    pub(crate) fn is_in_sram(&self) -> bool {
        self.location.sram.is_some()
    }

    /// The shape of what it is stored in, which has more channels if it is part of a concatenation.
    fn stored_shape(&self) -> Shape {
        Shape { channels: self.location.pixel_bytes.unwrap_or(self.shape.channels), ..self.shape }
    }

    /// The whole tensor, if it is in SRAM.
    pub(crate) fn view(&self) -> Option<View> {
        let margins = self.location.border.map_or(Margins::default(), |border| border.margins);
        let corner = Axes { rows: margins.y.before, columns: margins.x.before, channels: 0 };
        Some(View::dense(self.location.sram?, margins.around(self.stored_shape())).at(corner))
    }

    pub(crate) fn ddr(&self) -> DdrAddress {
        self.location.ddr.expect("a tensor that is not in SRAM is in DDR")
    }

    /// The transfer of a tile, if the tensor is in DDR.
    pub(crate) fn transfer(&self, tile: Tile) -> Transfer {
        self.ddr().tile(self.stored_shape(), tile)
    }

    /// The largest tile whose rows are each one run of bytes, and which fits a half buffer.
    pub(crate) fn buffer_tile(&self, sram: Sram) -> Result<Shape, Error> {
        self.shape.shrink(|tile| tile.volume() < sram.half_buffer)
    }
}

/// What the buffers in SRAM hold.
#[derive(Clone)]
pub(crate) struct Buffers {
    /// These two last from one group to the next, so a group can prefetch for a later one.
    pub weights: Cache,
    pub parameters: Cache,
    pub patches: Cache,
    pub slots: Cache,
    /// Which of the two buffers for sums, and for results, the current tile has.
    pub side: usize,
}

/// The buffers that a tile from DDR goes through.
#[derive(Clone, Copy)]
pub(crate) enum Via {
    Patches,
    Slots,
    Parameters,
}

/// Emits the instructions of one group after another.
pub(crate) struct Emitter<'a> {
    pub geometry: Geometry,
    pub sram: Sram,
    pub builder: Builder,
    pub constants: Constants,
    pub buffers: Buffers,
    /// The two buffers for results on their way to DDR.
    results: [u32; 2],
    /// The cycles for which the latest group pads or rearranges tensors.
    pub layout_cycles: u64,
    /// The layer that it is counted for.
    pub layer: usize,
    pub choose: Choose<'a>,
    pub choices: Vec<Choice>,
}

impl Buffers {
    pub(crate) fn empty(sram: Sram) -> Self {
        let [parameters, slots] = sram.parameters_and_slots();
        Self {
            weights: Cache::new(sram, sram::WEIGHTS, sram.buffer),
            parameters: Cache::within(sram, parameters, sram.panel * CHANNEL_BYTES),
            patches: Cache::new(sram, sram::PATCHES, sram.buffer),
            slots: Cache::within(sram, slots, sram.slot),
            side: 0,
        }
    }
}

impl<'a> Emitter<'a> {
    pub(crate) fn new(
        constants: Constants,
        geometry: Geometry,
        max_instructions: usize,
        choose: Choose<'a>,
    ) -> Self {
        let sram = Sram::of(geometry);
        Self {
            geometry,
            sram,
            builder: Builder::new(geometry, max_instructions),
            constants,
            buffers: Buffers::empty(sram),
            results: [0; 2],
            layout_cycles: 0,
            layer: 0,
            choose,
            choices: Vec::new(),
        }
    }

    /// Lays out the buffers for a group, which may also use the `spare` sections. It has patches of
    /// this size, and `stores` results or not.
    pub(crate) fn begin_group(&mut self, patch_bytes: u32, stores: bool, mut spare: Sections) {
        let sram = self.sram;
        // In a section of their own, results can be stored while the array writes the next sums.
        let mut own_section = || if stores { spare.pop(sram) } else { None };
        self.results = sram.sums().map(|sums| own_section().unwrap_or(sums + sram.half_buffer));
        self.buffers.patches = Cache::new(sram, sram::PATCHES.with(spare), patch_bytes);
        (self.buffers.slots, self.buffers.side, self.layout_cycles) =
            (Buffers::empty(sram).slots, 0, 0);
    }

    /// Adds an instruction that reads the buffers at these addresses, and writes that one.
    ///
    /// Any address in a tensor in SRAM may stand for a buffer. That needs no events, because only
    /// one engine writes such a tensor, and no other reads it in that job.
    pub(crate) fn push(
        &mut self,
        operation: Operation,
        reads: &[u32],
        writes: u32,
    ) -> Result<(), Error> {
        self.builder.push(operation, reads, Some(writes))
    }

    /// The address of some constants that are no larger than a panel's parameters.
    pub(crate) fn parameters(&mut self, load: Transfer) -> Result<u32, Error> {
        self.buffers.parameters.fetch(&mut self.builder, load)
    }

    /// Loads what a later convolution needs first, into all the weights' buffers but the one in use.
    pub(crate) fn prefetch(&mut self, Weights { panels, .. }: &Weights) -> Result<(), Error> {
        panels[0].parameters.map(|load| self.parameters(load)).transpose()?;
        let (slices, weights) =
            (panels.iter().flat_map(|panel| &panel.slices), &mut self.buffers.weights);
        let mut first = slices.take(weights.capacity as usize - 1);
        first.try_for_each(|slice| weights.fetch(&mut self.builder, slice.weights).map(drop))
    }

    /// A tile of an input.
    pub(crate) fn read(&mut self, input: &Operand, tile: Tile) -> Result<View, Error> {
        self.read_padded(input, tile, Margins::default(), Via::Patches)
    }

    /// A tile of an input with margins of its zero point. The view starts at their corner.
    pub(crate) fn read_padded(
        &mut self,
        input: &Operand,
        tile: Tile,
        margins @ Margins { y, x }: Margins,
        via: Via,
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
            ..input.transfer(tile)
        };
        let cache = match via {
            Via::Patches => &mut self.buffers.patches,
            Via::Slots => &mut self.buffers.slots,
            Via::Parameters => &mut self.buffers.parameters,
        };
        Ok(View { address: cache.fetch(&mut self.builder, coalesce(load))?, ..view })
    }

    /// Starts a tile of the output, in the buffers that the previous tile did not use. Returns the
    /// address for its sums.
    pub(crate) fn begin_tile(&mut self) -> u32 {
        self.buffers.side = 1 - self.buffers.side;
        self.sram.sums()[self.buffers.side]
    }

    /// Whether the sections for sums hold no results, while this is the `output`.
    pub(crate) fn has_whole_sections_for_sums(&self, output: &Operand) -> bool {
        output.is_in_sram() || self.results[1] != self.sram.sums()[1] + self.sram.half_buffer
    }

    /// The addresses of this many buffers for sums, with neighbours in different sections. They take
    /// sections from the patches for the rest of the group.
    pub(crate) fn many_sums(&mut self, output: &Operand, count: usize) -> Result<Vec<u32>, Error> {
        let mut sections = Vec::from(self.sram.sums());
        while 2 * sections.len() < count {
            sections.push(self.buffers.patches.give_up_section().ok_or(Error::Window)?);
        }
        let upper = sections.iter().map(|it| it + self.sram.half_buffer);
        let all = sections.iter().copied().chain(upper).take(count).collect();
        self.has_whole_sections_for_sums(output).then_some(all).ok_or(Error::Window)
    }

    /// Where to write the current tile of the output.
    pub(crate) fn target(&self, output: &Operand, tile: Tile) -> View {
        let buffer = View::dense(self.results[self.buffers.side], tile.shape());
        output.view().map_or(buffer, |view| view.at(tile.corner()))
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
        self.builder.store(coalesce(output.transfer(tile)), address)
    }

    /// Copies a whole tensor to a place of its own in DDR.
    pub(crate) fn copy_to_ddr(&mut self, tensor: &Operand, to: DdrAddress) -> Result<(), Error> {
        let is_whole = tensor.is_in_sram() && tensor.location.pixel_bytes.is_none();
        let size = if is_whole { tensor.shape } else { tensor.buffer_tile(self.sram)? };
        for tile in tensor.shape.tiles(size) {
            let View { address, row_stride, column_stride } = self.read(tensor, tile)?;
            let store = Transfer {
                sram_x: column_stride,
                sram_y: row_stride,
                ..to.tile(tensor.shape, tile)
            };
            self.builder.store(coalesce(store), address)?;
        }
        Ok(())
    }
}
