//! Operators that take each element by itself. They stream through SRAM at the speed of DDR.

use firstlight_hsi::instruction::{self, Lookup, Operation};

use crate::program::{BANK, Builder, run};
use crate::{Error, INPUT, OUTPUT, SECOND, pieces};

const CHUNK: u32 = 64 << 10;

/// A tensor's zero point, and the multiplier and exponent that the `add` instruction gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the type's description names them")]
pub struct Scale {
    pub zero: i8,
    pub multiplier: u32,
    pub exponent: i8,
}

/// The sum of two tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Add {
    /// How many elements each has.
    pub count: u32,
    /// Of the first input, the second, and the sum.
    pub scales: [Scale; 3],
    /// The lowest and the highest result.
    pub limits: [i8; 2],
}

/// Each chunk's offset and length, and three buffers that its neighbours do not use.
fn chunks(count: u32) -> impl Iterator<Item = (u32, u32, [u32; 3])> {
    let buffers = (0..3).map(|set| [0, 1, 2].map(|buffer| (3 * set + buffer) * BANK)).cycle();
    pieces(count, CHUNK).zip(buffers).map(|((offset, length), buffers)| (offset, length, buffers))
}

impl Add {
    /// The instruction for `count` elements at these addresses.
    pub(crate) fn instruction(&self, [a, b, to]: [u32; 3], count: u32) -> Operation {
        let [first, second, sum] = self.scales;
        Operation::Add(instruction::Add {
            a,
            b,
            to,
            count,
            a_zero: first.zero.into(),
            a_multiplier: first.multiplier,
            a_exponent: first.exponent.into(),
            b_zero: second.zero.into(),
            b_multiplier: second.multiplier,
            b_exponent: second.exponent.into(),
            multiplier: sum.multiplier,
            exponent: sum.exponent.into(),
            zero: sum.zero.into(),
            min: self.limits[0].into(),
            max: self.limits[1].into(),
        })
    }

    pub(crate) fn emit(&self, builder: &mut Builder) -> Result<(), Error> {
        chunks(self.count).try_for_each(|(offset, count, [a, b, to])| {
            builder.load(run(INPUT, offset, a, count))?;
            builder.load(run(SECOND, offset, b, count))?;
            builder.push(self.instruction([a, b, to], count), &[a, b], Some(to))?;
            builder.store(run(OUTPUT, offset, to, count))
        })
    }
}

pub(crate) fn emit_lookup(count: u32, builder: &mut Builder) -> Result<(), Error> {
    let table = 15 * BANK;
    builder.load(run(SECOND, 0, table, 256))?;
    chunks(count).try_for_each(|(offset, count, [from, _, to])| {
        builder.load(run(INPUT, offset, from, count))?;
        builder.push(
            Operation::Lookup(Lookup { from, to, table, count }),
            &[from, table],
            Some(to),
        )?;
        builder.store(run(OUTPUT, offset, to, count))
    })
}
