//! The custom instructions that the NPU lists in its registers.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use firstlight_hsi::extension::{
    self as hsi, Access, BUFFERS, Call, MAX_EXTENSIONS, MAX_VECTOR_BYTES, PARAMETERS, SramBuffer,
    Uuid,
};
use firstlight_hsi::instruction::{EXTENSION_OPCODES, Events};
use firstlight_hsi::registers::extensions::{Attributes, Part};
use firstlight_protocol::is_name;
use tock_registers::interfaces::{Readable, Writeable};

use super::Npu;
use crate::cause::npu::{BadAccess, BadName, TooManyExtensions, TooManyVectors};
use crate::hal::Result;

/// A custom instruction of the NPU.
#[derive(Clone, Debug)]
pub struct Extension {
    /// Its place in the NPU's list.
    pub slot: u8,
    /// What tells it from every other.
    pub uuid: Uuid,
    /// Its mnemonic.
    pub name: String,
    /// Its major, minor and patch version.
    pub version: [u16; 3],
    /// Whether only a [privileged](super::Terms::privileged) job may use it.
    pub privileged: bool,
    /// Whether the other engines work beside it.
    pub parallel: bool,
    /// Whether it has a [`CpuHalf`](super::CpuHalf).
    pub hybrid: bool,
    /// How it uses each buffer.
    pub access: [Access; BUFFERS],
}

impl Extension {
    /// One of its instructions, with no events. A buffer is an address in SRAM and a size.
    pub fn call(&self, buffers: [SramBuffer; BUFFERS], parameters: [i32; PARAMETERS]) -> Call {
        Call {
            slot: self.slot,
            tag: self.uuid.tag(),
            buffers,
            parameters,
            events: Events::default(),
        }
    }
}

impl fmt::Display for Extension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { slot, uuid, name, version: [major, minor, patch], .. } = self;
        write!(
            f,
            "{name} {major}.{minor}.{patch}, opcode {:#x}, UUID {uuid}",
            EXTENSION_OPCODES.start() + slot
        )?;
        let attributes =
            [("privileged", self.privileged), ("parallel", self.parallel), ("hybrid", self.hybrid)];
        attributes.iter().filter(|(_, has)| *has).try_for_each(|(name, _)| write!(f, ", {name}"))
    }
}

fn bytes_of<const N: usize>(parts: &[Part]) -> [u8; N] {
    let mut bytes = [0; N];
    for (chunk, part) in bytes.as_chunks_mut().0.iter_mut().zip(parts) {
        *chunk = part.BYTES.get().to_le_bytes();
    }
    bytes
}

/// An extension's share of a job.
#[derive(Clone, Copy, Debug, Default)]
pub struct ExtensionCounts {
    /// How many of its instructions finished.
    pub runs: u64,
    /// The cycles that they took.
    pub cycles: u64,
}

impl Npu {
    /// Its extensions, in the order of their opcodes.
    pub fn extensions(&self) -> Result<Vec<Extension>> {
        let count = self.listing.COUNT.get();
        let slots = u8::try_from(count).ok().filter(|&count| count <= MAX_EXTENSIONS);
        let slots = slots.ok_or(TooManyExtensions { count, max: MAX_EXTENSIONS })?;
        (0..slots).map(|slot| self.extension(slot)).collect()
    }

    pub(super) fn extension(&self, slot: u8) -> Result<Extension> {
        let listing = self.listing;
        listing.SELECT.set(slot.into());
        let (name, attributes) = (bytes_of(&listing.NAME), listing.ATTRIBUTES.extract());
        let name = hsi::unpadded(&name).filter(|name| is_name(name));
        let (version, mut access) =
            (listing.VERSION.get().to_le_bytes(), [Access::Unused; BUFFERS]);
        for (access, code) in access.iter_mut().zip(listing.ACCESS.get().to_le_bytes()) {
            *access = Access::from_code(code.into()).ok_or(BadAccess { slot, code })?;
        }
        Ok(Extension {
            slot,
            uuid: Uuid(u128::from_be_bytes(bytes_of(&listing.UUID))),
            name: name.ok_or(BadName { slot })?.into(),
            version: core::array::from_fn(|part| u16::from_le_bytes(version.as_chunks().0[part])),
            privileged: attributes.is_set(Attributes::PRIVILEGED),
            parallel: attributes.is_set(Attributes::PARALLEL),
            hybrid: attributes.is_set(Attributes::HYBRID),
            access,
        })
    }

    /// What the NPU counted for an extension in the latest job.
    pub fn counts_of(&self, extension: &Extension) -> ExtensionCounts {
        self.listing.SELECT.set(extension.slot.into());
        ExtensionCounts { runs: self.listing.RUNS.get(), cycles: self.listing.CYCLES.get() }
    }

    /// An extension's self-tests, for [`Vector::read`](hsi::Vector::read).
    pub(crate) fn vectors_of(&self, extension: &Extension) -> Result<Vec<u8>> {
        let listing = self.listing;
        listing.SELECT.set(extension.slot.into());
        let size = listing.VECTOR_BYTES.get();
        if size as usize > MAX_VECTOR_BYTES {
            return Err(TooManyVectors { extension: &extension.name, bytes: size }.into());
        }
        let words = (0..size).step_by(8).flat_map(|offset| {
            listing.VECTOR_OFFSET.set(offset);
            listing.VECTOR_DATA.get().to_le_bytes()
        });
        Ok(words.take(size as usize).collect())
    }
}
