//! Products of two computed matrices, alone or as attention.
//!
//! Both have zero points. With offsets p and q, the sum of (a + p)(b + q) is that of a(b + q), which the
//! array does as it does for weights, plus p times that of b + q. The second is the same all down a
//! column, so the array writes it where `requant` takes that column's bias from.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_hsi::CHANNEL_BYTES;
use firstlight_hsi::instruction::{Matmul, Operation, Requant, Transfer};

use super::emitter::{Emitter, Operand, Via};
use super::rows::Step;
use super::walk::Dimension;
use crate::constants::Offset;
use crate::error::Error;
use crate::graph::ChannelScale;
use crate::task::{Matrices, Products};
use crate::tile::{Span, Tile, View, stride};

/// Products with their constants.
struct Prepared<'a> {
    products: &'a Products,
    /// The tensor that B is in.
    right: &'a Operand,
    offsets: [Option<Offset>; 2],
    /// Loads the parameters of some columns, but for their share of the offsets.
    scales: Transfer,
}

/// Part of a matrix in SRAM, in the buffer that starts at its address.
#[derive(Clone, Copy, Default)]
struct Matrix {
    address: u32,
    stride: u32,
}

/// Some columns of one B, ready for any rows of A.
#[derive(Clone, Copy, Default)]
struct Panel {
    matrix: Matrix,
    columns: u32,
    parameters: u32,
}

/// Some rows of the product with this number.
#[derive(Clone, Copy)]
struct Block {
    product: u32,
    rows: Span,
}

impl Block {
    fn tile(self, channels: Span) -> Tile {
        Tile { rows: Span::new(self.product, 1), columns: self.rows, channels }
    }
}

