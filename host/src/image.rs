//! The firmware as a flat arm64 Image: the built-in one, or a user's, flat or ELF.

mod elf_file;
mod first_silicon;
mod options;
mod references;
mod trim;

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Architecture, LittleEndian, Object, elf};

use crate::input;

/// The ELF file of the built-in image.
const BUILT_IN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/image.elf"));
/// The ELF file of its first-silicon build.
const FIRST_SILICON: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/first-silicon.elf"));

/// The most that a file may have, and the most that an image may take in memory.
const MAX_BYTES: u64 = 120 << 20;
const OFFSET_FIELD: Range<usize> = 0x08..0x10;
const SIZE_FIELD: Range<usize> = 0x10..0x18;
const MAGIC_FIELD: Range<usize> = 0x38..0x3c;

/// A firmware image.
#[derive(Clone)]
pub struct Image {
    /// What a loader puts in memory.
    pub flat: Vec<u8>,
    /// The same with its symbols, if it came as an ELF file.
    pub(crate) elf: Option<Vec<u8>>,
}

impl Image {
    /// The image in the file at `path`, or the built-in one.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Self::from_bytes(BUILT_IN.to_vec()) };
        let image = input::read(path, MAX_BYTES).and_then(Self::from_bytes);
        image.with_context(|| format!("cannot use the image {}", path.display()))
    }

    /// The built-in first-silicon build if that is asked for, and else as [`Self::load`].
    pub fn choose(path: Option<&Path>, first_silicon: bool) -> Result<Self> {
        if first_silicon { Self::from_bytes(FIRST_SILICON.to_vec()) } else { Self::load(path) }
    }

    /// The ELF files that a log may have come from: this image's, and the built-in ones.
    pub(crate) fn elf_files(&self) -> impl Iterator<Item = &[u8]> {
        self.elf.as_deref().into_iter().chain([BUILT_IN, FIRST_SILICON])
    }

    /// How much memory it takes from a 2 MiB boundary: the header's offset, then its size.
    pub(crate) fn footprint(&self) -> Result<u64> {
        let field = |at: Range<usize>| <[u8; 8]>::try_from(&self.flat[at]).map(u64::from_le_bytes);
        Ok(field(OFFSET_FIELD)?.saturating_add(field(SIZE_FIELD)?.max(self.flat.len() as u64)))
    }

    /// Whether it has a PE header too. Images of the first release, and for first silicon, have none.
    pub(crate) fn is_efi_application(&self) -> bool {
        self.flat.starts_with(b"MZ")
    }

    /// Asks the loader to put it this far above a 2 MiB boundary, unless it has an offset already.
    pub(crate) fn raise_text_offset(&mut self, offset: u64) {
        if self.flat[OFFSET_FIELD] == [0; 8] {
            self.flat[OFFSET_FIELD].copy_from_slice(&offset.to_le_bytes());
        }
    }

    fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        let image = match bytes.starts_with(&elf::ELFMAG) {
            true => Self { flat: flatten(&bytes)?, elf: Some(bytes) },
            false => Self { flat: bytes, elf: None },
        };
        ensure!(image.flat.get(MAGIC_FIELD) == Some(b"ARM\x64"), "it has no arm64 Image header");
        let size = u64::from_le_bytes(image.flat[SIZE_FIELD].try_into()?);
        ensure!(
            size <= MAX_BYTES,
            "its header asks for {size} bytes, and the limit is {} MiB",
            MAX_BYTES >> 20
        );
        Ok(image)
    }
}

/// Lays an ELF file's segments out as they lie in memory.
fn flatten(bytes: &[u8]) -> Result<Vec<u8>> {
    let file =
        ElfFile64::<LittleEndian>::parse(bytes).context("it is not a valid 64-bit ELF file")?;
    ensure!(
        file.architecture() == Architecture::Aarch64,
        "it is for {:?}, not AArch64",
        file.architecture()
    );
    let headers = file.elf_program_headers().iter();
    let segments =
        headers.filter(|s| s.p_type(LittleEndian) == elf::PT_LOAD && s.p_filesz(LittleEndian) != 0);
    let base = segments.clone().map(|segment| segment.p_paddr(LittleEndian)).min().unwrap_or(0);
    let mut flat = Vec::new();
    for segment in segments {
        let data = segment.data(LittleEndian, bytes).ok().context("it is cut short")?;
        let start = segment.p_paddr(LittleEndian) - base;
        ensure!(start <= MAX_BYTES, "its segments are more than {} MiB apart", MAX_BYTES >> 20);
        let start = usize::try_from(start)?;
        flat.resize(flat.len().max(start + data.len()), 0);
        flat[start..][..data.len()].copy_from_slice(data);
    }
    Ok(flat)
}
