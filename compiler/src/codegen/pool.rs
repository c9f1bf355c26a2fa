//! Maximum and average pooling, on the vector engine.
//!
//! Padding counts for neither, so a window at an edge is smaller, and needs its own instruction.

use alloc::vec::Vec;

use firstlight_hsi::instruction::{self, Operation};

use super::blocks::Blocks;
use super::emitter::{Emitter, Operand};
use super::search::Tiling;
use crate::error::Error;
use crate::graph::ops::Pool;
use crate::tile::{MAX_RUNS, Shape, Span, Tile, stride};
use crate::window::{Axis, Padding, patch_fits};

/// The most channels in a tile.
const MAX_CHANNELS: u32 = 1024;

/// Cuts some windows of an axis into spans of one size. One that covers padding stands alone.
fn uniform_spans(axis: &Axis, windows: Span) -> Vec<Span> {
    let is_inside = |start| axis.footprint(Span { start, len: 1 }).padding == Padding::default();
    let mut spans = Vec::<Span>::new();
    for window in windows.start..windows.end() {
        match spans.last_mut() {
            Some(span) if is_inside(span.start) && is_inside(window) => span.len += 1,
            _ => spans.push(Span { start: window, len: 1 }),
        }
    }
    spans
}

impl Emitter<'_> {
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
        let image = Shape { rows: y.outputs()?, columns: x.outputs()?, channels };
        let size = Shape { channels: channels.min(MAX_CHANNELS), ..image }.shrink(fits)?;
        // Narrower bands overlap more of their transfers with the work, and load more rows twice.
        let bands = [1, 2, 4, 8].map(|parts| {
            [[0; 2], [2; 2]].map(|taper| Tiling {
                rows: size.rows.div_ceil(parts),
                columns: size.columns,
                taper,
                ..Tiling::default()
            })
        });
        self.emit_best(bands.as_flattened(), &|emitter, tiling| {
            let blocks =
                Blocks::new(Shape { channels: 1, ..image }, input.shape.rows / y.size, tiling);
            for Tile { rows, columns, .. } in (0..blocks.count()).map(|number| blocks.get(number)) {
                let (number, rows) =
                    (rows.start / image.rows, Span { start: rows.start % image.rows, ..rows });
                for channels in Span::whole(channels).split(size.channels) {
                    emitter.pool_tile(
                        pool,
                        number,
                        Tile { rows, columns, channels },
                        input,
                        output,
                    )?;
                }
            }
            Ok(())
        })
    }

    /// Pools some windows of one image.
    fn pool_tile(
        &mut self,
        &Pool { y, x, average, limits: [min, max], .. }: &Pool,
        image: u32,
        windows @ Tile { channels, .. }: Tile,
        input: &Operand,
        output: &Operand,
    ) -> Result<(), Error> {
        self.begin_tile();
        let (all_down, all_across) =
            (y.footprint(windows.rows).inside, x.footprint(windows.columns).inside);
        let covered =
            Tile { rows: all_down.shifted(image * y.size), columns: all_across, channels };
        let tile = Tile { rows: windows.rows.shifted(image * y.outputs()?), ..windows };
        let (from, to) = (self.read(input, covered)?, self.target(output, tile));
        for rows in uniform_spans(&y, windows.rows) {
            for columns in uniform_spans(&x, windows.columns) {
                let (down, across) = (y.footprint(rows).inside, x.footprint(columns).inside);
                let first = [down.start - all_down.start, across.start - all_across.start, 0];
                let result =
                    [rows.start - windows.rows.start, columns.start - windows.columns.start, 0];
                let pool = instruction::Pool {
                    from: from.at(first.into()).address,
                    to: to.at(result.into()).address,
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
            }
        }
        self.end_tile(output, tile, to.address)
    }
}
