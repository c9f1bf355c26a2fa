//! What the build for a small SRAM gives up. `config.rs` says what each constant means.

/// The image ends with its own device tree.
pub(crate) const HAS_LOADER: bool = false;
/// There is room for few tables. All but the image is Device memory from the start, into which the
/// core does not speculate either.
pub(crate) const MAPS_ON_DEMAND: bool = false;
/// If nothing reads a panic's message, 5 KiB of code that formats them is left out.
pub(crate) const PANIC_MESSAGES: bool = false;

/// Gives the ELF file a segment for the device tree. Until one is put there, it has no tree's magic.
#[used]
#[unsafe(link_section = ".firstlight.tree")]
static NO_TREE: u64 = 0;
