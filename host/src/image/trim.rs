//! Puts zeros in place of the code that a run cannot reach, so that the image compresses better.
//!
//! That is the code of the tests whose hardware the board lacks or that the options do not choose, and
//! of the drivers for absent devices. Every other byte stays where it was, so the build ID, the symbols
//! and the log are those of the whole image. The firmware checks the choice before its first test.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use anyhow::Result;
use firstlight_protocol::manifest::{self, Item};
use firstlight_protocol::options::Options;
use firstlight_protocol::without_device;
use object::{File, Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::Image;
use super::options::may_select;
use super::references::{self, References, section};

/// The sections with the statics of `register_test!` and `register_driver!`.
const TESTS: &str = "linkme_FIRSTLIGHT_TESTS";
const DRIVERS: &str = "linkme_FIRSTLIGHT_DRIVERS";

/// The names of the tests that the options choose, and of all that those need.
fn chosen<'a>(items: &[Item<'a>], options: &Options<'_>) -> HashSet<&'a str> {
    let tests =
        || items.iter().filter_map(|item| Some((item.values(manifest::TEST).next()?, item)));
    let is_asked_for = |name: &str, item: &Item<'_>| {
        let mut globs = options.only.iter();
        match item.values(manifest::ONLY_BY_NAME).next() {
            _ if options.shell || options.implied_tests().any(|implied| implied == name) => true,
            Some(_) => globs.any(|glob| *glob == name || without_device(glob) == name),
            None => options.only.is_empty() || globs.any(|glob| may_select(glob, name)),
        }
    };
    let mut waiting = Vec::from_iter(tests().filter(|(name, item)| is_asked_for(name, item)));
    let mut chosen = HashSet::new();
    while let Some((name, item)) = waiting.pop() {
        if chosen.insert(name) {
            waiting.extend(tests().filter(|(other, of_other)| {
                item.values(manifest::NEEDS).any(|need| need == *other)
                    || of_other.values(manifest::NEEDED_BY).any(|it| it == name)
            }));
        }
    }
    chosen
}

/// Whether a board with these `compatible` strings has all that a test or a function is for.
fn has_hardware(test: &Item<'_>, items: &[Item<'_>], hardware: &HashSet<String>) -> bool {
    let is_present = |compatible: &str| hardware.contains(compatible);
    let has_role = |role: &str| {
        let mut drivers = items.iter().filter(|item| !item.has(manifest::TEST));
        drivers.any(|driver| {
            driver.values(manifest::ROLE).any(|it| it == role)
                && driver.values(manifest::COMPATIBLE).any(is_present)
        })
    };
    test.values(manifest::COMPATIBLE).all(is_present) && test.values(manifest::ROLE).all(has_role)
}

/// For each name of a test or a function, and each `compatible` string, whether the run may use it.
fn uses<'a>(
    items: &[Item<'a>],
    options: &Options<'_>,
    hardware: Option<&HashSet<String>>,
) -> HashMap<&'a str, bool> {
    let (chosen, mut uses) = (chosen(items, options), HashMap::new());
    for item in items {
        let is_there = hardware.is_none_or(|hardware| has_hardware(item, items, hardware));
        let is_called = is_there && (options.shell || !item.has(manifest::SHELL));
        let is_present = |compatible| hardware.is_none_or(|it| it.contains(compatible));
        uses.extend(item.values(manifest::TEST).map(|it| (it, is_there && chosen.contains(it))));
        uses.extend(item.values(manifest::FUNCTION).map(|it| (it, is_called)));
        uses.extend(item.values(manifest::COMPATIBLE).map(|it| (it, is_present(it))));
    }
    uses
}

/// Each two neighbouring words of a static, read as the address and the length of a slice whose
/// elements have `size` bytes. The caller recognises the field that it wants by what it points to.
fn slices(flat: &[u8], within: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let (words, _) = flat.get(within).unwrap_or_default().as_chunks();
    words.array_windows().filter_map(move |pair: &[[u8; 8]; 2]| {
        let [start, length] = pair.map(usize::from_le_bytes);
        let end = start.checked_add(length.checked_mul(size)?)?;
        (start < end && end <= flat.len()).then_some(start..end)
    })
}

fn strings(flat: &[u8], within: Range<usize>) -> impl Iterator<Item = &str> {
    slices(flat, within, 1).filter_map(|text| str::from_utf8(&flat[text]).ok())
}

impl Image {
    /// Whether it came as an ELF file that says what its code is for.
    pub(crate) fn can_be_trimmed(&self) -> bool {
        let elf = self.elf.as_deref().and_then(|elf| File::parse(elf).ok());
        elf.is_some_and(|elf| {
            elf.section_by_name(manifest::SECTION).is_some() && references::are_in(&elf)
        })
    }

    /// The flat image for a board with these `compatible` strings, or for any if they are unknown.
    pub(crate) fn trimmed(&self, hardware: Option<&HashSet<String>>) -> Result<Vec<u8>> {
        let (flat, mut trimmed) = (&self.flat[..], self.flat.clone());
        let Some(elf) = self.elf.as_deref().filter(|_| self.can_be_trimmed()) else {
            return Ok(trimmed);
        };
        let elf = File::parse(elf)?;
        let text = elf.section_by_name(manifest::SECTION).map_or(Ok(&[][..]), |it| it.data())?;
        let text = String::from_utf8_lossy(text);
        let items = Vec::from_iter(Item::all(&text));
        let is_used = uses(&items, &Options::parse([self.options()?, ""]).0, hardware);
        // Something is idle if it has a name that the manifest knows, and none that is used.
        let is_idle =
            |names: Vec<&str>| names.iter().filter_map(|it| is_used.get(it)).max() == Some(&false);
        let references = References::new(&elf, flat)?;
        let tests = references.pieces_in(section(&elf, TESTS)?);
        let idle_tests = tests.filter(|test| is_idle(strings(flat, test.clone()).collect()));
        let idle_drivers = references.pieces_in(section(&elf, DRIVERS)?).filter(|driver| {
            let lists = slices(flat, driver.clone(), size_of::<&str>());
            is_idle(lists.flat_map(|list| strings(flat, list)).collect())
        });
        let mut idle = Vec::from_iter(idle_tests.chain(idle_drivers).map(|piece| piece.start));
        for symbol in elf.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
            if is_idle(vec![&addr2line::demangle_auto(symbol.name()?.into(), None)]) {
                idle.push(symbol.address().try_into()?);
            }
        }
        for piece in references.only_for(&idle) {
            trimmed[piece].fill(0);
        }
        Ok(trimmed)
    }
}
