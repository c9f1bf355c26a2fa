//! The ways in which a job can fail.

use alloc::string::String;
use core::fmt;

use firstlight_hsi::REGIONS;
use firstlight_hsi::extension::Uuid;
use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::geometry::Misfit;
use firstlight_hsi::instruction::Engine;

use crate::cause::{Describe, Writer, npu as cause};
use crate::dma::Unreachable;
use crate::time::{Duration, micros};

/// Why a job gave no result.
#[derive(Clone)]
pub enum JobError {
    /// The program needs more ICCM or SRAM than this NPU has. Nothing of it has run.
    DoesNotFit(Misfit),
    /// A buffer has this many bytes, which is too many.
    BufferTooLong(usize),
    /// There are too many buffers.
    TooManyBuffers(usize),
    /// A buffer is out of the NPU's reach.
    Unreachable(Unreachable),
    /// The NPU stopped it.
    Fault {
        /// A [`FaultCode`].
        code: u32,
        /// The instruction's index in the program.
        index: u32,
        /// The address at fault, or 0.
        address: u64,
    },
    /// A transfer ended in a bus error, at an address that is one bit short of a buffer's.
    AddressBit {
        /// The engine that made the transfer.
        engine: Engine,
        /// The bit that is missing.
        bit: u32,
        /// The address of the bus error.
        address: u64,
    },
    /// Two of its instructions race.
    Hazard {
        /// The index of the earlier one.
        first: u32,
        /// The index of the later one.
        second: u32,
        /// The address that both use.
        address: u64,
    },
    /// It uses a hybrid extension, whose second half is missing.
    NoCpuHalf {
        /// The extension's name.
        name: String,
        /// Its UUID.
        uuid: Uuid,
    },
    /// The second half of a hybrid failed.
    CpuHalf {
        /// The instruction's index in the program.
        index: u32,
        /// The error that it returned.
        reason: String,
    },
    /// It did not end in time.
    Stuck {
        /// The job's timeout.
        limit: Duration,
        /// What STATUS read then.
        status: u32,
        /// The engine that is working and not waiting for an event, and its instruction.
        stuck: Option<(Engine, u32)>,
        /// Whether instructions were still finishing, so that it only needed more time.
        still_working: bool,
        /// How the reset went that followed.
        reset: Result<(), String>,
    },
    /// The NPU could not be made to drop another client's job. It has this in STATUS.
    Busy(u32),
    /// It was to end with an interrupt, which cannot be had.
    NoInterrupt(String),
    /// It ended, and the core got no interrupt. It has this in IRQ_STATUS.
    InterruptLost(u32),
    /// It ended with neither DONE nor FAULT, and this in STATUS.
    NotRunning(u32),
}

firstlight_protocol::error_with_cause!(JobError);

impl From<Unreachable> for JobError {
    fn from(why: Unreachable) -> Self {
        Self::Unreachable(why)
    }
}

impl From<Misfit> for JobError {
    fn from(why: Misfit) -> Self {
        Self::DoesNotFit(why)
    }
}

impl Describe for JobError {
    fn describe(&self, writer: &mut Writer<'_>) {
        match *self {
            Self::DoesNotFit(Misfit::Iccm { instructions, holds }) => {
                cause::ProgramTooLong { instructions, holds }.describe(writer)
            }
            Self::DoesNotFit(Misfit::Sram { index: instruction, mnemonic, needs, has }) => {
                cause::ProgramNeedsSram { instruction, mnemonic, needs, has }.describe(writer)
            }
            Self::DoesNotFit(Misfit::Version { index: instruction, mnemonic, needs, has }) => {
                cause::ProgramNeedsVersion { instruction, mnemonic, needs, has }.describe(writer)
            }
            Self::BufferTooLong(bytes) => cause::BufferTooLong { bytes }.describe(writer),
            Self::TooManyBuffers(buffers) => {
                cause::TooManyBuffers { buffers, regions: REGIONS }.describe(writer)
            }
            Self::Unreachable(why) => why.describe(writer),
            Self::Fault { code, index: instruction, address } => {
                let known = FaultCode::from_register(code);
                let meaning = known.as_ref().map_or(&"unknown" as &dyn fmt::Display, |code| code);
                cause::JobFault { code, meaning, instruction, address }.describe(writer);
            }
            Self::AddressBit { engine, bit, address } => {
                let dma = cause::Dma { engine: evidence(engine) };
                cause::DmaBusError { dma, bit, address }.describe(writer);
            }
            Self::Hazard { first, second, address } => {
                cause::JobHazard { instruction: first, other: second, address }.describe(writer);
            }
            Self::NoCpuHalf { name: ref extension, ref uuid } => {
                cause::NoCpuHalf { extension, uuid }.describe(writer)
            }
            Self::CpuHalf { index: instruction, ref reason } => {
                cause::CpuHalfFailed { instruction, reason }.describe(writer)
            }
            Self::Stuck { limit, status, stuck, still_working, ref reset } => {
                let recovery = &fmt::from_fn(|f| match reset {
                    Ok(()) => f.write_str("the NPU was reset"),
                    Err(why) => write!(f, "the NPU could not be reset: {why}"),
                });
                let overdue = cause::Overdue { limit_us: micros(limit) };
                let aftermath = cause::Aftermath { status, recovery };
                match stuck.map(|(engine, instruction)| (evidence(engine), instruction)) {
                    Some((engine, instruction)) if still_working => {
                        cause::JobTooSlow { overdue, engine, instruction, aftermath }
                            .describe(writer);
                    }
                    Some((engine, instruction)) => {
                        cause::EngineStuck { overdue, engine, instruction, aftermath }
                            .describe(writer);
                    }
                    None => cause::JobTimeout { overdue, aftermath }.describe(writer),
                }
            }
            Self::Busy(status) => cause::Busy { status }.describe(writer),
            Self::NoInterrupt(ref reason) => {
                cause::InterruptUnavailable { reason }.describe(writer)
            }
            Self::InterruptLost(irq_status) => {
                cause::InterruptLost { intid: None, irq_status }.describe(writer)
            }
            Self::NotRunning(status) => cause::JobNotRunning { status }.describe(writer),
        }
    }
}

/// An engine as a cause names it.
pub(crate) fn evidence(engine: Engine) -> cause::Engine {
    match engine {
        Engine::Load => cause::Engine::Load,
        Engine::Matrix => cause::Engine::Matrix,
        Engine::Vector => cause::Engine::Vector,
        Engine::Store => cause::Engine::Store,
    }
}
