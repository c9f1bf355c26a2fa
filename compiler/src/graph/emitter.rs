//! Writes a node's program. An operator asks for boxes of its tensors, and gets them where they lie
//! in SRAM, or through a buffer if they are in DDR.

use alloc::vec::Vec;

use firstlight_hsi::instruction::{self, Operation, Transfer};
use firstlight_hsi::{CHANNEL_BYTES, VECTOR_LANES};

use super::fuse::Task;
use super::memory::{Border, Memory};
use super::operand::{Operand, Tile, joined};
use super::weights::{PANEL, Packed};
use super::{Graph, Op};
use crate::Error;
use crate::program::{BANK, Builder, Cache, Piece, Program, View, run, step};
use crate::trial::CONSTANTS;

/// The size of a buffer for sums or results. Each of the first two banks has one of each.
pub(super) const BUFFER: u32 = BANK / 2;
const PARAMETERS: u32 = 2 * BANK;
const WEIGHTS: [u32; 3] = [3 * BANK, 4 * BANK, 5 * BANK];
/// Two banks for boxes of tensors in DDR.
const PATCHES: u32 = 6 * BANK;
/// The cycles that a vector instruction takes besides its elements.
const PIPELINE: u64 = 4;

pub(super) struct Emitter<'a> {
    pub graph: &'a Graph<'a>,
    memory: &'a Memory,
    pub constants: Vec<u8>,
    builder: Builder,
    /// These two last from one node to the next, which is how weights come early.
    weights: Cache,
    parameters: Cache,
    patches: Cache,
    /// The bank with the current sums and results.
    bank: u32,
    /// Where the task's channels start among its output's.
    first_channel: u32,
    layout_cycles: u64,
}

impl<'a> Emitter<'a> {
    pub fn new(graph: &'a Graph<'a>, memory: &'a Memory) -> Self {
        Self {
            graph,
            memory,
            constants: memory.constants.clone(),
            builder: Builder::default(),
            weights: Cache::new(WEIGHTS.into_iter()),
            parameters: Cache::new((0..64).map(|slot| PARAMETERS + slot * PANEL * CHANNEL_BYTES)),
            patches: Cache::new([].into_iter()),
            bank: 0,
            first_channel: 0,
            layout_cycles: 0,
        }
    }

    /// A task's program, which ends by loading the first of the `next` weights, and its cycles of
    /// padding and rearranging.
    pub fn task(
        &mut self,
        task @ Task { node, into, .. }: &Task<'_>,
        packed: Option<&Packed>,
        next: Option<&Packed>,
    ) -> Result<(Program, u64), Error> {
        let operand = |tensor, geometry| Operand {
            home: self.memory.home(tensor),
            geometry,
            zero: self.graph.form(tensor).zero,
        };
        let geometry = |&input| operand(input, self.graph.input_geometry(node, input));
        let inputs = Vec::from_iter(node.inputs.iter().map(geometry));
        let (written, geometry) = self.graph.written(task);
        let output = operand(written, geometry);
        self.first_channel = into.map_or(0, |(_, first)| first);
        // Two operands from DDR share a bank, so that the next two can arrive in the other.
        let size =
            if inputs.iter().filter(|it| it.view().is_none()).count() > 1 { BUFFER } else { BANK };
        self.patches = Cache::new((0..2 * BANK / size).map(|slot| PATCHES + slot * size));
        (self.bank, self.layout_cycles) = (0, 0);
        if let (Some(at), Some(border)) = (output.home.sram, output.home.border)
            && into.is_none()
            && self.memory.is_root(node.output)
        {
            self.border(at, border)?;
        }
        match (&node.op, packed) {
            (Op::Filter(filter), Some(packed)) => {
                self.convolve(filter, packed, inputs[0], output)?
            }
            (Op::Mean(_, multiplier), _) => self.mean(*multiplier, inputs[0], output)?,
            (Op::Pool(pool), _) => self.pool(pool, inputs[0], output)?,
            (Op::Add(add), _) => self.add(add, [inputs[0], inputs[1]], output)?,
            (Op::Lookup(table), _) => self.lookup(table, inputs[0], output)?,
            (op, _) if op.only_rearranges() && !inputs.is_empty() => {
                self.rearrange(node, &inputs, output)?
            }
            _ => return Ok((self.finish()?, self.layout_cycles)),
        }
        if let Some(next) = next {
            self.parameters(next.panels[0].parameters)?;
            // The third buffer has the weights that this node is still working with.
            for slice in next.panels.iter().flat_map(|panel| &panel.slices).take(2) {
                self.weights(slice.weights)?;
            }
        }
        Ok((self.finish()?, self.layout_cycles))
    }

    /// The program that copies a tensor from SRAM to DDR, if it has a place in both.
    pub fn keep(&mut self, tensor: usize) -> Result<Program, Error> {
        let home = self.memory.home(tensor);
        let flat = [1, 1, self.graph.form(tensor).bytes()];
        let geometry = home.border.map_or(flat, |border| border.geometry);
        let operand = Operand { home, geometry, zero: 0 };
        if let (Some(view), Some(_), true) = (operand.view(), home.ddr, self.memory.is_root(tensor))
        {
            let whole = operand.transfer(view.at, geometry.map(|length| (0, length)));
            self.builder.store(joined(Transfer { sram_y: view.line, ..whole }))?;
        }
        self.finish()
    }

