//! The NPU's extensions: the registers that list them, and the checks of their instructions.

use std::rc::Rc;

use firstlight_extension::{PARALLEL, PRIVILEGED};
use firstlight_hsi::Geometry;
use firstlight_hsi::extension::{Access, Call};
use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::footprint::Footprint;
use firstlight_hsi::instruction::Encoded;
use firstlight_hsi::registers::Place;
use firstlight_hsi::registers::extensions::Extensions as Registers;

use super::Fault;
use super::job::{Counters, ExtensionCounters};
use super::program::MemoryAccess;
use crate::extensions::Extension;

/// The hardware and the extensions that a job may use.
#[derive(Clone, Copy)]
pub(super) struct Available<'a> {
    pub geometry: Geometry,
    pub extensions: &'a [Rc<Extension>],
    pub privileged: bool,
}

/// An instruction of an extension.
pub(super) struct Custom {
    pub extension: Rc<Extension>,
    pub call: Call,
}

impl Custom {
    pub(crate) fn new(
        call: Call,
        encoded: &Encoded,
        available: Available<'_>,
    ) -> Result<Self, Fault> {
        let extension = available.extensions.get(usize::from(call.slot));
        let extension =
            extension.filter(|it| it.uuid.tag() == call.tag).ok_or(FaultCode::Opcode)?;
        if !extension.opcode.accepts(encoded) {
            Err(FaultCode::Operand.into())
        } else if extension.has(PRIVILEGED) && !available.privileged {
            Err(FaultCode::Privileged.into())
        } else {
            call.check(&extension.opcode, available.geometry)?;
            Ok(Self { extension: extension.clone(), call })
        }
    }

    pub(crate) fn accesses(&self) -> Vec<MemoryAccess> {
        let buffers = self.call.buffers.into_iter().zip(self.extension.access);
        let accesses =
            buffers.filter(|(buffer, _)| buffer.size != 0).map(|(buffer, access)| MemoryAccess {
                footprint: Footprint::contiguous(buffer.address, buffer.size),
                in_sram: true,
                writes: access != Access::Read,
            });
        accesses.collect()
    }

    pub(crate) fn runs_alone(&self) -> bool {
        !self.extension.has(PARALLEL)
    }
}

/// What software has written to the registers.
#[derive(Default)]
pub(super) struct Selection {
    slot: u32,
    offset: u32,
}

/// Eight bytes from `offset` on, with zeros past the end.
fn word(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|index| bytes.get(offset + index).copied().unwrap_or(0)))
}

impl Selection {
    pub(crate) fn write(&mut self, place: Place, value: u32) {
        match place {
            Place::Single(Registers::SELECT) => self.slot = value,
            Place::Single(Registers::VECTOR_OFFSET) => self.offset = value,
            _ => {}
        }
    }

    pub(crate) fn read(
        &self,
        place: Place,
        extensions: &[Rc<Extension>],
        counters: &Counters,
    ) -> u64 {
        let ExtensionCounters { runs, cycles } =
            counters.extensions.get(&self.slot).copied().unwrap_or_default();
        match (place, extensions.get(self.slot as usize)) {
            (Place::Single(Registers::COUNT), _) => extensions.len() as u64,
            (Place::Single(Registers::SELECT), _) => self.slot.into(),
            (Place::Single(Registers::VECTOR_OFFSET), _) => self.offset.into(),
            (_, None) => 0,
            (Place::Single(Registers::VERSION), Some(it)) => {
                word(it.version.map(u16::to_le_bytes).as_flattened(), 0)
            }
            (Place::Single(Registers::ATTRIBUTES), Some(it)) => it.attributes.into(),
            (Place::Single(Registers::ACCESS), Some(it)) => {
                word(&it.access.map(|access| access as u8), 0)
            }
            (Place::Single(Registers::RUNS), _) => runs,
            (Place::Single(Registers::CYCLES), _) => cycles,
            (Place::Single(Registers::VECTOR_BYTES), Some(it)) => it.vectors.len() as u64,
            (Place::Single(_), Some(it)) => word(&it.vectors, self.offset as usize),
            (Place::Element { array: Registers::UUID, index: part, .. }, Some(it)) => {
                word(&it.uuid.0.to_be_bytes(), 8 * part)
            }
            (Place::Element { index: part, .. }, Some(it)) => {
                word(it.opcode.mnemonic.as_bytes(), 8 * part)
            }
        }
    }
}
