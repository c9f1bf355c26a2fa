//! Starts a program on the NPU, and waits for it.

use firstlight_compiler::Program;
use firstlight_hsi::instruction::Encoded;

use super::running::RunningJob;
use super::{JobError, Npu, Terms};
use crate::dma::Loan;
use crate::hal::JobCounts;

/// A running job. It holds its buffers, and is stopped if it is dropped.
pub struct Job<'a, const N: usize> {
    npu: &'a mut Npu,
    running: Option<RunningJob>,
    _regions: [Loan<'a>; N],
}

impl Npu {
    /// Loads `program` into ICCM and starts it, with the buffers as regions 0, 1 and so on.
    pub fn start<'a, const N: usize>(
        &'a mut self,
        program: &[Encoded],
        regions: [Loan<'a>; N],
    ) -> Result<Job<'a, N>, JobError> {
        self.start_with(program, regions, Terms::POLLED)
    }

    /// As [`start`](Self::start), on other terms.
    pub fn start_with<'a, const N: usize>(
        &'a mut self,
        program: &[Encoded],
        regions: [Loan<'a>; N],
        terms: Terms,
    ) -> Result<Job<'a, N>, JobError> {
        self.bind(&regions)?;
        Ok(Job { running: Some(self.submit_job(program, terms)?), npu: self, _regions: regions })
    }

    /// Runs a compiled program to its end, as a chain of jobs if it is larger than ICCM.
    pub fn run<'a, const N: usize>(
        &'a mut self,
        program: &Program,
        regions: [Loan<'a>; N],
    ) -> Result<JobCounts, JobError> {
        self.run_with(program, regions, Terms::POLLED)
    }

    /// As [`run`](Self::run), with other terms for each job of the chain.
    pub fn run_with<const N: usize>(
        &mut self,
        program: &Program,
        regions: [Loan<'_>; N],
        terms: Terms,
    ) -> Result<JobCounts, JobError> {
        self.check_fit(program)?;
        self.bind(&regions)?;
        program.jobs().try_fold(JobCounts::default(), |counts, piece| {
            let running = self.submit_job(piece, terms)?;
            Ok(counts.then(self.finish(running)?))
        })
    }
}

impl<const N: usize> Job<'_, N> {
    /// Whether it has ended, run out of time or come to a hybrid, so that it is time to [`wait`](Self::wait).
    pub fn is_due(&self) -> bool {
        self.running.as_ref().is_some_and(|running| self.npu.is_due(running))
    }

    /// Waits until the job has ended, and gives the buffers back.
    pub fn wait(self) -> Result<JobCounts, JobError> {
        self.wait_watched(|_| ())
    }

    /// As [`wait`](Self::wait). Every 2 ms, if the job has got further, `report` is given the index
    /// of its first unfinished instruction.
    pub fn wait_watched(mut self, mut report: impl FnMut(u32)) -> Result<JobCounts, JobError> {
        let running = self.running.take().expect("only this and drop take the running job");
        self.npu.finish_watched(running, &mut report)
    }
}

impl<const N: usize> Drop for Job<'_, N> {
    fn drop(&mut self) {
        if let Some(running) = self.running.take() {
            self.npu.cancel(running);
        }
    }
}
