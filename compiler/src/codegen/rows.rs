//! Tasks on rows, on the vector engine. A group's tasks all work on one tile before the next is read.

use alloc::vec::Vec;

use firstlight_hsi::CHANNEL_BYTES;
use firstlight_hsi::instruction::{Combine, Operation, Softmax, Sum, Transfer};
use firstlight_protocol::bundle::{Binary, Multiplier};

use super::emitter::{Emitter, Operand, Via};
use crate::error::Error;
use crate::task::RowOp;
use crate::tile::{Shape, Span, Tile, View, stride};
use crate::window::Margins;

#[derive(Clone, Copy)]
pub(super) enum Argument {
    /// The result of the group's task at this place, which has this shape.
    Earlier(usize, Shape),
    Tensor(Operand),
}

/// A task, ready for any tile.
pub(super) struct Step {
    /// Its instruction, but for addresses and lengths.
    operation: Operation,
    table: Option<Transfer>,
    arguments: Vec<Argument>,
    /// The shape of its result.
    shape: Shape,
}

/// A tile in SRAM, in the buffer that starts at its address.
#[derive(Clone, Copy)]
struct Bound {
    view: View,
    /// How many elements it has for each pixel.
    channels: u32,
}

/// The part of a tensor of this shape that is broadcast to a tile of the frame.
fn part_of(shape: Shape, tile: Tile) -> Tile {
    tile.zip_with(shape, |span, length| if length == 1 { Span::whole(1) } else { span })
}

impl Bound {
    /// Along an axis on which the part has one place, that is repeated.
    fn new(view: View, Shape { rows, columns, channels }: Shape) -> Self {
        let row_stride = stride(rows, 1, view.row_stride);
        Self {
            view: View {
                row_stride,
                column_stride: stride(columns, 1, view.column_stride),
                ..view
            },
            channels,
        }
    }
}

