//! Means, on the matrix engine: a row of ones times the input sums over the input's columns.

use alloc::vec;

use firstlight_hsi::CHANNEL_BYTES;
use firstlight_hsi::instruction::{Matmul, Operation, Requant};
use firstlight_protocol::bundle::Multiplier;

use super::emitter::{Emitter, Operand};
use crate::error::Error;
use crate::graph::ChannelScale;
use crate::sram::Sram;
use crate::tile::{Shape, Span, Tile, stride};

impl Emitter<'_> {
    pub(crate) fn mean(
        &mut self,
        multiplier: Multiplier,
        input: &Operand,
        output: &Operand,
    ) -> Result<(), Error> {
        let Shape { columns, channels, .. } = input.shape;
        let Sram { buffer, panel, .. } = self.sram;
        // The input has to fit a patch, and the ones a buffer for parameters.
        let depth = columns.min(buffer / panel).min(panel * CHANNEL_BYTES);
        let bias = -input.zero_point * columns.cast_signed();
        let ones = self.constants.append(&vec![1; depth as usize]);
        let scales = vec![ChannelScale { bias, multiplier }; channels.min(panel) as usize];
        let scales = self.constants.append(&ChannelScale::pack(&scales).0);
        let ones = self.parameters(ones)?;
        let channels = self.parameters(scales)?;
        for tile in output.shape.tiles(Shape::flat(panel)) {
            let sums = self.begin_tile();
            for part in Span::whole(columns).split(depth) {
                let terms = self.read(input, Tile { columns: part, ..tile })?;
                let matmul = Matmul {
                    a: ones,
                    b: terms.address,
                    c: sums,
                    m: 1,
                    n: tile.channels.len,
                    k: part.len,
                    b_stride: stride(part.len, 1, terms.column_stride),
                    accumulate: (part.start > 0).into(),
                    ..Matmul::default()
                };
                self.push(Operation::Matmul(matmul), &[ones, terms.address], sums)?;
            }
            let how =
                Requant { from: sums, channels, zero: output.zero_point, ..Requant::default() };
            let to = self.target(output, tile);
            self.requantise(how, to, tile.shape())?;
            self.end_tile(output, tile, to.address)?;
        }
        Ok(())
    }
}
