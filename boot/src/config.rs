//! What the ordinary build has. `config/first_silicon.rs` takes this file's place in the build for a
//! small SRAM.

/// Whether a loader starts the image, with a device tree in x0.
pub(crate) const HAS_LOADER: bool = true;
/// Whether the page tables map only what has been asked for, and change while the image runs.
pub(crate) const MAPS_ON_DEMAND: bool = true;
/// Whether a panic gives its message, and not only its place.
pub(crate) const PANIC_MESSAGES: bool = true;
