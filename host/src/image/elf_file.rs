//! A first-silicon image as an ELF file, for a debug probe to load.

use anyhow::{Context, Result, ensure};
use object::LittleEndian as LE;
use object::elf::{FileHeader64, PT_LOAD, ProgramHeader64, SectionHeader64};
use object::read::elf::{ElfFile64, FileHeader};
use object::{Object, ObjectSection, Pod};

use super::Image;

/// Where `linker.ld` keeps the place of the device tree. It is a segment by itself.
const TREE_SECTION: &str = ".firstlight.tree";

fn table<T: Pod>(file: &mut [u8], offset: u64, count: usize) -> Result<&mut [T]> {
    let bytes = file.get_mut(usize::try_from(offset)?..).unwrap_or_default();
    Ok(object::slice_from_bytes_mut(bytes, count).ok().context("the ELF file is damaged")?.0)
}

impl Image {
    /// Its ELF file, with the options and the tree that the flat form has, to be loaded and entered
    /// at `address`. Symbols stay offsets from the image's start.
    pub fn elf_at(&self, address: u64) -> Result<Vec<u8>> {
        let original = self.elf.as_deref().context("--elf needs --image to be an ELF file too")?;
        let tree = self.tree().context("--elf is for a first-silicon image")?;
        let end = address.saturating_add(self.flat.len() as u64);
        ensure!(
            address.is_multiple_of(4096) && end <= 1 << 39,
            "the load address has to be a multiple of 4 KiB, and the image has to lie below 512 GiB"
        );
        ensure!(
            address >> 30 == (end - 1) >> 30,
            "at {address:#x} the image would cross a multiple of 1 GiB, which it has no page table for"
        );
        let parsed = ElfFile64::<LE>::parse(original)?;
        let section = parsed.section_by_name(TREE_SECTION).context("the ELF file is damaged")?;
        let (header, tree_size) = (parsed.elf_header(), tree.len() as u64);

        // The tree goes at the end of the file, where it can have any size.
        let mut file = original.to_vec();
        file.resize(file.len().next_multiple_of(4096), 0);
        let tree_offset = file.len() as u64;
        file.extend(tree);
        let mut segments = parsed.elf_program_headers().to_vec();
        for segment in segments.iter_mut().filter(|it| it.p_type.get(LE) == PT_LOAD) {
            let start = segment.p_vaddr.get(LE);
            segment.p_paddr.set(LE, address.wrapping_add(start));
            if start == section.address() {
                segment.p_offset.set(LE, tree_offset);
                segment.p_filesz.set(LE, tree_size);
                segment.p_memsz.set(LE, tree_size);
                segment.p_align.set(LE, 4096);
            } else if start == 0 {
                // The header and the options are in the first segment.
                let bytes = usize::try_from(segment.p_filesz.get(LE))?;
                table(&mut file, segment.p_offset.get(LE), bytes)?
                    .copy_from_slice(self.flat.get(..bytes).context("the ELF file is damaged")?);
            }
        }
        table::<ProgramHeader64<LE>>(&mut file, header.e_phoff(LE), segments.len())?
            .copy_from_slice(&segments);
        let index = section.index().0;
        let entry =
            &mut table::<SectionHeader64<LE>>(&mut file, header.e_shoff(LE), index + 1)?[index];
        entry.sh_offset.set(LE, tree_offset);
        entry.sh_size.set(LE, tree_size);
        table::<FileHeader64<LE>>(&mut file, 0, 1)?[0].e_entry.set(LE, address);
        Ok(file)
    }
}
