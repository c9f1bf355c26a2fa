//! Copies along any strides: transpositions, slices and repetitions.
//!
//! DMA is slow on short runs, and strides in SRAM cost nothing. So a tile is loaded in the order that
//! it has in DDR, and the vector engine puts it into the other.

use alloc::vec::Vec;

use firstlight_hsi::instruction::{Operation, Pool, Transfer};
use firstlight_protocol::bundle::Walk;

use super::emitter::{Emitter, Operand};
use crate::error::Error;
use crate::tile::{DdrAddress, Span};

/// The most that an instruction's operand counts.
const MAX_LENGTH: u32 = 0xffff;
/// A run of fewer bytes is not worth a row of a transfer.
const SHORT_RUN: u32 = 16;

/// One axis of a copy: its length, and its strides at both ends.
#[derive(Clone, Copy)]
pub(super) struct Dimension {
    pub length: u32,
    pub from: u32,
    pub to: u32,
}

const SINGLE: Dimension = Dimension { length: 1, from: 0, to: 0 };

/// The axes that are longer than 1, by a key. The standard library's sorts are large.
fn sorted(dimensions: &[Dimension], key: fn(&Dimension) -> u32) -> Vec<Dimension> {
    let mut sorted = Vec::<Dimension>::new();
    for dimension in dimensions.iter().filter(|it| it.length > 1) {
        sorted.insert(sorted.partition_point(|it| key(it) <= key(dimension)), *dimension);
    }
    sorted
}

/// Calls `visit` with the offsets, at both ends, of each element.
fn each(
    dimensions: &[Dimension],
    visit: &mut dyn FnMut(u32, u32) -> Result<(), Error>,
) -> Result<(), Error> {
    let Some((outer, inner)) = dimensions.split_last() else { return visit(0, 0) };
    (0..outer.length).try_for_each(|at| {
        each(inner, &mut |from, to| visit(from + at * outer.from, to + at * outer.to))
    })
}

/// A copy as instructions have it.
struct Loops {
    /// The bytes that are adjacent at both ends.
    run: u32,
    /// The axes that one instruction has.
    inner: Vec<Dimension>,
    /// The others, which take an instruction for each element.
    outer: Vec<Dimension>,
}

impl Loops {
    /// An instruction takes the longest `count` axes, in the order of `key`.
    fn new(dimensions: &[Dimension], count: usize, key: fn(&Dimension) -> u32) -> Self {
        let mut merged = Vec::from([Dimension { length: 1, from: 1, to: 1 }]);
        for next in sorted(dimensions, key) {
            let continues = |it: &&mut Dimension| {
                (it.from * it.length, it.to * it.length) == (next.from, next.to)
                    && it.length * next.length <= MAX_LENGTH
            };
            match merged.iter_mut().find(continues) {
                Some(earlier) => earlier.length *= next.length,
                None => merged.push(next),
            }
        }
        let mut outer = sorted(&merged[1..], |it| it.length);
        let mut inner = sorted(&outer.split_off(outer.len().saturating_sub(count)), key);
        inner.resize(count, SINGLE);
        Self { run: merged[0].length, inner, outer }
    }
}

/// Plans the load of a tile into a buffer. Returns the axes of that, those of the copy out of the
/// buffer, and the bytes that it takes there. With `gaps`, bytes between the tile's are loaded too,
/// if that makes the runs longer.
fn staged(dimensions: &[Dimension], gaps: bool) -> (Vec<Dimension>, Vec<Dimension>, u32) {
    let (mut loads, mut copies, mut bytes) =
        (Vec::from([Dimension { length: 1, from: 1, to: 1 }]), Vec::new(), 1);
    for next in sorted(dimensions, |it| it.from) {
        let run = bytes + (next.length - 1) * next.from;
        let is_near = next.from <= bytes || gaps && next.from <= SHORT_RUN;
        if next.from == 0 || loads.len() == 1 && is_near && run <= MAX_LENGTH {
            (loads[0].length, bytes) = (run, run);
            copies.push(next);
        } else {
            loads.push(Dimension { to: bytes, ..next });
            copies.push(Dimension { from: bytes, ..next });
            bytes = bytes.saturating_mul(next.length);
        }
    }
    (loads, copies, bytes)
}

