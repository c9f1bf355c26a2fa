//! Reads from the registers how a job ended, or why it has not.

use alloc::string::ToString;

use firstlight_hsi::Geometry;
use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::instruction::Engine;
use firstlight_hsi::registers::npu::Status;
use tock_registers::interfaces::Readable;

use super::progress::Progress;
use super::{JobError, Npu};
use crate::hal::JobCounts;
use crate::time::Duration;

impl Npu {
    /// Finds out where the job is, and whether it is stuck or only slow, before the reset wipes that out.
    pub(super) fn recover(&mut self, limit: Duration, progress: &Progress) -> JobError {
        let (registers, status) = (self.registers, self.registers.STATUS.get());
        let stuck = Engine::ALL.into_iter().zip(&registers.ENGINE).find_map(|(engine, state)| {
            let index = state.INDEX.get();
            (index != u32::MAX && state.WAITING.get() == 0).then_some((engine, index))
        });
        self.trace_dma();
        defmt::println!("job {=u32} missed its deadline: STATUS {=u32:#x}", self.jobs, status);
        let still_working = progress.continues(registers);
        let reset = self.reset().map_err(|why| why.to_string());
        JobError::Stuck { limit, status, stuck, still_working, reset }
    }

    /// Records and returns the bytes that the job's finished transfers have moved.
    fn trace_dma(&self) -> u64 {
        let (loaded, stored) =
            (self.registers.LOADED_BYTES.get(), self.registers.STORED_BYTES.get());
        defmt::println!(
            "job {=u32} DMA completed: {=u64} bytes loaded, {=u64} stored",
            self.jobs,
            loaded,
            stored
        );
        loaded + stored
    }

    /// The address bit that would put a transfer's stray `address` back into a region.
    fn lost_bit(&self, index: u32, address: u64) -> Option<JobError> {
        let is_bound = |address: u64| {
            self.registers
                .REGION
                .iter()
                .any(|region| address.wrapping_sub(region.BASE.get()) < region.SIZE.get().into())
        };
        let bit = (0..u64::BITS)
            .find(|bit| is_bound(address | 1 << bit))
            .filter(|_| !is_bound(address))?;
        let mut engines = Engine::ALL.into_iter().zip(&self.registers.ENGINE);
        let (engine, _) = engines.find(|(_, state)| state.INDEX.get() == index)?;
        Some(JobError::AddressBit { engine, bit, address })
    }

    pub(super) fn result(&mut self) -> Result<JobCounts, JobError> {
        let (registers, ddr_bytes) = (self.registers, self.trace_dma());
        let status = registers.STATUS.extract();
        let cycles = registers.CYCLES.get();
        defmt::println!(
            "job {=u32} ended after {=u64} cycles: STATUS {=u32:#x}",
            self.jobs,
            cycles,
            status.get()
        );
        if status.is_set(Status::FAULT) {
            let (code, index) = (registers.FAULT_CODE.get(), registers.FAULT_INDEX.get());
            let address = registers.FAULT_ADDRESS.get();
            defmt::println!(
                "job {=u32} fault {=u32} at instruction {=u32}",
                self.jobs,
                code,
                index
            );
            return Err(match FaultCode::from_register(code) {
                Some(FaultCode::Hazard) => {
                    JobError::Hazard { first: registers.FAULT_OTHER.get(), second: index, address }
                }
                Some(FaultCode::Bus) if let Some(lost) = self.lost_bit(index, address) => lost,
                // START has refused a program for the default NPU, and the error says what it needs.
                Some(FaultCode::SramRange)
                    if address < Geometry::DEFAULT.sram_bytes().into()
                        && let encoded = self.instruction(index)
                        && let Err(misfit) =
                            self.geometry.check_instruction(index as usize, &encoded) =>
                {
                    misfit.into()
                }
                _ => JobError::Fault { code, index, address },
            });
        } else if !status.is_set(Status::DONE) {
            return Err(JobError::NotRunning(status.get()));
        }
        let matrix = &registers.ENGINE[Engine::Matrix as usize];
        Ok(JobCounts {
            cycles,
            macs: registers.MACS.get(),
            peak_macs: self.geometry.peak_macs().into(),
            ddr_bytes,
            saturations: registers.SATURATIONS.get(),
            stalls: [&matrix.DMA_STALL, &matrix.BANK_STALL, &matrix.SYNC_STALL].map(Readable::get),
        })
    }
}
