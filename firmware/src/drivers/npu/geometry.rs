//! The NPU's geometry: what it reports, what the device tree promises, and what fits it.

use firstlight_compiler::Program;
use firstlight_hsi::geometry::{BadValue, Geometry, PARAMETERS, Parameter};
use firstlight_hsi::instruction::{Encoded, INSTRUCTION_BYTES};
use firstlight_hsi::registers::npu::{self as hsi, Geometry as Fields};
use tock_registers::interfaces::Readable;

use super::{JobError, Npu};
use crate::cause::harness::{BadNode, MisalignedRegisters};
use crate::cause::npu as cause;
use crate::hal::Result;
use crate::memory::{Memory, Window, cpu_address};

/// What the registers report, unless no NPU can have that.
pub(super) fn read(registers: &hsi::Npu) -> Result<Geometry> {
    let fields = registers.GEOMETRY.extract();
    let values = [
        fields.read(Fields::TILE),
        fields.read(Fields::TILES_PER_CYCLE),
        fields.read(Fields::SRAM_BANKS),
        registers.SRAM_BYTES.get(),
        registers.ICCM_BYTES.get(),
    ];
    let minor = registers.VERSION.read(hsi::Version::MINOR);
    Geometry::new(values).map(|it| it.with_minor_version(minor)).map_err(
        |BadValue { parameter, value }| {
            let Parameter { register, min, max, .. } = *parameter;
            cause::BadGeometry { register, read: value, min, max }.into()
        },
    )
}

/// The part of an entry of `reg` that has memory behind it: as many `bytes` as `register` reports.
pub(super) fn narrow(
    window: Window<'static>,
    register: &str,
    bytes: u32,
) -> Result<Window<'static>> {
    let range = window.range();
    let window_bytes = range.end - range.start;
    if u64::from(bytes) > window_bytes {
        return Err(cause::MemoryPastWindow { register, read: bytes, window_bytes }.into());
    }
    if !range.start.is_multiple_of(8) {
        return Err(MisalignedRegisters { address: cpu_address(range.start) }.into());
    }
    // SAFETY: it is a part of the window that it replaces.
    Ok(unsafe { Window::new(range.start..range.start + u64::from(bytes)) })
}

impl Npu {
    /// The size of its array and of its memories, as it reports them.
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// What its node in the device tree promises. Where that is silent, the default geometry does.
    pub(crate) fn promised_geometry(&self) -> Result<Geometry> {
        let bad = |it: &Parameter| BadNode { node: self.node.name(), property: it.property };
        let mut values = Geometry::DEFAULT.values();
        for (parameter, value) in PARAMETERS.iter().zip(&mut values) {
            if let Some(bytes) = self.node.bytes(parameter.property) {
                *value = u32::from_be_bytes(bytes.try_into().map_err(|_| bad(parameter))?);
            }
        }
        Ok(Geometry::new(values).map_err(|why| bad(why.parameter))?)
    }

    /// Refuses a program that was compiled for a larger NPU and does not fit, before any of its
    /// jobs runs. Instructions count from the program's first.
    pub(super) fn check_fit(&self, program: &Program) -> core::result::Result<(), JobError> {
        if program.geometry() != self.geometry {
            program.jobs().try_for_each(|job| self.geometry.check_length(job.len()))?;
            for (index, instruction) in program.jobs().flatten().enumerate() {
                self.geometry.check_instruction(index, instruction)?;
            }
        }
        Ok(())
    }

    /// The latest job's instruction with this index. Past the end of ICCM it is all zeros.
    pub(super) fn instruction(&mut self, index: u32) -> Encoded {
        let (iccm, mut encoded) = (self.iccm.range(), [0; INSTRUCTION_BYTES]);
        let words = (iccm.start + u64::from(index) * INSTRUCTION_BYTES as u64..iccm.end).step_by(8);
        for (word, address) in encoded.as_chunks_mut().0.iter_mut().zip(words) {
            *word = self.iccm.read(address).to_le_bytes();
        }
        encoded
    }
}