impl Emitter<'_> {
    /// `zeros` are the zero points of its first and its last argument, and of its result.
    pub(super) fn step(
        &mut self,
        op: RowOp<'_>,
        arguments: Vec<Argument>,
        zeros: [i32; 3],
        shape: Shape,
    ) -> Step {
        let ([a_zero, b_zero, zero], mut table) = (zeros, None);
        let parts = |Multiplier { mantissa, exponent }| (mantissa.unsigned_abs(), exponent);
        let operation = match op {
            RowOp::Table(bytes) => {
                table = Some(self.constants.append(&bytes.0));
                Operation::Combine(Combine { function: Combine::TABLE, ..Combine::default() })
            }
            RowOp::Binary(Binary { function, scales, limits: [min, max] }) => {
                let [
                    (a_multiplier, a_exponent),
                    (b_multiplier, b_exponent),
                    (multiplier, exponent),
                ] = scales.map(parts);
                Operation::Combine(Combine {
                    function: function as u32,
                    a_zero,
                    a_multiplier,
                    a_exponent,
                    b_zero,
                    b_multiplier,
                    b_exponent,
                    multiplier,
                    exponent,
                    zero,
                    min,
                    max,
                    ..Combine::default()
                })
            }
            RowOp::Softmax(scale) => {
                let (multiplier, exponent) = parts(scale);
                Operation::Softmax(Softmax { multiplier, exponent, ..Softmax::default() })
            }
            RowOp::Sum(scale) => {
                let (multiplier, exponent) = parts(scale);
                Operation::Sum(Sum {
                    multiplier,
                    exponent,
                    from_zero: a_zero,
                    zero,
                    ..Sum::default()
                })
            }
        };
        Step { operation, table, arguments, shape }
    }

    /// Does a step for one tile of the frame. `earlier` says where a task has left its result.
    fn run_step(
        &mut self,
        step: &Step,
        tile: Tile,
        earlier: &dyn Fn(usize) -> View,
        to: View,
        via: Via,
    ) -> Result<(), Error> {
        let mut bound = Vec::new();
        for &argument in &step.arguments {
            bound.push(match argument {
                Argument::Earlier(place, shape) => {
                    Bound::new(earlier(place), part_of(shape, tile).shape())
                }
                Argument::Tensor(input) => {
                    let is_small = input.is_constant
                        && input.shape.volume() <= self.sram.panel * CHANNEL_BYTES;
                    let (part, via) =
                        (part_of(input.shape, tile), if is_small { Via::Parameters } else { via });
                    Bound::new(
                        self.read_padded(&input, part, Margins::default(), via)?,
                        part.shape(),
                    )
                }
            });
        }
        if let Some(load) = step.table {
            bound.push(Bound::new(
                View::dense(self.parameters(load)?, Shape::flat(1)),
                Shape::flat(1),
            ));
        }
        let result = part_of(step.shape, tile).shape();
        let ([a, b], to) = ([bound[0], bound[bound.len() - 1]], Bound::new(to, result).view);
        let views = [a.view, b.view, to];
        // The instructions have one stride, which goes across the pixels, or down if there is only one.
        let is_regular = views.iter().all(|it| it.row_stride == result.columns * it.column_stride);
        let [a_stride, b_stride, to_stride] =
            views.map(|it| if result.columns == 1 { it.row_stride } else { it.column_stride });
        for part in Span::whole(result.rows).split(if is_regular || result.columns == 1 {
            result.rows
        } else {
            1
        }) {
            let ([from, second, first_result], rows) =
                (views.map(|it| it.row(part.start)), part.len * result.columns);
            let (columns, from_stride) = (a.channels, a_stride);
            let operation = match step.operation {
                Operation::Softmax(it) => Operation::Softmax(Softmax {
                    from,
                    to: first_result,
                    rows,
                    columns,
                    from_stride,
                    to_stride,
                    ..it
                }),
                Operation::Sum(it) => Operation::Sum(Sum {
                    from,
                    to: first_result,
                    rows,
                    columns,
                    from_stride,
                    to_stride,
                    ..it
                }),
                Operation::Combine(it) => Operation::Combine(Combine {
                    a: from,
                    b: second,
                    to: first_result,
                    rows,
                    columns: result.channels,
                    a_stride,
                    b_stride,
                    to_stride,
                    a_step: (a.channels > 1).into(),
                    b_step: (b.channels > 1).into(),
                    ..it
                }),
                other => other,
            };
            self.push(operation, &[a.view.address, b.view.address], to.address)?;
        }
        Ok(())
    }

    /// Does a chain of steps on a tile, each in the place of the last one's result.
    pub(super) fn in_place(
        &mut self,
        steps: &[Step],
        tile: Tile,
        view: View,
        via: Via,
    ) -> Result<(), Error> {
        steps.iter().try_for_each(|step| self.run_step(step, tile, &|_| view, view, via))
    }

    /// Does a group of steps, of which the last gives `output`.
    pub(super) fn rows(
        &mut self,
        steps: &[Step],
        frame: Shape,
        output: &Operand,
    ) -> Result<(), Error> {
        let (sram, room) = (self.sram, self.sram.scratch_bytes(steps.len()));
        let takes_rows = steps.iter().any(|step| !matches!(step.operation, Operation::Combine(_)));
        // Several tiles let the engines overlap.
        let most = room.min(sram.half_buffer / 2).max(if takes_rows { frame.channels } else { 1 });
        for tile in frame.tiles(frame.shrink(|tile| tile.volume() <= most)?) {
            self.begin_tile();
            let kept = |place: usize| {
                let address = sram.sums()[place % 2] + u32::try_from(place / 2).unwrap_or(0) * room;
                View::dense(address, part_of(steps[place].shape, tile).shape())
            };
            let result = part_of(output.shape, tile);
            let to = self.target(output, result);
            for (place, step) in steps.iter().enumerate() {
                let to = if place + 1 == steps.len() { to } else { kept(place) };
                self.run_step(step, tile, &kept, to, Via::Patches)?;
            }
            self.end_tile(output, result, to.address)?;
        }
        Ok(())
    }
}
