//! What the ordinary build has. `config/first_silicon.rs` takes this file's place in the build for a
//! small SRAM.

/// Whether the rarer UARTs are known, and the states that only a loader leaves a UART in.
pub(crate) const ALL_VARIANTS: bool = true;
