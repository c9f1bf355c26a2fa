//! What the build for a small SRAM gives up. `config.rs` says what each constant means.

pub(crate) const ALL_VARIANTS: bool = false;
