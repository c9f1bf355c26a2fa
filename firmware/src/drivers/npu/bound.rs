//! Many jobs on the same buffers, which are lent once for them all.

use firstlight_hsi::instruction::Encoded;

use super::{JobError, Npu, Terms};
use crate::dma::Loan;
use crate::hal::JobCounts;

/// The NPU with its regions set. The loans outlive it.
pub struct Bound<'a>(&'a mut Npu);

impl Npu {
    /// Makes the buffers regions 0, 1 and so on, for any number of jobs.
    pub fn hold<'a>(&'a mut self, regions: &[&'a Loan<'a>]) -> Result<Bound<'a>, JobError> {
        self.bind(regions)?;
        Ok(Bound(self))
    }
}

impl Bound<'_> {
    /// Runs one job to its end.
    pub fn run(&mut self, job: &[Encoded], terms: Terms) -> Result<JobCounts, JobError> {
        self.run_watched(job, terms, |_| ())
    }

    /// As [`run`](Self::run), and reports progress as [`Job::wait_watched`](super::Job::wait_watched) does.
    pub fn run_watched(
        &mut self,
        job: &[Encoded],
        terms: Terms,
        mut report: impl FnMut(u32),
    ) -> Result<JobCounts, JobError> {
        let running = self.0.submit_job(job, terms)?;
        self.0.finish_watched(running, &mut report)
    }
}
