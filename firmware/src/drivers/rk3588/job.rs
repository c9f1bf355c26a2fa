//! One product, in the layouts that the NPU takes.

use alloc::vec;

use firstlight_rk3588_task::{self as task, Addresses, COMMANDS, Kind};

use crate::dma::Buffer;
use crate::hal::prelude::*;

/// With the IOMMU off, the NPU reaches only the RAM below this.
pub(crate) const REACH: u64 = 0xf000_0000;

pub(crate) struct Job<'b> {
    shape: Shape,
    pub kind: Kind,
    commands: Buffer<'b, u64>,
    input: Buffer<'b, i8>,
    weights: Buffer<'b, i8>,
    output: Buffer<'b, i32>,
}

impl<'b> Job<'b> {
    /// The bytes that its buffers take, with their guards.
    pub(crate) fn footprint(Shape { m, n, k }: Shape) -> usize {
        let operands = Buffer::<i8>::footprint(m * k) + Buffer::<i8>::footprint(k * n);
        Buffer::<u64>::footprint(COMMANDS) + operands + Buffer::<i32>::footprint(m * n)
    }

    /// Lays it out in `space`. The shape has to be one that a task takes.
    pub(crate) fn new(mut space: &'b mut [u8], shape: Shape, a: &[i8], b: &[i8]) -> Self {
        let Shape { m, n, k } = shape;
        let commands = Buffer::carve(&mut space, COMMANDS);
        let [mut input, mut weights] =
            [m * k, k * n].map(|length| Buffer::carve(&mut space, length));
        task::pack_input(shape, a, &mut input);
        task::pack_weights(shape, b, &mut weights);
        let output = Buffer::carve(&mut space, m * n);
        Self { shape, kind: Kind::Product, commands, input, weights, output }
    }

    /// Lends its buffers to the NPU of this node, and gives `run` the address of its commands.
    pub(super) fn lend(
        &mut self,
        node: &Device<'_>,
        run: impl FnOnce(u32) -> Result<()>,
    ) -> Result<()> {
        let address = |loan: &Loan<'_>| -> Result<u32> {
            let address = loan.address_for(node)?;
            match address.0 + loan.bytes() as u64 <= REACH {
                true => Ok(address.low()),
                false => {
                    Err(Unsupported("the NPU cannot reach the image: load it below 0xf0000000")
                        .into())
                }
            }
        };
        let (input, weights) = (self.input.lend_input(), self.weights.lend_input());
        let output = self.output.lend_output();
        let addresses = Addresses {
            input: address(&input)?,
            weights: address(&weights)?,
            output: address(&output)?,
        };
        self.commands.copy_from_slice(&task::commands(self.shape, addresses, self.kind));
        run(address(&self.commands.lend_input())?)
    }

    /// The rows of C, if the NPU wrote them and nothing beside them.
    pub(crate) fn results(&self) -> Result<Vec<i32>> {
        self.output.check_output()?;
        let mut c = vec![0; self.output.len()];
        task::unpack_output(self.shape, &self.output, &mut c);
        Ok(c)
    }
}