    fn finish(&mut self) -> Result<Program, Error> {
        Ok(core::mem::take(&mut self.builder).finish()?)
    }

    /// Adds an instruction that reads the buffers at these addresses, and writes that one. Only the
    /// vector engine writes a tensor in SRAM, and never in a job that reads it, so its address may
    /// stand for a buffer's.
    pub fn push(&mut self, operation: Operation, reads: &[u32], writes: u32) -> Result<(), Error> {
        self.builder.push(operation, reads, Some(writes))
    }

    /// The address of these of the constants, in a bank of their own.
    pub fn weights(&mut self, (offset, bytes): Piece) -> Result<u32, Error> {
        self.weights.fetch(&mut self.builder, run(CONSTANTS, offset, 0, bytes))
    }

    /// The same for a panel's parameters or a table. There is nothing to load for none.
    pub fn parameters(&mut self, (offset, bytes): Piece) -> Result<u32, Error> {
        match bytes {
            0 => Ok(PARAMETERS),
            _ => self.parameters.fetch(&mut self.builder, run(CONSTANTS, offset, 0, bytes)),
        }
    }

    /// A box of an input, from the corner of this much padding around it.
    pub fn read(
        &mut self,
        input: &Operand,
        part: Tile,
        sides: [[u32; 2]; 2],
    ) -> Result<View, Error> {
        let [[before_y, after_y], [before_x, after_x]] = sides;
        if let Some(view) = input.view() {
            let at = view.skip(part.map(|(start, _)| start)).at;
            return Ok(View { at: at - before_y * view.line - before_x * view.place, ..view });
        }
        let view = View::dense(0, before_x + part[1].1 + after_x, part[2].1);
        let pad = if sides == [[0; 2]; 2] { 0 } else { input.zero };
        let inside = Transfer { sram_y: view.line, ..input.transfer(0, part) };
        let padded = Transfer { pad, before_x, after_x, before_y, after_y, ..inside };
        Ok(View { at: self.patches.fetch(&mut self.builder, joined(padded))?, ..view })
    }

    /// Turns to the other bank, and returns the address of its sums.
    pub fn turn(&mut self) -> u32 {
        self.bank = BANK - self.bank;
        self.bank
    }

    /// Where to write a box of the output.
    pub fn target(&self, output: &Operand, part: Tile) -> View {
        let buffer = View::dense(self.bank + BUFFER, part[1].1, part[2].1);
        output.view().map_or(buffer, |view| {
            view.skip([part[0].0, part[1].0, self.first_channel + part[2].0])
        })
    }

    /// Stores a box that has been written at `at`, if the output is in DDR.
    pub fn commit(&mut self, output: &Operand, mut part: Tile, at: u32) -> Result<(), Error> {
        part[2].0 += self.first_channel;
        match output.view() {
            Some(_) => Ok(()),
            None => self.builder.store(joined(output.transfer(at, part))),
        }
    }

    /// Copies a box within these limits, as a pool of one tap. Each side is in one of the `buffers`.
    pub fn copy(
        &mut self,
        [from, to]: [View; 2],
        [y, x, channels]: [u32; 3],
        [min, max]: [i32; 2],
        buffers: [u32; 2],
    ) -> Result<(), Error> {
        let copy = instruction::Pool {
            from: from.at,
            to: to.at,
            channels,
            x,
            y,
            from_x: step(x, 1, from.place),
            from_y: step(y, 1, from.line),
            to_x: step(x, 1, to.place),
            to_y: step(y, 1, to.line),
            min,
            max,
            ..instruction::Pool::default()
        };
        self.layout_cycles += PIPELINE + u64::from((y * x * channels).div_ceil(VECTOR_LANES));
        self.push(Operation::Pool(copy), &buffers[..1], buffers[1])
    }

    /// Fills a box with one value.
    pub fn fill(&mut self, to: View, sizes: [u32; 3], value: i32) -> Result<(), Error> {
        match sizes.contains(&0) {
            true => Ok(()),
            false => self.copy([to; 2], sizes, [value; 2], [to.at; 2]),
        }
    }

    fn border(&mut self, at: u32, border: Border) -> Result<(), Error> {
        let ([lines, places, channels], [[top, bottom], [left, right]]) =
            (border.geometry, border.sides);
        let across = border.outer()[1];
        let view = View::dense(at, across, channels);
        for ([line, place], [height, width]) in [
            ([0, 0], [top, across]),
            ([top, 0], [lines, left]),
            ([top, left + places], [lines, right]),
            ([top + lines, 0], [bottom, across]),
        ] {
            self.fill(view.skip([line, place, 0]), [height, width, channels], border.value)?;
        }
        Ok(())
    }
}
