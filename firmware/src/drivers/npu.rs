//! The NPU of firstlight's SoC, as `docs/hsi.md` describes it.

mod job;

use alloc::boxed::Box;

use firstlight_compiler::{Convolution, Operator, Output};
use firstlight_hsi::registers::npu::{self as hsi, Command, Geometry, Version};
use firstlight_hsi::{NPU_ID, VERSION_MAJOR};
pub use job::{Job, JobError};
use tock_registers::interfaces::{Readable, Writeable};

use crate::dma::Loan;
use crate::hal::{Interrupt, JobCounts, MatmulEngine, Powered, Result, Role, Shape};
use crate::memory::Window;
use crate::{Part, register_driver};

/// The NPU, for [`Test::on`](crate::Test::on).
pub const NPU: Part = Part::Compatible(hsi::COMPATIBLE);

#[derive(Debug, thiserror::Error)]
enum Stranger {
    #[error("ID reads {0:#010x}, expected {NPU_ID:#010x}")]
    Id(u32),
    #[error(
        "the NPU follows HSI {0}.{1}, and this firmware knows only major version {VERSION_MAJOR}"
    )]
    Version(u32, u32),
}

/// An NPU that is powered, clocked, and of a version that this driver knows.
pub struct Npu {
    /// Its registers.
    pub registers: &'static hsi::Npu,
    /// Its instruction memory.
    pub iccm: Window<'static>,
    /// Its SRAM.
    pub sram: Window<'static>,
    /// Its interrupt, if that goes to the GIC.
    pub interrupt: Option<Interrupt>,
}

register_driver!(&[hsi::COMPATIBLE], Role::Matmul(new));

fn new(device: &Powered<'_>) -> Result<Box<dyn MatmulEngine>> {
    // SAFETY: the node is compatible with this layout, whose first two registers never change.
    let registers: &hsi::Npu = unsafe { device.registers(0)? };
    match (registers.ID.get(), registers.VERSION.read(Version::MAJOR)) {
        (NPU_ID, VERSION_MAJOR) => {}
        (NPU_ID, major) => {
            return Err(Stranger::Version(major, registers.VERSION.read(Version::MINOR)).into());
        }
        (id, _) => return Err(Stranger::Id(id).into()),
    }
    let (iccm, sram) = (device.window(1)?, device.window(2)?);
    Ok(Box::new(Npu { registers, iccm, sram, interrupt: device.interrupt(0) }))
}

impl MatmulEngine for Npu {
    fn multiply(
        &mut self,
        shape: Shape,
        a: Loan<'_>,
        b: Loan<'_>,
        c: Loan<'_>,
    ) -> Result<JobCounts> {
        let (m, n, k) = (shape.m.try_into()?, shape.n.try_into()?, shape.k.try_into()?);
        let program =
            Operator::Convolution(Convolution::product(m, n, k, Output::Sums)).compile()?;
        Ok(self.run(&program, [a, b, c])?)
    }

    fn tile(&self) -> Option<usize> {
        Some(self.registers.GEOMETRY.read(Geometry::TILE) as usize).filter(|&side| side != 0)
    }

    fn stop(&mut self) {
        self.registers.COMMAND.write(Command::STOP::SET);
    }
}
