//! One job at the registers, from its submission to its result.

use alloc::string::ToString;
use core::borrow::Borrow;
use core::ptr::with_exposed_provenance_mut;

use aarch64_cpu::asm::barrier::{SY, dsb};
use firstlight_hsi::REGIONS;
use firstlight_hsi::instruction::Encoded;
use firstlight_hsi::registers::npu::{Command, Interrupts, RegionFlags, Status};
use tock_registers::interfaces::{Readable, Writeable};

use super::progress::Progress;
use super::{Completion, JobError, Npu, Terms};
use crate::dma::Loan;
use crate::hal::{JobCounts, MatmulEngine};
use crate::interrupts::Listener;
use crate::memory::cpu_address;
use crate::time::{Duration, Instant, poll_until, stretched};

/// A job that has been started. Its owner holds the buffers until it has finished or been cancelled.
pub(super) struct RunningJob {
    limit: Duration,
    progress_renews_limit: bool,
    deadline: Instant,
    listener: Option<Listener>,
    progress: Progress,
}

impl RunningJob {
    fn deadline(&self) -> Instant {
        match self.progress_renews_limit {
            true => self.deadline.max(self.progress.after_latest(self.limit)),
            false => self.deadline,
        }
    }

    /// Whether the interrupt has come, if the job has one.
    fn has_had_interrupt(&self) -> bool {
        self.listener.as_ref().is_none_or(Listener::has_arrived)
    }
}

impl Npu {
    /// Stops a job whose handle was leaked, since the NPU ignores START while it is busy.
    pub(super) fn stop_leaked_job(&mut self) {
        if self.has_job {
            self.stop();
        }
    }