impl Emitter<'_> {
    /// Emits transfers between DDR and the `buffer` in SRAM, at `sram`. The axes go from DDR to SRAM.
    fn transfers(
        &mut self,
        ddr: DdrAddress,
        [sram, buffer]: [u32; 2],
        dimensions: &[Dimension],
        stores: bool,
    ) -> Result<(), Error> {
        let Loops { run, inner, outer } = Loops::new(dimensions, 3, |it| it.from);
        let [x, y, z] = [0, 1, 2].map(|axis| inner[axis]);
        each(&outer, &mut |from, to| {
            let transfer = Transfer {
                sram: sram + to,
                x: x.length,
                y: y.length,
                z: z.length,
                ddr_x: x.from,
                ddr_y: y.from,
                ddr_z: z.from,
                sram_x: x.to,
                sram_y: y.to,
                sram_z: z.to,
                ..ddr.run(Span::new(from, run))
            };
            match stores {
                true => self.builder.push(Operation::Store(transfer), &[buffer], None),
                false => self.push(Operation::Load(transfer), &[], buffer),
            }
        })
    }

    /// Copies elements of `source`, from its byte `start` on, to the address `to`.
    pub(super) fn gather(
        &mut self,
        source: &Operand,
        start: u32,
        dimensions: &[Dimension],
        to: u32,
    ) -> Result<(), Error> {
        let (from, copies) = match source.view() {
            Some(view) => (view.address + start, dimensions.to_vec()),
            None => {
                let ddr = DdrAddress { offset: source.ddr().offset + start, ..source.ddr() };
                let Loops { run, inner, .. } = Loops::new(dimensions, 1, |it| it.from);
                if run >= SHORT_RUN && inner[0].from > 0 || inner[0].length == 1 {
                    return self.transfers(ddr, [to; 2], dimensions, false);
                }
                let plan = Some(staged(dimensions, true)).filter(|it| it.2 <= self.sram.buffer);
                let ((loads, copies, _), buffer) = (
                    plan.unwrap_or_else(|| staged(dimensions, false)),
                    self.buffers.patches.scratch(),
                );
                self.transfers(ddr, [buffer; 2], &loads, false)?;
                (buffer, copies)
            }
        };
        let Loops { run, inner, outer } = Loops::new(&copies, 2, |it| it.to);
        let [x, y] = [inner[0], inner[1]];
        each(&outer, &mut |read, written| {
            let copy = Pool {
                from: from + read,
                to: to + written,
                channels: run,
                x: x.length,
                y: y.length,
                from_x: x.from,
                from_y: y.from,
                to_x: x.to,
                to_y: y.to,
                ..Pool::default()
            };
            self.push_copy(copy, from, to)
        })
    }

    /// Fills `output` with the bytes on a walk over `input`, whose strides are not negative.
    pub(super) fn walk(
        &mut self,
        walk: &Walk,
        input: &Operand,
        output: &Operand,
    ) -> Result<(), Error> {
        // The innermost axis comes first.
        let (mut whole, mut bytes) = (Vec::new(), 1);
        for (&length, from) in walk.lengths.iter().zip(&walk.strides).rev() {
            whole.push(Dimension { length, from: from.unsigned_abs(), to: bytes });
            bytes *= length;
        }
        // Halving the axis that is outermost at both ends keeps the runs long at both.
        let mut size = whole.clone();
        while size.iter().map(|it| it.length).product::<u32>() > self.sram.half_buffer / 2 {
            let reach = |it: &&mut Dimension| {
                it.length * if it.from == 0 { it.to } else { it.from.min(it.to) }
            };
            let outermost = size.iter_mut().filter(|it| it.length > 1).max_by_key(reach);
            outermost.into_iter().for_each(|it| it.length = it.length.div_ceil(2));
        }
        let counts = Vec::from_iter(
            whole.iter().zip(&size).map(|(all, one)| all.length.div_ceil(one.length)),
        );
        for mut number in 0..counts.iter().product() {
            let (mut tile, mut from, mut to) = (size.clone(), walk.start, 0);
            for ((dimension, all), count) in tile.iter_mut().zip(&whole).zip(&counts) {
                let first = number % count * dimension.length;
                (from, to, number) = (from + first * all.from, to + first * all.to, number / count);
                dimension.length = dimension.length.min(all.length - first);
            }
            self.begin_tile();
            let buffer = self.target(output, output.shape.map(Span::whole)).address;
            if output.is_in_sram() {
                self.gather(input, from, &tile, buffer + to)?;
                continue;
            }
            let (mut stores, mut bytes) = (Vec::new(), 1);
            for dimension in &mut tile {
                stores.push(Dimension { from: dimension.to, to: bytes, ..*dimension });
                (dimension.to, bytes) = (bytes, bytes * dimension.length);
            }
            self.gather(input, from, &tile, buffer)?;
            let ddr = DdrAddress { offset: output.ddr().offset + to, ..output.ddr() };
            self.transfers(ddr, [buffer; 2], &stores, true)?;
        }
        Ok(())
    }
}
