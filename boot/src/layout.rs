//! Where the parts of the image are, as `linker.ld` lays them out and the loader placed them.

use core::ops::Range;

use firstlight_protocol::options::built_in;

/// The size of a page.
pub const PAGE: usize = 4096;

macro_rules! symbol {
    ($name:ident) => {{
        unsafe extern "C" {
            static $name: u8;
        }
        (&raw const $name).expose_provenance()
    }};
}

/// All that the image occupies, with its stacks and heaps.
pub fn image() -> Range<usize> {
    symbol!(__image_start)..symbol!(__image_end)
}

/// Its code.
pub fn text() -> Range<usize> {
    symbol!(__image_start)..symbol!(__rodata_start)
}

/// Its constants, which stay as they are once they are relocated.
pub fn rodata() -> Range<usize> {
    symbol!(__rodata_start)..symbol!(__data_start)
}

/// Its variables, the heap that is kept, and its page tables.
pub(crate) fn data() -> Range<usize> {
    symbol!(__data_start)..symbol!(__exception_guard)
}

/// The statics that may point into the tests' heap, and the heap that is kept.
pub(crate) fn scanned() -> Range<usize> {
    symbol!(__scanned_start)..symbol!(__bss_end)
}

/// A page that neither the loader nor the entry code writes to, so that it may outlast a reset.
pub fn retained() -> Range<usize> {
    symbol!(__retained)..symbol!(__page_tables)
}

pub(crate) fn page_tables() -> Range<usize> {
    symbol!(__page_tables)..symbol!(__exception_guard)
}

/// The unmapped pages below the exception stack and below the stack.
pub(crate) fn guards() -> [Range<usize>; 2] {
    [symbol!(__exception_guard)..exception_stack().start, stack_guard()]
}

pub(crate) fn exception_stack() -> Range<usize> {
    symbol!(__exception_guard) + PAGE..symbol!(__exception_stack_top)
}

/// The unmapped page below the stack.
pub fn stack_guard() -> Range<usize> {
    symbol!(__exception_stack_top)..symbol!(__exception_stack_top) + PAGE
}

/// The boot core's stack.
pub fn stack() -> Range<usize> {
    stack_guard().end..symbol!(__stack_top)
}

pub(crate) fn kept_heap() -> Range<usize> {
    symbol!(__kept_heap)..symbol!(__bss_end)
}

/// The end of the image, or the start of a device tree that was moved there.
fn arenas_end() -> usize {
    let moved_tree = if crate::config::HAS_LOADER { crate::tree::moved_to() } else { None };
    moved_tree.unwrap_or(symbol!(__image_end))
}

pub(crate) fn test_heap() -> Range<usize> {
    symbol!(__stack_top)..symbol!(__core_stacks).min(arenas_end())
}

const CORE_STACKS: usize = 48 << 10;

/// How many other cores there are stacks for.
pub fn room_for_cores() -> usize {
    arenas_end().saturating_sub(symbol!(__core_stacks)) / CORE_STACKS
}

/// The exception stack and the stack of one of the other cores, each above an unmapped page.
pub(crate) fn core_stacks(number: usize) -> [Range<usize>; 2] {
    const EXCEPTIONS: usize = 12 << 10;
    assert!(number < room_for_cores());
    let start = symbol!(__core_stacks) + number * CORE_STACKS;
    [start + PAGE..start + EXCEPTIONS, start + EXCEPTIONS + PAGE..start + CORE_STACKS]
}

/// The start of the hash that the linker made of the image.
pub fn build_id() -> [u8; 4] {
    const NOTE_HEADER: usize = 16;
    // SAFETY: the link arguments ask for a build ID, whose note has at least 8 bytes of hash.
    unsafe { *core::ptr::with_exposed_provenance(symbol!(__build_note) + NOTE_HEADER) }
}

/// The options that were written into the image.
pub fn built_in_options() -> &'static str {
    let text = |offset: usize| {
        let slot = symbol!(__image_start) + offset + built_in::MAGIC.len();
        // SAFETY: the image keeps these bytes, and nothing writes to code.
        let bytes: &[u8; built_in::BYTES] = unsafe { &*core::ptr::with_exposed_provenance(slot) };
        bytes.utf8_chunks().next().map_or("", |text| text.valid().trim_end_matches('\0'))
    };
    // The command of an earlier release writes only the first slot.
    match crate::config::HAS_LOADER.then(|| text(built_in::COPY_OFFSET)) {
        None | Some("") => text(built_in::OFFSET),
        Some(copy) => copy,
    }
}
