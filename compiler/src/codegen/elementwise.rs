//! Sums and table look-ups, which the vector engine does element by element.

use firstlight_hsi::instruction::{self, Lookup, Operation};

use super::emitter::{Emitter, Operand};
use crate::error::Error;
use crate::graph::ops::Add;
use crate::graph::{Data, Source};
use crate::tile::{DdrAddress, Shape, Span};

/// The addresses and the length of a run of elements. With one input, `b` is `a`.
struct Run {
    a: u32,
    b: u32,
    to: u32,
    count: u32,
}

impl Emitter<'_> {
    pub(crate) fn add(
        &mut self,
        add: &Add,
        inputs: &[Operand],
        output: &Operand,
    ) -> Result<(), Error> {
        let Add { scales: [first, second, sum], limits: [min, max], .. } = *add;
        self.elementwise(inputs, output, None, &|Run { a, b, to, count }| {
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
                min: min.into(),
                max: max.into(),
            })
        })
    }

    pub(crate) fn lookup(
        &mut self,
        table: &Source<Data<'_>>,
        inputs: &[Operand],
        output: &Operand,
    ) -> Result<(), Error> {
        let load = match table {
            Source::Constant(table) => self.constants.append(&table.0),
            Source::Region(region) => DdrAddress::start_of(*region).run(Span::whole(256)),
        };
        let table = self.parameters(load)?;
        self.elementwise(inputs, output, Some(table), &|Run { a, to, count, .. }| {
            Operation::Lookup(Lookup { from: a, to, table, count })
        })
    }

    /// Emits `instruction` for each run of one or two inputs. It may also read a `table`.
    fn elementwise(
        &mut self,
        inputs: &[Operand],
        output: &Operand,
        table: Option<u32>,
        instruction: &dyn Fn(Run) -> Operation,
    ) -> Result<(), Error> {
        let mut operands = [inputs[0], inputs[inputs.len() - 1], *output];
        let mut size = output.buffer_tile(self.sram)?;
        // Without borders each tensor is a single run, which can be cut at aligned addresses.
        if operands.iter().all(|it| it.location.border.is_none()) {
            let (bytes, buffer) = (output.shape.volume(), self.sram.half_buffer);
            operands.iter_mut().for_each(|it| it.shape = Shape::flat(bytes));
            // A tensor that would fit one buffer is still cut, so that the engines overlap.
            size = Shape::flat(if bytes > buffer { buffer } else { buffer / 2 });
        }
        let [a, b, output] = &operands;
        for tile in output.shape.tiles(size) {
            self.begin_tile();
            let (a, b, to) = (self.read(a, tile)?, self.read(b, tile)?, self.target(output, tile));
            let reads = [a.address, table.unwrap_or(b.address)];
            let count = tile.columns.len * tile.channels.len;
            for row in 0..tile.rows.len {
                let run = Run { a: a.row(row), b: b.row(row), to: to.row(row), count };
                self.push(instruction(run), &reads, to.address)?;
            }
            self.end_tile(output, tile, to.address)?;
        }
        Ok(())
    }
}
