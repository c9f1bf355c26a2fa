//! The bundle: a user's program and its buffers, or a model, in the slot where a loader puts the initrd.
//!
//! All numbers are little-endian, of 32 bits. The header is the magic, the version, the length of
//! the body and its CRC-32. The body is sections, each a kind, a size and, but for an output, bytes.
//!
//! A [`ModelTest`] and an [`ExpectedOutput`] are in Postcard's encoding, which has neither names nor
//! tags for fields. The order and the types of their fields, and of all that they contain, are
//! therefore the format, and stored bundles depend on it. To change any, add a new kind of section
//! under a new [`VERSION`], and keep reading the old one. Renaming is safe.

mod cpu_op;
pub mod graph;
mod payload;
mod plan;
mod recurrent;
mod tensor;

pub use serde_bytes::Bytes;

pub use self::cpu_op::{
    Arithmetic, Binary, ColumnScale, CpuOp, Function, Limits, Multiplier, Rounding, Walk,
};
pub use self::payload::{ExpectedLayer, ExpectedOutput, ModelData, ModelTest, Payload, Programs};
pub use self::plan::{ARENA, CONSTANTS, DdrTensor, ExecutionPlan, GUARD, Layer, Step, Work};
pub use self::recurrent::{Gate, Lstm, Svdf};
pub use self::tensor::{ElementType, TensorType};
use crate::CRC;

/// The latest version of the format. A bundle is written as the first version that has all its
/// kinds of section, so that older images run it.
pub const VERSION: u32 = 4;
const MAGIC: [u8; 8] = *b"FLBUNDLE";

/// One part of a bundle. Inputs and outputs become the NPU's regions, in the order that they come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section<'a> {
    /// Instructions, as they lie in ICCM.
    Program(&'a [u8]),
    /// A buffer for the program to read.
    Input(&'a [u8]),
    /// A buffer of this many bytes for it to write.
    Output(u32),
    /// An encoded [`ModelTest`] of [`Programs`], which only our NPU runs.
    Model(&'a [u8]),
    /// An encoded [`ModelTest`] of a [`graph::Graph`], which any board runs.
    Graph(&'a [u8]),
    /// An encoded [`ExpectedOutput`], for the output before it.
    Expected(&'a [u8]),
    /// For each output of the model before it, the CRC-32 that its bytes of all the runs must have.
    Checksums(&'a [u8]),
    /// Says that the model before it has a type, an operator or an instruction that came with
    /// version 4, so that an older image refuses it by its version.
    Version4,
}

impl Section<'_> {
    /// The first version that has it.
    fn version(&self) -> u32 {
        match self {
            Self::Program(_) | Self::Input(_) | Self::Output(_) | Self::Model(_) => 1,
            Self::Expected(_) | Self::Checksums(_) => 2,
            Self::Graph(_) => 3,
            Self::Version4 => 4,
        }
    }
}

/// Why bytes are not a bundle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum BadBundle {
    #[error("the initrd is not a bundle")]
    Magic,
    #[error("the bundle has version {0}, and this firmware reads versions 1 to {VERSION}")]
    Version(u32),
    #[error("the bundle is cut short or damaged")]
    Damaged,
    #[error("the bundle has 4 GiB or more")]
    Size,
}

/// Hands the bytes of a bundle to `write`, piece by piece.
pub fn write(sections: &[Section<'_>], mut write: impl FnMut(&[u8])) -> Result<(), BadBundle> {
    let body = |write: &mut dyn FnMut(&[u8])| {
        sections.iter().try_for_each(|section| {
            let (kind, size, bytes): (u32, _, &[u8]) = match *section {
                Section::Program(bytes) => (1, bytes.len().try_into(), bytes),
                Section::Input(bytes) => (2, bytes.len().try_into(), bytes),
                Section::Output(size) => (3, Ok(size), &[]),
                Section::Model(bytes) => (4, bytes.len().try_into(), bytes),
                Section::Expected(bytes) => (5, bytes.len().try_into(), bytes),
                Section::Checksums(bytes) => (6, bytes.len().try_into(), bytes),
                Section::Graph(bytes) => (7, bytes.len().try_into(), bytes),
                Section::Version4 => (8, Ok(0), &[]),
            };
            write([kind, size.map_err(|_| BadBundle::Size)?].map(u32::to_le_bytes).as_flattened());
            write(bytes);
            Ok(())
        })
    };
    let (mut length, mut digest) = (0, CRC.digest());
    body(&mut |bytes| {
        length += bytes.len();
        digest.update(bytes);
    })?;
    let length = length.try_into().map_err(|_| BadBundle::Size)?;
    let version = sections.iter().map(Section::version).max().unwrap_or(1);
    write(&MAGIC);
    write([version, length, digest.finalize()].map(u32::to_le_bytes).as_flattened());
    body(&mut write)
}

fn word(bytes: &mut &[u8]) -> Result<u32, BadBundle> {
    let (word, rest) = bytes.split_first_chunk().ok_or(BadBundle::Damaged)?;
    *bytes = rest;
    Ok(u32::from_le_bytes(*word))
}

fn section<'a>(body: &mut &'a [u8]) -> Result<Section<'a>, BadBundle> {
    let (kind, size) = (word(body)?, word(body)?);
    let mut bytes = || body.split_off(..size as usize).ok_or(BadBundle::Damaged);
    match kind {
        1 => bytes().map(Section::Program),
        2 => bytes().map(Section::Input),
        3 => Ok(Section::Output(size)),
        4 => bytes().map(Section::Model),
        5 => bytes().map(Section::Expected),
        6 => bytes().map(Section::Checksums),
        7 => bytes().map(Section::Graph),
        8 if size == 0 => Ok(Section::Version4),
        _ => Err(BadBundle::Damaged),
    }
}

/// The sections of a bundle, all of which have been checked. Padding may follow it.
pub fn read(bytes: &[u8]) -> Result<impl Iterator<Item = Section<'_>>, BadBundle> {
    let mut rest = bytes.strip_prefix(&MAGIC).ok_or(BadBundle::Magic)?;
    let version = word(&mut rest)?;
    if !(1..=VERSION).contains(&version) {
        return Err(BadBundle::Version(version));
    }
    let (length, crc) = (word(&mut rest)?, word(&mut rest)?);
    let mut body = rest
        .get(..length as usize)
        .filter(|body| CRC.checksum(body) == crc)
        .ok_or(BadBundle::Damaged)?;
    let (mut unchecked, mut needed) = (body, 1);
    while !unchecked.is_empty() {
        needed = section(&mut unchecked)?.version().max(needed);
    }
    // The CRC does not cover the version.
    if needed != version {
        return Err(BadBundle::Damaged);
    }
    Ok(core::iter::from_fn(move || section(&mut body).ok()))
}
