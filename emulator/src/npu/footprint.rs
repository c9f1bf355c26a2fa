//! The bytes that an operand touches: for the checks of its range, its banks and its hazards.

use std::ops::Range;

use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::{SRAM_BANKS, SRAM_BYTES};

use super::Refusal;

/// The most separate runs that one operand may have.
pub(super) const MAX_RUNS: u64 = 1 << 16;

/// A run of bytes, repeated over strided dimensions.
#[derive(Clone, Debug)]
pub(super) struct Footprint {
    start: u64,
    run: u64,
    /// Each a count and a stride.
    dimensions: Vec<(u64, u64)>,
}

impl Footprint {
    /// Each dimension is a count, of at least 1, and a stride.
    pub fn new(start: impl Into<u64>, run: u32, dimensions: &[(u32, u32)]) -> Self {
        let mut dimensions = Vec::from_iter(
            dimensions.iter().map(|&(count, stride)| (u64::from(count), u64::from(stride))),
        );
        dimensions.sort_unstable_by_key(|&(_, stride)| stride);
        // Runs that meet or overlap are one longer run.
        let mut run = u64::from(run);
        dimensions.retain(|&(count, stride)| {
            let joins = count == 1 || stride <= run;
            run += if joins { (count - 1) * stride } else { 0 };
            !joins
        });
        Self { start: start.into(), run, dimensions }
    }

    /// The offset of its last byte from its first.
    pub fn reach(&self) -> u64 {
        self.run - 1
            + self.dimensions.iter().map(|(count, stride)| (count - 1) * stride).sum::<u64>()
    }

    /// From its first byte to its last.
    pub fn span(&self) -> Range<u64> {
        self.start..self.start + self.reach() + 1
    }

    fn count(&self) -> u64 {
        self.dimensions.iter().fold(1, |total, &(count, _)| total.saturating_mul(count))
    }

    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        (0..self.count()).map(|mut index| {
            let mut start = self.start;
            for (count, stride) in &self.dimensions {
                start += index % count * stride;
                index /= count;
            }
            start..start + self.run
        })
    }

    pub fn check_in_sram(&self) -> Result<(), Refusal> {
        match self.start + self.reach() {
            last if last >= SRAM_BYTES.into() => Err((FaultCode::SramRange, last)),
            _ if self.count() > MAX_RUNS => Err((FaultCode::Operand, 0)),
            _ => Ok(()),
        }
    }

    /// The SRAM banks that it touches, as a mask.
    pub fn banks(&self) -> u32 {
        let bank = |address| address / u64::from(SRAM_BYTES / SRAM_BANKS);
        self.runs()
            .fold(0, |banks, run| banks | ((2 << bank(run.end - 1)) - (1 << bank(run.start))))
    }
}

/// An instruction's use of memory.
pub(super) struct Use {
    pub footprint: Footprint,
    pub in_sram: bool,
    pub writes: bool,
}

impl Footprint {
    pub fn read(self) -> Use {
        Use { footprint: self, in_sram: true, writes: false }
    }

    pub fn written(self) -> Use {
        Use { footprint: self, in_sram: true, writes: true }
    }
}