impl Emitter<'_> {
    /// For panels of up to this `width`.
    fn prepare<'p>(
        &mut self,
        products: &'p Products,
        right: &'p Operand,
        width: u32,
    ) -> Prepared<'p> {
        let [p, q] = products.operands.each_ref().map(|it| -it.zero_point);
        let scale = ChannelScale {
            bias: products.k.cast_signed() * p * q,
            multiplier: products.multiplier,
        };
        let scales = self.constants.append(&ChannelScale::pack(&vec![scale; width as usize]).0);
        Prepared {
            products,
            right,
            offsets: [self.constants.offset(p, 1), self.constants.offset(q, width)],
            scales,
        }
    }

    /// Part of one of the `matrices` in `tensor`. Unless it can be read in place, it is copied to the
    /// buffer that `take` gives.
    fn matrix(
        &mut self,
        (tensor, matrices): (&Operand, &Matrices),
        Block { product, rows }: Block,
        columns: Span,
        take: fn(&mut Self) -> u32,
    ) -> Result<Matrix, Error> {
        let [down, across] = matrices.strides;
        let start = matrices.starts[product as usize] + rows.start * down + columns.start * across;
        if let Some(view) = tensor.view().filter(|_| across == 1) {
            return Ok(Matrix { address: view.address + start, stride: stride(rows.len, 1, down) });
        }
        let dimensions = [
            Dimension { length: columns.len, from: across, to: 1 },
            Dimension { length: rows.len, from: down, to: columns.len },
        ];
        let address = take(self);
        self.gather(tensor, start, &dimensions, address)
            .map(|()| Matrix { address, stride: columns.len })
    }

    fn panel(
        &mut self,
        prepared: &Prepared<'_>,
        product: u32,
        columns: Span,
    ) -> Result<Panel, Error> {
        let &Prepared { products: Products { k, operands, .. }, right, offsets, scales } = prepared;
        let all = Block { product, rows: Span::whole(*k) };
        let matrix =
            self.matrix((right, &operands[1]), all, columns, |it| it.buffers.weights.scratch())?;
        let parameters = self.buffers.slots.scratch();
        self.builder.load(scales, parameters)?;
        let column_sums = Matmul {
            a: matrix.address,
            a_stride: matrix.stride,
            transpose: 1,
            c: parameters,
            c_stride: CHANNEL_BYTES,
            m: columns.len,
            n: 1,
            k: *k,
            ..Matmul::default()
        };
        self.add_offset(column_sums, offsets[0], [matrix.address, parameters])?;
        Ok(Panel { matrix, columns: columns.len, parameters })
    }

    /// The rows of A for a block.
    fn left(
        &mut self,
        products: &Products,
        tensor: &Operand,
        block: Block,
    ) -> Result<Matrix, Error> {
        self.matrix((tensor, &products.operands[0]), block, Span::whole(products.k), |it| {
            it.buffers.patches.scratch()
        })
    }

    /// Leaves the sums of so many `rows` at `c`, and returns what requantises them.
    fn sums(
        &mut self,
        prepared: &Prepared<'_>,
        a: Matrix,
        rows: u32,
        b: Panel,
        c: u32,
    ) -> Result<Requant, Error> {
        let product = Matmul {
            a: a.address,
            a_stride: a.stride,
            b: b.matrix.address,
            b_stride: b.matrix.stride,
            c,
            c_stride: 4 * b.columns,
            m: rows,
            n: b.columns,
            k: prepared.products.k,
            ..Matmul::default()
        };
        self.push(Operation::Matmul(product), &[a.address, b.matrix.address], c)?;
        self.add_offset(product, prepared.offsets[1], [a.address, c])?;
        Ok(Requant {
            from: c,
            channels: b.parameters,
            zero: prepared.products.zero_point,
            ..Requant::default()
        })
    }

    /// Requantises sums into a tile of the output.
    fn deliver(&mut self, how: Requant, output: &Operand, tile: Tile) -> Result<(), Error> {
        let to = self.target(output, tile);
        self.requantise(how, to, tile.shape())?;
        self.end_tile(output, tile, to.address)
    }

    pub(super) fn products(
        &mut self,
        products @ &Products { m, n, k, .. }: &Products,
        [a, b]: [&Operand; 2],
        output: &Operand,
    ) -> Result<(), Error> {
        let width =
            n.min(self.sram.panel).min(self.sram.buffer / k).min(self.sram.slot / CHANNEL_BYTES);
        let (prepared, height) =
            (self.prepare(products, b, width), (self.sram.slot / width).min(self.sram.buffer / k));
        for product in 0..output.shape.rows {
            for columns in Span::whole(n).split(width) {
                let panel = self.panel(&prepared, product, columns)?;
                for block in Span::whole(m).split(height).map(|rows| Block { product, rows }) {
                    let (left, sums) = (self.left(products, a, block)?, self.begin_tile());
                    let how = self.sums(&prepared, left, block.rows.len, panel, sums)?;
                    self.deliver(how, output, block.tile(columns))?;
                }
            }
        }
        Ok(())
    }

    /// The scores of a block of queries go through `steps`, and are multiplied by the values, all in SRAM.
    ///
    /// Blocks take turns in the two sections for sums, so that the vector engine works in one while the
    /// array does in the other. That needs the array to be a block ahead with the scores.
    pub(super) fn attend(
        &mut self,
        [scores, mix]: [&Products; 2],
        steps: &[Step],
        [queries, keys, values]: [&Operand; 3],
        output: &Operand,
    ) -> Result<(), Error> {
        let (sram, heads) = (self.sram, output.shape.rows);
        let most = (sram.slot / scores.n.max(4 * mix.n)).min(sram.buffer / scores.k);
        let height =
            if most > self.geometry.tile() { most - most % self.geometry.tile() } else { most };
        let each =
            |product| Span::whole(scores.m).split(height).map(move |rows| Block { product, rows });
        let blocks = Vec::from_iter((0..heads).flat_map(each));
        let (first, second) =
            (self.prepare(scores, keys, scores.n), self.prepare(mix, values, mix.n));
        let (mut of_keys, mut of_values) = (Panel::default(), Panel::default());
        // What requantises the scores and the results that are on each side.
        let (mut scored, mut mixed) = ([Requant::default(); 2], [Requant::default(); 2]);
        for ahead in 0..blocks.len() + 3 {
            let (side, sums) = (ahead % 2, sram.sums()[ahead % 2]);
            let behind = |by: usize| blocks.get(ahead.checked_sub(by)?).copied();
            if let Some(block) = behind(2) {
                // The first slot of the upper half may be for results.
                let [weights, results] =
                    [1, 2].map(|slot| sums + sram.half_buffer + slot * sram.slot);
                let tile = block.tile(Span::whole(scores.n));
                let view = View::dense(weights, tile.shape());
                self.requantise(scored[side], view, tile.shape())?;
                self.in_place(steps, tile, view, Via::Patches)?;
                if block.rows.start == 0 {
                    of_values = self.panel(&second, block.product, Span::whole(mix.n))?;
                }
                let weights = Matrix { address: weights, stride: scores.n };
                mixed[side] = self.sums(&second, weights, block.rows.len, of_values, results)?;
            }
            if let Some(block) = behind(0) {
                if block.rows.start == 0 {
                    of_keys = self.panel(&first, block.product, Span::whole(scores.n))?;
                }
                let left = self.left(scores, queries, block)?;
                scored[side] = self.sums(&first, left, block.rows.len, of_keys, sums)?;
            }
            if let Some(block) = behind(3) {
                self.buffers.side = 1 - side;
                self.deliver(mixed[1 - side], output, block.tile(Span::whole(mix.n)))?;
            }
        }
        Ok(())
    }
}
