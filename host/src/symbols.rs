//! Turns the addresses in a fault's message into functions and lines.

use std::iter;
use std::path::Path;

use addr2line::Frame;
use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian};
use anyhow::{Context, Result};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use crate::image::Image;
use crate::log::Boot;
use crate::notice::tell;

/// The firmware writes an address of code as `PC 0x40201234 (image+0x1234)`.
const OFFSET: &str = " (image+0x";
/// How many addresses of one message are looked up.
const MAX_ADDRESSES: usize = 32;

/// Fills in the boot's locations, from `image` or the built-in one: whichever wrote the log.
pub(crate) fn locate_faults(boot: &mut Boot, image: &Image) {
    let Boot { firmware: Some(firmware), tests, running, problem, locations, .. } = boot else {
        return;
    };
    let messages = tests.iter_mut().chain(running).map(|test| (&test.message, &mut test.locations));
    let messages = messages.chain(problem.as_ref().map(|problem| (problem, locations)));
    let mut faults = messages.filter(|(text, _)| addresses(text).next().is_some()).peekable();
    if faults.peek().is_none() {
        return;
    }
    let build = &firmware.build;
    let Some(elf) = elf_of(build, image) else {
        tell!(
            "firstlight: for a fault's function and line, give --image the ELF file of build {build}"
        );
        return;
    };
    // Debug information that cannot be read costs the locations, not the verdict.
    let looked_up = DebugInfo::read(elf).and_then(|source| {
        faults.try_for_each(|(text, locations)| {
            addresses(text).try_for_each(|(register, offset)| {
                source.locate(register, offset).map(|found| locations.extend(found))
            })
        })
    });
    if let Err(error) = looked_up {
        tell!("firstlight: cannot read the debug information of build {build}: {error}");
    }
}

/// The registers in `text` that point into the image, each with its offset.
fn addresses(text: &str) -> impl Iterator<Item = (&str, u32)> {
    let found = text.match_indices(OFFSET).filter_map(|(at, _)| {
        let register = text[..at].rsplit([' ', '\n']).nth(1)?;
        let (digits, _) = text[at + OFFSET.len()..].split_once(')')?;
        Some((register, u32::from_str_radix(digits, 16).ok()?))
    });
    found.take(MAX_ADDRESSES)
}

/// The ELF file of `image` or a built-in one: whichever is this build.
pub(crate) fn elf_of<'a>(build: &str, image: &'a Image) -> Option<&'a [u8]> {
    image.elf_files().find(|elf| build_of(elf).as_deref() == Some(build))
}

/// The start of its build ID, as the log's header has it.
pub(crate) fn build_of(elf: &[u8]) -> Option<String> {
    let id = object::File::parse(elf).ok()?.build_id().ok()??.first_chunk()?;
    Some(shortened(*id))
}

fn shortened(id: [u8; 4]) -> String {
    format!("{:07x}", u32::from_be_bytes(id) >> 4)
}

/// The same for an image, flat or ELF. The firmware reads its ID from a note that is loaded with it.
pub(crate) fn build_of_image(image: &Image) -> Option<String> {
    let (words, _) = image.flat.as_chunks::<4>();
    // A note has the size of its owner's name, its own size, its type, that name, and its content.
    words.windows(5).find_map(|note| match *note {
        [[4, 0, 0, 0], [4..=64, 0, 0, 0], [3, 0, 0, 0], [b'G', b'N', b'U', 0], id] => {
            Some(shortened(id))
        }
        _ => None,
    })
}

/// The build that a log has to be of, if `--image` gave the `path` of `image`.
pub(crate) fn expected_build(path: Option<&Path>, image: &Image) -> Result<Option<String>> {
    let build = |path: &Path| {
        build_of_image(image).with_context(|| {
            format!(
                "cannot use the image {}: it has no build ID to hold the log to",
                path.display()
            )
        })
    };
    path.map(build).transpose()
}

/// An ELF file's debug information.
pub(crate) struct DebugInfo<'a> {
    lines: addr2line::Context<EndianSlice<'a, LittleEndian>>,
    /// The functions, by their addresses.
    symbols: Vec<Symbol<'a>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Symbol<'a> {
    address: u64,
    size: u64,
    mangled: &'a str,
}

#[derive(PartialEq, Eq)]
pub(crate) struct Function {
    pub address: u64,
    /// Its whole path.
    pub name: String,
}

impl<'a> DebugInfo<'a> {
    pub(crate) fn read(elf: &'a [u8]) -> Result<Self> {
        let elf = object::File::parse(elf)?;
        let dwarf = Dwarf::load(|id| {
            let data = elf.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
            data.map(|data| EndianSlice::new(data, LittleEndian))
        })?;
        let symbols = elf.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
        let functions = symbols.filter_map(|it| {
            Some(Symbol { address: it.address(), size: it.size(), mangled: it.name().ok()? })
        });
        let mut symbols = Vec::from_iter(functions);
        symbols.sort_unstable();
        Ok(Self { lines: addr2line::Context::from_dwarf(dwarf)?, symbols })
    }

    /// A line for the function at `offset`, and one for each that it was inlined into.
    fn locate(&self, register: &str, offset: u32) -> Result<Vec<String>> {
        // A return address is one instruction past its call.
        let probe = u64::from(if register == "PC" { offset } else { offset.saturating_sub(4) });
        let mut frames = self.lines.find_frames(probe).skip_all_loads()?;
        let mut found = Vec::new();
        while let Some(Frame { function, location, .. }) = frames.next()? {
            let name = function.map(|name| name.demangle().map(String::from)).transpose()?;
            let place = location.and_then(|at| Some(format!(" at {}:{}", at.file?, at.line?)));
            // Generic arguments can fill several lines.
            let name = name.as_deref().and_then(|name| name.split('<').find(|it| !it.is_empty()));
            found.push((name.unwrap_or("?").to_string(), place.unwrap_or_default()));
        }
        // The symbol has the outermost function's whole path, and is all that assembly has.
        if let Some(Function { name, .. }) = self.function_at(probe) {
            let (_, place) = found.pop().unwrap_or_default();
            found.push((name, place));
        }
        let leads = iter::once(format!("{register} image+{offset:#x} is in"));
        let leads = leads.chain(iter::repeat("  inlined into".into()));
        Ok(leads.zip(found).map(|(lead, (name, place))| format!("{lead} {name}{place}")).collect())
    }

    pub(crate) fn has_function(&self, symbol: &str) -> bool {
        self.symbols.iter().any(|it| it.mangled == symbol)
    }

    /// The function whose code includes this offset into the image.
    pub(crate) fn function_at(&self, offset: u64) -> Option<Function> {
        let before = self.symbols.partition_point(|symbol| symbol.address <= offset);
        let &Symbol { address, size, mangled } = self.symbols[..before].last()?;
        let name = || addr2line::demangle_auto(mangled.into(), None).into();
        (offset - address < size).then(|| Function { address, name: name() })
    }
}
