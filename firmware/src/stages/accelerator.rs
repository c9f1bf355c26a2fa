//! Products of any shape on any accelerator: split into the jobs that it takes, and padded.

use core::cell::RefMut;

use firstlight_gemm::{Block, Operands, Product};

use crate::Context;
use crate::cause::compute::BadCapabilities;
use crate::dma::{Buffer, Loan};
use crate::hal::{Capabilities, JobCounts, MatmulEngine, Result, Shape, Unsupported};

/// The method of the driver that runs a job.
pub(super) type Method =
    fn(&mut dyn MatmulEngine, Shape, Loan<'_>, Loan<'_>, Loan<'_>) -> Result<JobCounts>;

/// The running test's accelerator.
pub(super) struct Accelerator<'t> {
    t: &'t Context<'t>,
    pub engine: RefMut<'t, dyn MatmulEngine>,
    pub capabilities: Capabilities,
    /// The side of its array, if that is known.
    pub tile: Option<usize>,
    pub method: Method,
    /// The DRAM that each job's buffers are laid out in.
    space: Option<Buffer<'t, u8>>,
}

/// One job's A, B and C, of a padded shape.
pub(super) struct JobBuffers<'b> {
    pub shape: Shape,
    pub a: Buffer<'b, i8>,
    pub b: Buffer<'b, i8>,
    pub c: Buffer<'b, i32>,
}

impl<'b> JobBuffers<'b> {
    /// The bytes that they take, with their guards.
    pub(super) fn footprint(Shape { m, n, k }: Shape) -> usize {
        let inputs = [m * k, k * n].map(Buffer::<i8>::footprint);
        inputs[0] + inputs[1] + Buffer::<i32>::footprint(m * n)
    }

    /// Lays them out in `space`, with zeros in A and B.
    pub(super) fn carve(mut space: &'b mut [u8], shape: Shape) -> Self {
        let Shape { m, n, k } = shape;
        let [mut a, mut b] = [m * k, k * n].map(|length| Buffer::carve(&mut space, length));
        a.fill(0);
        b.fill(0);
        Self { shape, a, b, c: Buffer::carve(&mut space, m * n) }
    }

    /// Runs the job, and checks that it wrote nothing beside C.
    pub(super) fn run(
        &mut self,
        engine: &mut dyn MatmulEngine,
        method: Method,
    ) -> Result<JobCounts> {
        let Self { shape, a, b, c } = self;
        let counts = method(engine, *shape, a.lend_input(), b.lend_input(), c.lend_output())?;
        c.check_guards()?;
        Ok(counts)
    }
}

impl<'t> Accelerator<'t> {
    pub(super) fn new(t: &'t Context<'t>) -> Result<Self> {
        let engine = t.engine()?;
        let capabilities = engine.capabilities();
        capabilities.check().map_err(|reason| BadCapabilities { reason })?;
        let method: Method = |engine, shape, a, b, c| engine.multiply(shape, a, b, c);
        let tile = engine.tile().filter(|&side| side != 0);
        Ok(Self { t, engine, capabilities, tile, method, space: None })
    }

    /// Computes a product in as many jobs as it takes, and returns their counts together. Its sums
    /// wrap at 32 bits, as the CPU's do. `between_jobs` lets a long product extend its time limit.
    pub(super) fn multiply(
        &mut self,
        product: Product<'_>,
        between_jobs: &dyn Fn(),
    ) -> Result<JobCounts> {
        let mut operands = product.into_operands();
        let counts = self.add_blocks(&mut operands, between_jobs);
        if counts.as_ref().is_err_and(|why| why.is::<Unsupported>())
            && self.capabilities == Capabilities::DEFAULT
        {
            // A driver that states no limits may refuse sums longer than the first of `matmul.engine`.
            self.capabilities.max.k = 101;
            return self.add_blocks(&mut operands, between_jobs);
        }
        counts
    }

    fn add_blocks(
        &mut self,
        operands: &mut Operands<'_>,
        between_jobs: &dyn Fn(),
    ) -> Result<JobCounts> {
        let Operands { shape, strides: [.., c_stride], .. } = *operands;
        for row in (0..shape.m).filter(|_| shape.n != 0) {
            operands.c[row * c_stride..][..shape.n].fill(0);
        }
        self.capabilities.blocks(shape).try_fold(JobCounts::default(), |counts, block| {
            between_jobs();
            Ok(counts.then(self.add_block(operands, &block)?))
        })
    }

    /// Computes one block as one job, and adds its sums to C.
    pub(super) fn add_block(
        &mut self,
        operands: &mut Operands<'_>,
        block: &Block,
    ) -> Result<JobCounts> {
        let (shape, [a_stride, b_stride, c_stride]) =
            (self.capabilities.padded(block.shape()), operands.strides);
        let bytes = JobBuffers::footprint(shape);
        let space = match self.space.take().filter(|space| space.len() >= bytes) {
            Some(space) => space,
            // DRAM comes back only when the test ends, so it is taken in few steps.
            None => self.t.buffer(bytes.next_power_of_two())?,
        };
        let mut job = JobBuffers::carve(self.space.insert(space), shape);
        let Block { rows, columns, terms } = block;
        for (padded, row) in job.a.chunks_mut(shape.k).zip(rows.clone()) {
            padded[..terms.len()].copy_from_slice(&operands.a[row * a_stride..][terms.clone()]);
        }
        for (padded, term) in job.b.chunks_mut(shape.n).zip(terms.clone()) {
            padded[..columns.len()]
                .copy_from_slice(&operands.b[term * b_stride..][columns.clone()]);
        }
        let counts = job.run(&mut *self.engine, self.method)?;
        for (sums, row) in job.c.chunks(shape.n).zip(rows.clone()) {
            for (total, sum) in operands.c[row * c_stride..][columns.clone()].iter_mut().zip(sums) {
                *total = total.wrapping_add(*sum);
            }
        }
        Ok(counts)
    }
}
