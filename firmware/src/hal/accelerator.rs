//! The trait of an accelerator's driver.

use core::any::Any;

use super::{Capabilities, Result, Shape, unsupported};
use crate::dma::Loan;

/// What an accelerator counted during one job.
#[derive(Clone, Copy, Debug, Default)]
pub struct JobCounts {
    /// Its own cycles, from start to end, or 0 if it cannot count them.
    pub cycles: u64,
    /// The multiply-accumulates that it did.
    pub macs: u64,
    /// The most that it can do in a cycle.
    pub peak_macs: u64,
    /// The bytes that it loaded and stored.
    pub ddr_bytes: u64,
    /// The sums that saturated.
    pub saturations: u64,
    /// The cycles for which its matrix engine waited: for DDR, for a bank of SRAM, and for others.
    pub stalls: [u64; 3],
}

impl JobCounts {
    /// The counts of this job and the `next` together.
    pub fn then(self, next: Self) -> Self {
        Self {
            cycles: self.cycles + next.cycles,
            macs: self.macs + next.macs,
            peak_macs: next.peak_macs,
            ddr_bytes: self.ddr_bytes + next.ddr_bytes,
            saturations: self.saturations + next.saturations,
            stalls: core::array::from_fn(|kind| self.stalls[kind] + next.stalls[kind]),
        }
    }
}

/// Refuses a job whose DMA would leave its loans, or write to one that is lent for reading.
pub fn check_loans(shape: Shape, a: &Loan<'_>, b: &Loan<'_>, c: &Loan<'_>) -> Result<()> {
    let [a_bytes, b_bytes, results] = shape.spans(shape.dense());
    let fits =
        a_bytes <= a.bytes() && b_bytes <= b.bytes() && results <= c.bytes() / size_of::<i32>();
    crate::ensure!(fits, "a buffer is too short for a product {shape}");
    crate::ensure!(c.is_writable(), "the buffer for the results is lent only for reading");
    Ok(())
}

/// An accelerator that multiplies INT8 matrices in memory.
pub trait MatmulEngine: Any {
    /// Computes `c = a b`, with INT32 results, and waits for it. The built-in tests and models
    /// keep to the shapes that [`capabilities`](Self::capabilities) allows. Any test may call it,
    /// though, so a driver has to keep its DMA inside the loans, as [`check_loans`] does.
    fn multiply(
        &mut self,
        shape: Shape,
        a: Loan<'_>,
        b: Loan<'_>,
        c: Loan<'_>,
    ) -> Result<JobCounts>;
    /// As `multiply`, but waits for the first interrupt of its node, with a
    /// [`Listener`](crate::interrupts::Listener). It leaves the line low.
    fn multiply_with_interrupt(
        &mut self,
        _shape: Shape,
        _a: Loan<'_>,
        _b: Loan<'_>,
        _c: Loan<'_>,
    ) -> Result<JobCounts> {
        unsupported("the accelerator's driver has no multiply_with_interrupt")
    }
    /// Loads the memory bus: copies `first` to `second`, and that back and forth many times. The two are
    /// equally long, and both are lent for writing. It calls `meanwhile` over and over until it is done.
    /// Without this, the stress test loads the bus with products.
    fn copy_back_and_forth(
        &mut self,
        _first: Loan<'_>,
        _second: Loan<'_>,
        _meanwhile: &mut dyn FnMut(),
    ) -> Option<Result<JobCounts>> {
        None
    }
    /// Which products it takes as one job, and what its sums do at their limits.
    fn capabilities(&self) -> Capabilities {
        Capabilities::DEFAULT
    }
    /// The side of its MAC array, if `c[i][j]` comes from the cell at `i` and `j` modulo that.
    fn tile(&self) -> Option<usize>;
    /// Stops all its DMA. The harness calls this after every test that lent it a buffer, and after an
    /// abort, which may have come in the middle of a method.
    fn stop(&mut self);
    /// Whether it has come to rest. If that is not so within 10 ms of `stop`, the test fails, and no
    /// later test gets the memory of its buffers.
    fn is_idle(&self) -> bool {
        true
    }
}
