//! Starts a program on the NPU, and waits for it.

use core::fmt;

use firstlight_compiler::Program;
use firstlight_hsi::REGIONS;
use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::instruction::{Encoded, Engine};
use firstlight_hsi::registers::npu::{Command, Geometry, RegionFlags, Status};
use tock_registers::interfaces::{Readable, Writeable};

use super::Npu;
use crate::dma::Loan;
use crate::hal::{JobCounts, MatmulEngine};
use crate::memory::Memory;
use crate::time::{Duration, Timeout, wait_for};

const JOB_TIME: Duration = Duration::from_millis(100);

/// Why a job gave no result.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum JobError {
    /// The program is too long.
    #[error("a program of {0} instructions does not fit ICCM")]
    Program(usize),
    /// A buffer is too long.
    #[error("a buffer of {0} bytes does not fit a region")]
    Region(usize),
    /// The NPU stopped it.
    #[error("NPU fault {code} ({}) at instruction {index}, address {address:#x}", meaning(*code))]
    Fault {
        /// A [`FaultCode`].
        code: u32,
        /// The instruction's index in the program.
        index: u32,
        /// The address at fault, or 0.
        address: u64,
    },
    /// Two of its instructions race.
    #[error(
        "instructions {0} and {1} both use {2:#x}, and no event orders them: a wait is missing"
    )]
    Hazard(u32, u32, u64),
    /// It did not end in time.
    #[error("the job did not finish{}: {timeout}", culprit(*stuck))]
    Stuck {
        /// The wait that ran out.
        timeout: Timeout,
        /// The engine that is working and not waiting for an event, and its instruction.
        stuck: Option<(Engine, u32)>,
    },
    /// It ended with neither DONE nor FAULT.
    #[error("the job never started, or was stopped: STATUS reads {0:#x}")]
    Vanished(u32),
}

fn meaning(code: u32) -> impl fmt::Display {
    fmt::from_fn(move |f| match FaultCode::from_register(code) {
        Some(code) => write!(f, "{code}"),
        None => f.write_str("unknown"),
    })
}

fn culprit(stuck: Option<(Engine, u32)>) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        stuck.map_or(Ok(()), |(engine, index)| {
            write!(f, ", the {engine:?} engine is stuck at instruction {index}")
        })
    })
}

/// A running job. It holds its buffers, and is stopped if it is dropped.
pub struct Job<'a, const N: usize> {
    npu: &'a mut Npu,
    _regions: [Loan<'a>; N],
}

impl Npu {
    /// Loads `program` into ICCM and starts it, with the buffers as regions 0, 1 and so on.
    pub fn start<'a, const N: usize>(
        &'a mut self,
        program: &[Encoded],
        regions: [Loan<'a>; N],
    ) -> Result<Job<'a, N>, JobError> {
        let mut job = self.prepare(regions)?;
        job.launch(program)?;
        Ok(job)
    }

    /// Runs a compiled program to its end, as a chain of jobs if it is larger than ICCM.
    pub fn run<'a, const N: usize>(
        &'a mut self,
        program: &Program,
        regions: [Loan<'a>; N],
    ) -> Result<JobCounts, JobError> {
        let mut job = self.prepare(regions)?;
        program.jobs().try_fold(JobCounts::default(), |counts, piece| {
            job.launch(piece)?;
            Ok(counts.then(job.finish()?))
        })
    }

    fn prepare<'a, const N: usize>(
        &'a mut self,
        regions: [Loan<'a>; N],
    ) -> Result<Job<'a, N>, JobError> {
        const { assert!(N <= REGIONS) };
        let registers = self.registers;
        // An unused region gets no bytes, so that the program cannot reach an earlier job's buffer.
        registers.REGION[N..].iter().for_each(|region| region.SIZE.set(0));
        for (region, loan) in registers.REGION.iter().zip(&regions) {
            region.BASE.set(loan.address().0);
            region.SIZE.set(loan.bytes().try_into().map_err(|_| JobError::Region(loan.bytes()))?);
            region.FLAGS.write(RegionFlags::WRITABLE.val(loan.is_writable().into()));
        }
        Ok(Job { npu: self, _regions: regions })
    }
}

impl<const N: usize> Job<'_, N> {
    fn launch(&mut self, program: &[Encoded]) -> Result<(), JobError> {
        let (registers, iccm) = (self.npu.registers, self.npu.iccm.range());
        let fits = size_of_val(program) as u64 <= iccm.end - iccm.start;
        let length = u32::try_from(program.len()).ok().filter(|_| fits);
        registers.PROGRAM_LENGTH.set(length.ok_or(JobError::Program(program.len()))?);
        registers.PROGRAM_START.set(0);
        for (address, word) in iccm.step_by(8).zip(program.as_flattened().as_chunks().0) {
            self.npu.iccm.write(address, u64::from_le_bytes(*word));
        }
        registers.IRQ_STATUS.set(!0);
        // ICCM is a window of its own, which the bus need not keep in order with the registers.
        aarch64_cpu::asm::barrier::dsb(aarch64_cpu::asm::barrier::SY);
        registers.COMMAND.write(Command::START::SET);
        Ok(())
    }

    /// Polls until the job has ended, and gives the buffers back.
    pub fn wait(self) -> Result<JobCounts, JobError> {
        self.finish()
    }

    fn finish(&self) -> Result<JobCounts, JobError> {
        let registers = self.npu.registers;
        wait_for("STATUS", &registers.STATUS, Status::BUSY::CLEAR, JOB_TIME).map_err(
            |timeout| {
                let stuck =
                    Engine::ALL.into_iter().zip(&registers.ENGINE).find_map(|(engine, state)| {
                        let index = state.INDEX.get();
                        (index != u32::MAX && state.WAITING.get() == 0).then_some((engine, index))
                    });
                JobError::Stuck { timeout, stuck }
            },
        )?;
        let status = registers.STATUS.extract();
        if status.is_set(Status::FAULT) {
            let (code, index) = (registers.FAULT_CODE.get(), registers.FAULT_INDEX.get());
            let address = registers.FAULT_ADDRESS.get();
            return Err(match FaultCode::from_register(code) {
                Some(FaultCode::Hazard) => {
                    JobError::Hazard(registers.FAULT_OTHER.get(), index, address)
                }
                _ => JobError::Fault { code, index, address },
            });
        } else if !status.is_set(Status::DONE) {
            return Err(JobError::Vanished(status.get()));
        }
        let (geometry, matrix) =
            (registers.GEOMETRY.extract(), &registers.ENGINE[Engine::Matrix as usize]);
        Ok(JobCounts {
            cycles: registers.CYCLES.get(),
            macs: registers.MACS.get(),
            peak_macs: u64::from(
                geometry.read(Geometry::TILE).pow(3) * geometry.read(Geometry::TILES_PER_CYCLE),
            ),
            ddr_bytes: registers.LOADED_BYTES.get() + registers.STORED_BYTES.get(),
            saturations: registers.SATURATIONS.get(),
            stalls: [&matrix.DMA_STALL, &matrix.BANK_STALL, &matrix.SYNC_STALL].map(Readable::get),
        })
    }
}

impl<const N: usize> Drop for Job<'_, N> {
    fn drop(&mut self) {
        self.npu.stop();
        // No read of an output may be satisfied before the status that said it was there.
        aarch64_cpu::asm::barrier::dsb(aarch64_cpu::asm::barrier::SY);
    }
}
