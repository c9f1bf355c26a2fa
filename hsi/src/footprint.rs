//! The bytes that an operand touches. The checks of ranges, banks and hazards all start from these.

use core::ops::Range;

use crate::instruction::{Combine, Operation, Transfer};
use crate::{CHANNEL_BYTES, Geometry};

/// One dimension of an operand.
#[derive(Clone, Copy, Debug)]
struct Dimension {
    /// How many places it has: at least 1.
    count: u64,
    /// The bytes from one to the next.
    stride: u64,
}

fn repeated(count: u32, stride: u32) -> Dimension {
    Dimension { count: count.into(), stride: stride.into() }
}

/// A run of bytes, repeated over strided dimensions.
#[derive(Clone, Debug)]
pub struct Footprint {
    start: u64,
    run: u64,
    dimensions: heapless::Vec<Dimension, 4>,
}

impl Footprint {
    fn new<const N: usize>(start: impl Into<u64>, run: u32, dimensions: [Dimension; N]) -> Self {
        let mut dimensions = heapless::Vec::from_array(dimensions);
        dimensions.sort_unstable_by_key(|dimension| dimension.stride);
        // Runs that meet or overlap are one longer run.
        let mut run = u64::from(run);
        dimensions.retain(|&Dimension { count, stride }| {
            let joins = count == 1 || stride <= run;
            run += if joins { (count - 1) * stride } else { 0 };
            !joins
        });
        Self { start: start.into(), run, dimensions }
    }

    /// A single run, of at least one byte.
    pub fn contiguous(start: u32, bytes: u32) -> Self {
        Self::new(start, bytes, [])
    }

    /// The offset of its last byte from its first.
    pub fn reach(&self) -> u64 {
        let steps = self.dimensions.iter().map(|Dimension { count, stride }| (count - 1) * stride);
        self.run - 1 + steps.sum::<u64>()
    }

    /// From its first byte to its last.
    pub fn span(&self) -> Range<u64> {
        self.start..self.start + self.reach() + 1
    }

    /// The same with its gaps filled, as one run.
    #[must_use]
    pub fn without_gaps(&self) -> Self {
        Self { start: self.start, run: self.reach() + 1, dimensions: heapless::Vec::new() }
    }

    pub(crate) fn run_count(&self) -> u64 {
        self.dimensions.iter().fold(1, |total, dimension| total.saturating_mul(dimension.count))
    }

    /// Each of its separate runs.
    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        (0..self.run_count()).map(|mut index| {
            let mut start = self.start;
            for Dimension { count, stride } in &self.dimensions {
                start += index % count * stride;
                index /= count;
            }
            start..start + self.run
        })
    }

    /// The banks that it touches, as a mask. It has to lie inside SRAM.
    pub fn banks(&self, geometry: Geometry) -> u32 {
        let bank = |address| address / u64::from(geometry.bank_bytes());
        let Range { start, end } = self.span();
        if bank(start) == bank(end - 1) {
            return 1 << bank(start);
        }
        self.runs().fold(0, |banks, run| {
            banks | (u32::MAX >> (31 - bank(run.end - 1)) & u32::MAX << bank(run.start))
        })
    }
}

/// What an instruction reads or writes in SRAM.
pub struct SramOperand {
    /// The operand that has its address.
    pub name: &'static str,
    /// Its bytes.
    pub footprint: Footprint,
    /// Whether they are written.
    pub writes: bool,
}

impl Transfer {
    /// The bytes that it touches in system memory, if its region starts at `base`.
    pub fn in_region(&self, base: u64) -> Footprint {
        let Self { x, y, z, ddr_x, ddr_y, ddr_z, .. } = *self;
        let dimensions = [repeated(x, ddr_x), repeated(y, ddr_y), repeated(z, ddr_z)];
        Footprint::new(base.wrapping_add(self.offset.into()), self.bytes, dimensions)
    }

