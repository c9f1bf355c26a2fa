//! What the banks of SRAM are for. Two engines on one bank have to take turns, so buffers that are
//! used at the same time are in different banks.
//!
//! | Banks | Hold |
//! |---|---|
//! | 0, 1 | Sums in the lower half, and results on their way to DDR in the upper half |
//! | 2 | Parameters for `requant`, and tables |
//! | 3 to 5 | Weights |
//! | 6, 7 | Patches, which are the tiles of an input that is in DDR |
//! | 8 to 15 | Whole tensors |
//!
//! A node may use the tensors' banks that hold no tensor while it runs, for results and for patches.

use core::ops::Range;

use firstlight_hsi::{SRAM_BANKS, SRAM_BYTES};

/// The size of a bank.
pub(crate) const BANK: u32 = SRAM_BYTES / SRAM_BANKS;
/// The size of a buffer for sums or for results.
pub(crate) const BUFFER: u32 = BANK / 2;

/// The addresses of the two buffers for sums.
pub(crate) const SUMS: [u32; 2] = [0, BANK];
pub(crate) const PARAMETERS: Banks = Banks::range(2..3);
pub(crate) const WEIGHTS: Banks = Banks::range(3..6);
pub(crate) const PATCHES: Banks = Banks::range(6..8);
/// The addresses for tensors.
pub(crate) const TENSORS: Range<u32> = 8 * BANK..SRAM_BYTES;

/// A set of banks.
#[derive(Clone, Copy)]
pub(crate) struct Banks(u32);

impl Banks {
    const fn range(banks: Range<u32>) -> Self {
        Self((1 << banks.end) - (1 << banks.start))
    }

    /// The banks that these addresses are in.
    pub(crate) fn covering(addresses: &Range<u32>) -> Self {
        Self::range(addresses.start / BANK..addresses.end.div_ceil(BANK))
    }

    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub(crate) fn count(self) -> u32 {
        self.0.count_ones()
    }

    /// Takes the lowest bank out, and returns its address.
    pub(crate) fn pop(&mut self) -> Option<u32> {
        let bank = (self.0 != 0).then(|| self.0.trailing_zeros())?;
        self.0 &= !(1 << bank);
        Some(bank * BANK)
    }
}
