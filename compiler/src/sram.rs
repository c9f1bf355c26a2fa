//! What the parts of SRAM are for. The compiler divides it into 16 equal sections, each of which is
//! a bank of the default NPU. Two engines on one bank have to take turns, so buffers that are used
//! at the same time are in different sections. On an NPU with fewer banks, some take turns even so.
//!
//! | Sections | Hold |
//! |---|---|
//! | 0, 1 | Sums in the lower half, and results on their way to DDR in the upper half |
//! | 2 | Parameters for `requant` and tables in the lower half, and four slots for the operands of fused tasks |
//! | 3 to 5 | Weights |
//! | 6, 7 | Patches, which are the tiles of an input that is in DDR |
//! | 8 to 15 | Whole tensors |
//!
//! Tasks on rows keep the tiles between them in the place of the sums.
//!
//! A group may use the tensors' sections that hold no tensor while it runs, for results and patches.

use core::ops::Range;

use firstlight_hsi::Geometry;

pub(crate) const SECTIONS: u32 = 16;
const PARAMETERS: u32 = 2;
pub(crate) const WEIGHTS: Sections = Sections::range(3..6);
pub(crate) const PATCHES: Sections = Sections::range(6..8);
const FIRST_FOR_TENSORS: u32 = 8;
/// With larger buffers, the length of a tile would not fit an instruction's 16-bit operands.
const MAX_BUFFER: u32 = 128 << 10;

/// The sizes that follow from an NPU's geometry.
#[derive(Clone, Copy)]
pub(crate) struct Sram {
    /// The bytes from one section to the next.
    pub section: u32,
    /// The size of a buffer that has a section to itself: for weights, or for a patch.
    pub buffer: u32,
    /// The size of one that has half a section: for sums, or for results.
    pub half_buffer: u32,
    /// The size of one for the INT8 results of a buffer of sums.
    pub slot: u32,
    /// The most output channels in a [panel](crate::weights).
    pub panel: u32,
}

impl Sram {
    pub(crate) fn of(geometry: Geometry) -> Self {
        let section = geometry.sram_bytes() / SECTIONS;
        let buffer = section.min(MAX_BUFFER);
        // A narrower panel leaves room for the sums of more pixels, which share a load of its
        // weights. Below 64 channels, most rows of those weights would be misaligned in DDR.
        let panel = if buffer < MAX_BUFFER { 64 } else { 128 };
        Self { section, buffer, half_buffer: buffer / 2, slot: buffer / 8, panel }
    }

    /// The addresses of the two buffers for sums.
    pub(crate) fn sums(self) -> [u32; 2] {
        [0, self.section]
    }

    /// The addresses for parameters, and those of the slots.
    pub(crate) fn parameters_and_slots(self) -> [Range<u32>; 2] {
        [0, 1]
            .map(|half| PARAMETERS * self.section + half * self.half_buffer)
            .map(|it| it..it + self.half_buffer)
    }

    /// The size of a tile, if this many tasks on rows each keep one where the sums would be.
    pub(crate) fn scratch_bytes(self, tasks: usize) -> u32 {
        self.half_buffer / u32::try_from(tasks.div_ceil(2)).unwrap_or(u32::MAX)
    }

    /// The addresses for tensors.
    pub(crate) fn tensors(self) -> Range<u32> {
        FIRST_FOR_TENSORS * self.section..SECTIONS * self.section
    }

    /// The sections that these addresses are in.
    pub(crate) fn covering(self, addresses: &Range<u32>) -> Sections {
        Sections::range(addresses.start / self.section..addresses.end.div_ceil(self.section))
    }
}

/// A set of sections.
#[derive(Clone, Copy)]
pub(crate) struct Sections(u32);

impl Sections {
    pub(crate) const NONE: Self = Self(0);

    const fn range(sections: Range<u32>) -> Self {
        Self((1 << sections.end) - (1 << sections.start))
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

    /// Takes the lowest section out, and returns its address.
    pub(crate) fn pop(&mut self, sram: Sram) -> Option<u32> {
        let section = (self.0 != 0).then(|| self.0.trailing_zeros())?;
        self.0 &= !(1 << section);
        Some(section * sram.section)
    }
}