    fn in_sram(&self) -> Footprint {
        let ([x, y, z], Self { sram_x, sram_y, sram_z, .. }) = (self.padded(), *self);
        let dimensions = [repeated(x, sram_x), repeated(y, sram_y), repeated(z, sram_z)];
        Footprint::new(self.sram, self.bytes + self.tail, dimensions)
    }
}

impl Operation {
    /// Its operands in SRAM, the inputs first.
    pub fn sram_operands(&self) -> heapless::Vec<SramOperand, 3> {
        use heapless::Vec;
        let read = |name, footprint| SramOperand { name, footprint, writes: false };
        let written = |name, footprint| SramOperand { name, footprint, writes: true };
        let matrix = |start: u32, row_bytes, rows, stride| {
            Footprint::new(start, row_bytes, [repeated(rows, stride)])
        };
        match self {
            Self::Load(transfer) => Vec::from_array([written("sram", transfer.in_sram())]),
            Self::Store(transfer) => Vec::from_array([read("sram", transfer.in_sram())]),
            Self::Matmul(op) => {
                let (stored_rows, row_bytes) =
                    if op.transpose == 1 { (op.k, op.m) } else { (op.m, op.k) };
                let windows = [
                    repeated(stored_rows, op.a_stride),
                    repeated(op.lines, op.a_line),
                    repeated(op.taps_x, op.tap_x),
                    repeated(op.taps_y, op.tap_y),
                ];
                Vec::from_array([
                    read("a", Footprint::new(op.a, row_bytes, windows)),
                    read("b", matrix(op.b, op.n, op.depth(), op.b_stride)),
                    written("c", matrix(op.c, 4 * op.n, op.rows(), op.c_stride)),
                ])
            }
            Self::Requant(op) => Vec::from_array([
                read("from", matrix(op.from, 4 * op.columns, op.rows, op.from_stride)),
                read("channels", Footprint::contiguous(op.channels, CHANNEL_BYTES * op.columns)),
                written("to", matrix(op.to, op.columns, op.rows, op.to_stride)),
            ]),
            Self::Add(op) => Vec::from_array([
                read("a", Footprint::contiguous(op.a, op.count)),
                read("b", Footprint::contiguous(op.b, op.count)),
                written("to", Footprint::contiguous(op.to, op.count)),
            ]),
            Self::Pool(op) => {
                let windows = [
                    repeated(op.x, op.from_x),
                    repeated(op.y, op.from_y),
                    repeated(op.taps_x, op.tap_x),
                    repeated(op.taps_y, op.tap_y),
                ];
                let results = [repeated(op.x, op.to_x), repeated(op.y, op.to_y)];
                Vec::from_array([
                    read("from", Footprint::new(op.from, op.channels, windows)),
                    written("to", Footprint::new(op.to, op.channels, results)),
                ])
            }
            Self::Combine(op) => {
                let operand = |start, step, stride| {
                    matrix(start, if step == 1 { op.columns } else { 1 }, op.rows, stride)
                };
                let b = match op.function {
                    Combine::TABLE => Footprint::contiguous(op.b, 256),
                    _ => operand(op.b, op.b_step, op.b_stride),
                };
                Vec::from_array([
                    read("a", operand(op.a, op.a_step, op.a_stride)),
                    read("b", b),
                    written("to", operand(op.to, 1, op.to_stride)),
                ])
            }
            Self::Softmax(op) => Vec::from_array([
                read("from", matrix(op.from, op.columns, op.rows, op.from_stride)),
                written("to", matrix(op.to, op.columns, op.rows, op.to_stride)),
            ]),
            Self::Sum(op) => Vec::from_array([
                read("from", matrix(op.from, op.columns, op.rows, op.from_stride)),
                written("to", matrix(op.to, 1, op.rows, op.to_stride)),
            ]),
            Self::Lookup(op) => Vec::from_array([
                read("from", Footprint::contiguous(op.from, op.count)),
                read("table", Footprint::contiguous(op.table, 256)),
                written("to", Footprint::contiguous(op.to, op.count)),
            ]),
        }
    }
}
