//! Maximum and average pooling, on the vector engine.
//!
//! Padding counts for neither, so a window at an edge is smaller, and needs its own instruction.

use alloc::vec::Vec;

use firstlight_hsi::instruction::{self, Operation};

use super::emitter::{Emitter, Operand};
use crate::error::Error;
use crate::graph::ops::Pool;
use crate::tile::{MAX_RUNS, Shape, Span, Tile, stride};
use crate::window::{Axis, Padding, patch_fits};

/// The most channels in a tile.
const MAX_CHANNELS: u32 = 1024;

/// Cuts an axis's windows into spans of at most `longest`. One that covers padding stands alone.
fn uniform_spans(axis: &Axis, longest: u32) -> Result<Vec<Span>, Error> {
    let is_inside = |start| axis.footprint(Span { start, len: 1 }).padding == Padding::default();
    let mut spans = Vec::<Span>::new();
    for window in 0..axis.outputs()? {
        match spans.last_mut() {
            Some(span) if span.len < longest && is_inside(span.start) && is_inside(window) => {
                span.len += 1;
            }
            _ => spans.push(Span { start: window, len: 1 }),
        }
    }
    Ok(spans)
}

impl Emitter {
    pub(crate) fn pool(
        &mut self,
        pool: &Pool,
        input: &Operand,
        output: &Operand,
    ) -> Result<(), Error> {
        let Pool { y, x, channels, .. } = *pool;
        if [y.dilation, x.dilation] != [1, 1] {
            return Err(Error::Dilation);
        }
        let fits = |size: Shape| {
            patch_fits(&y, &x, size, self.sram)
                && size.volume() <= self.sram.half_buffer
                && size.rows * size.columns * y.taps * x.taps <= MAX_RUNS
        };
        let (rows, columns) = (y.outputs()?, x.outputs()?);
        let size = Shape { rows, columns, channels: channels.min(MAX_CHANNELS) }.shrink(fits)?;
        let (down, across) = (uniform_spans(&y, size.rows)?, uniform_spans(&x, size.columns)?);
        for image in 0..input.shape.rows / y.size {
            for &rows in &down {
                for &columns in &across {
                    for channels in Span::whole(channels).split(size.channels) {
                        self.pool_tile(
                            pool,
                            image,
                            Tile { rows, columns, channels },
                            input,
                            output,
                        )?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Pools some windows of one image, which all have the same size.
    fn pool_tile(
        &mut self,
        &Pool { y, x, average, limits: [min, max], .. }: &Pool,
        image: u32,
        windows @ Tile { rows, columns, channels }: Tile,
        input: &Operand,
        output: &Operand,
    ) -> Result<(), Error> {
        self.begin_tile();
        let (down, across) = (y.footprint(rows).inside, x.footprint(columns).inside);
        let covered = Tile { rows: down.shifted(image * y.size), columns: across, channels };
        let tile = Tile { rows: rows.shifted(image * y.outputs()?), ..windows };
        let (from, to) = (self.read(input, covered)?, self.target(output, tile));
        let pool = instruction::Pool {
            from: from.address,
            to: to.address,
            channels: channels.len,
            x: columns.len,
            y: rows.len,
            from_x: stride(columns.len, x.stride, from.column_stride),
            from_y: stride(rows.len, y.stride, from.row_stride),
            to_x: to.column_stride,
            to_y: to.row_stride,
            taps_x: across.len - (columns.len - 1) * x.stride,
            taps_y: down.len - (rows.len - 1) * y.stride,
            tap_x: from.column_stride,
            tap_y: from.row_stride,
            average: average.into(),
            min: min.into(),
            max: max.into(),
        };
        self.push(Operation::Pool(pool), &[from.address], to.address)?;
        self.end_tile(output, tile, to.address)
    }
}
