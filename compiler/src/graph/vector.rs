//! What a model does on the vector engine alone: sums, table look-ups and pooling.

use alloc::vec::Vec;

use firstlight_hsi::instruction::{Lookup, Operation};

use super::emitter::{BUFFER, Emitter};
use super::operand::Operand;
use super::weights;
use crate::pool::runs;
use crate::window::{patch_fits, shrink};
use crate::{Add, Error, Pool, pieces};

impl Emitter<'_> {
    pub(super) fn add(
        &mut self,
        add: &Add,
        inputs: [Operand; 2],
        sum: Operand,
    ) -> Result<(), Error> {
        self.each(inputs, sum, None, |[a, b], to, count| add.instruction([a, b, to], count))
    }

    pub(super) fn lookup(
        &mut self,
        table: &[u8; 256],
        input: Operand,
        output: Operand,
    ) -> Result<(), Error> {
        let table = weights::piece(&mut self.constants, table);
        let table = self.parameters(table)?;
        self.each([input], output, Some(table), |[from], to, count| {
            Operation::Lookup(Lookup { from, to, table, count })
        })
    }

    /// Has `instruction` compute each run of elements, from the addresses of its inputs and its
    /// output, and its length.
    fn each<const N: usize>(
        &mut self,
        mut inputs: [Operand; N],
        mut output: Operand,
        table: Option<u32>,
        instruction: impl Fn([u32; N], u32, u32) -> Operation,
    ) -> Result<(), Error> {
        // Without borders all is one line, in boxes that each start aligned.
        let count = output.geometry.iter().product();
        let dense = inputs.iter().chain([&output]).all(|it| it.home.border.is_none());
        let tiles = match dense {
            true => {
                inputs.iter_mut().chain([&mut output]).for_each(|it| it.geometry = [1, 1, count]);
                Vec::from_iter(pieces(count, BUFFER / 2).map(|run| [(0, 1), (0, 1), run]))
            }
            false => output.tiles()?.collect(),
        };
        for part in tiles {
            self.turn();
            let mut from = [self.target(&output, part); N];
            let to = from[0];
            for (view, input) in from.iter_mut().zip(&inputs) {
                *view = self.read(input, part, [[0; 2]; 2])?;
            }
            let reads = Vec::from_iter(from.iter().map(|view| view.at).chain(table));
            for line in 0..part[0].1 {
                let (from, at) = (from.map(|it| it.at + line * it.line), to.at + line * to.line);
                self.push(instruction(from, at, part[1].1 * part[2].1), &reads, to.at)?;
            }
            self.commit(&output, part, to.at)?;
        }
        Ok(())
    }

    pub(super) fn pool(
        &mut self,
        pool: &Pool,
        input: Operand,
        output: Operand,
    ) -> Result<(), Error> {
        let (Pool { y, x, channels, .. }, down) = (*pool, pool.y.outputs()?);
        let fits = |sizes @ [lines, columns, depth]: [u32; 3]| {
            // An operand has at most so many runs.
            let runs = [lines, columns, y.taps, x.taps].map(u128::from).iter().product::<u128>();
            patch_fits(&y, &x, sizes) && lines * columns * depth <= BUFFER && runs <= 0x10000
        };
        let [lines, columns, depth] = shrink([down, x.outputs()?, channels.min(1024)], fits)?;
        let (all_lines, all_columns) = (runs(&y, lines)?, runs(&x, columns)?);
        for image in 0..input.geometry[0] / y.size {
            for &lines in &all_lines {
                let rows = y.cover(lines).0;
                for &columns in &all_columns {
                    for channels in pieces(channels, depth) {
                        self.turn();
                        let covered =
                            [(image * y.size + rows.0, rows.1), x.cover(columns).0, channels];
                        let part = [(image * down + lines.0, lines.1), columns, channels];
                        let from = self.read(&input, covered, [[0; 2]; 2])?;
                        let to = self.target(&output, part);
                        let windows = pool.instruction([lines, columns, channels], [from, to]);
                        self.push(windows, &[from.at], to.at)?;
                        self.commit(&output, part, to.at)?;
                    }
                }
            }
        }
        Ok(())
    }
}