    /// Makes the buffers regions 0, 1 and so on.
    pub(super) fn bind<'b>(&mut self, loans: &[impl Borrow<Loan<'b>>]) -> Result<(), JobError> {
        self.stop_leaked_job();
        let regions = &self.registers.REGION;
        if loans.len() > REGIONS {
            return Err(JobError::TooManyBuffers(loans.len()));
        }
        // The program must not reach an earlier job's buffer, nor learn its address from a fault.
        for unused in &regions[loans.len()..] {
            unused.SIZE.set(0);
            unused.BASE.set(0);
        }
        for (region, loan) in regions.iter().zip(loans.iter().map(Borrow::borrow)) {
            region.BASE.set(loan.address_for(&self.node)?.0);
            region
                .SIZE
                .set(loan.bytes().try_into().map_err(|_| JobError::BufferTooLong(loan.bytes()))?);
            region.FLAGS.write(RegionFlags::WRITABLE.val(loan.is_writable().into()));
        }
        Ok(())
    }

    pub(super) fn submit_job(
        &mut self,
        program: &[Encoded],
        terms: Terms,
    ) -> Result<RunningJob, JobError> {
        let (registers, iccm) = (self.registers, self.iccm.range());
        self.geometry.check_length(program.len())?;
        let length = u32::try_from(program.len()).expect("it fits ICCM");
        registers.PROGRAM_LENGTH.set(length);
        registers.PROGRAM_START.set(0);
        let first = with_exposed_provenance_mut::<u64>(cpu_address(iccm.start));
        for (index, word) in program.as_flattened().as_chunks().0.iter().enumerate() {
            // SAFETY: the program fits ICCM, whose window is aligned and stays mapped.
            unsafe { first.add(index).write_volatile(u64::from_le_bytes(*word)) };
        }
        registers.IRQ_STATUS.set(!0);
        let listener =
            (terms.completion == Completion::Interrupt).then(|| self.listen()).transpose()?;
        self.jobs = self.jobs.wrapping_add(1);
        self.has_job = true;
        defmt::println!(
            "job {=u32} submitted: {=usize} instructions, interrupt-driven: {=bool}",
            self.jobs,
            program.len(),
            listener.is_some()
        );
        // ICCM is a window of its own, which the bus need not keep in order with the registers.
        dsb(SY);
        registers
            .COMMAND
            .write(Command::START::SET + Command::PRIVILEGED.val(terms.privileged.into()));
        Ok(RunningJob {
            limit: stretched(terms.limit),
            progress_renews_limit: terms.progress_renews_limit,
            deadline: Instant::deadline(terms.limit),
            listener,
            progress: Progress::new(length),
        })
    }

    fn listen(&self) -> Result<Listener, JobError> {
        let unwired =
            || JobError::NoInterrupt("the device tree gives the NPU none on the GIC".into());
        // The read pushes out the posted write that lowers the line after an earlier job.
        self.registers.IRQ_STATUS.get();
        let listener = Listener::new(self.interrupt.ok_or_else(unwired)?)
            .map_err(|why| JobError::NoInterrupt(why.to_string()))?;
        self.registers
            .IRQ_ENABLE
            .write(Interrupts::DONE::SET + Interrupts::FAULT::SET + Interrupts::HANDOVER::SET);
        Ok(listener)
    }

    /// STATUS, if the job has ended or waits for the CPU.
    fn status_if_paused(&self) -> Option<u32> {
        Some(self.registers.STATUS.get())
            .filter(|&status| !Status::BUSY.is_set(status) || Status::HANDOVER.is_set(status))
    }

    /// Whether the job has ended, run out of time or come to a hybrid, so that it is time to finish it.
    pub(super) fn is_due(&self, running: &RunningJob) -> bool {
        let is_late = || {
            if running.progress_renews_limit {
                running.progress.look(self.registers);
            }
            Instant::now() >= running.deadline()
        };
        (running.has_had_interrupt() && self.status_if_paused().is_some()) || is_late()
    }

    /// Waits for the job's end, or resets the NPU if it misses its deadline.
    pub(super) fn finish(&mut self, running: RunningJob) -> Result<JobCounts, JobError> {
        self.finish_watched(running, &mut |_| ())
    }

    /// STATUS once the job has ended or waits for the CPU, unless its deadline comes first.
    fn wait_for_pause(&self, running: &RunningJob, report: &mut dyn FnMut(u32)) -> Option<u32> {
        let mut watch = || running.progress.watch(self.registers, report);
        loop {
            let deadline = running.deadline();
            while let Some(listener) = &running.listener
                && !listener.has_arrived()
                && Instant::now() < deadline
            {
                listener.sleep_until(deadline.min(running.progress.next_watch()));
                watch();
            }
            // STATUS has the last word: an interrupt may be spurious.
            let mut status = None;
            let _ = poll_until(deadline, || {
                watch();
                status = self.status_if_paused();
                status.is_some()
            });
            if status.is_some() {
                return status;
            }
            running.progress.look(self.registers);
            if running.deadline() == deadline {
                return None;
            }
        }
    }

    /// As [`finish`](Self::finish), and tells `report` of a long job's progress.
    pub(super) fn finish_watched(
        &mut self,
        mut running: RunningJob,
        report: &mut dyn FnMut(u32),
    ) -> Result<JobCounts, JobError> {
        let result = loop {
            match self.wait_for_pause(&running, report) {
                None => break Err(self.recover(running.limit, &running.progress)),
                Some(status) if Status::HANDOVER.is_set(status) => {
                    if let Err(why) = self.resume_after_cpu_half(&mut running) {
                        self.stop();
                        break Err(why);
                    }
                }
                Some(_) => {
                    break self
                        .result()
                        .and_then(|counts| self.check_interrupt(&running).map(|()| counts));
                }
            }
        };
        self.release(running);
        result
    }

    fn check_interrupt(&self, running: &RunningJob) -> Result<(), JobError> {
        running
            .has_had_interrupt()
            .then_some(())
            .ok_or_else(|| JobError::InterruptLost(self.registers.IRQ_STATUS.get()))
    }

    /// Does the CPU half of a hybrid, and lets the job go on.
    fn resume_after_cpu_half(&mut self, running: &mut RunningJob) -> Result<(), JobError> {
        self.check_interrupt(running)?;
        // SRAM is a window of its own, which the bus need not keep in order with the registers.
        dsb(SY);
        self.run_cpu_half()?;
        self.registers.IRQ_STATUS.write(Interrupts::HANDOVER::SET);
        if running.listener.take().is_some() {
            running.listener = Some(self.listen()?);
        }
        running.deadline = Instant::after(running.limit);
        running.progress.restart();
        dsb(SY);
        self.registers.COMMAND.write(Command::CONTINUE::SET);
        Ok(())
    }

    /// Stops the job where it is.
    pub(super) fn cancel(&mut self, running: RunningJob) {
        self.stop();
        defmt::println!("job {=u32} abandoned", self.jobs);
        self.release(running);
    }

    fn release(&mut self, running: RunningJob) {
        self.has_job = false;
        if running.listener.is_some() {
            self.registers.IRQ_ENABLE.set(0);
            self.registers.IRQ_STATUS.set(!0);
        }
        // No read of an output may be satisfied before the status that said it was there.
        dsb(SY);
    }
}
