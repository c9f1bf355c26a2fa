//! The lines between the controller and the DRAM, and the ways in which they can be bad.

use crate::faults::{Defect, Injected, stick, struck};
use crate::map::DDR_BYTES;

/// Two lines that are shorted.
fn short(word: u64, one: u64, other: u64, wins: u64) -> u64 {
    match (word >> one ^ word >> other) & 1 {
        0 => word,
        _ => stick(stick(word, one, wins), other, wins),
    }
}

/// Whether no fault ever changes an access on its way.
pub(super) fn is_sound(faults: &Injected) -> bool {
    !faults.listed().any(|defect| {
        matches!(
            defect,
            Defect::DataStuck { .. }
                | Defect::DataShort { .. }
                | Defect::AddressStuck { .. }
                | Defect::AddressShort { .. }
                | Defect::MaskDead { .. }
                | Defect::HalfMissing { .. }
        )
    })
}

/// A word after it has crossed the data lines.
pub(super) fn data_lines(faults: &Injected, word: u64) -> u64 {
    faults.0.iter().fold(word, |word, (defect, chance)| match *defect {
        Defect::DataStuck { bit, value } if chance.strikes() => stick(word, bit, value),
        Defect::DataShort { bit, other, wins } if chance.strikes() => short(word, bit, other, wins),
        _ => word,
    })
}

/// The word that an offset selects, if any.
pub(super) fn decode(faults: &Injected, offset: u64) -> Option<u64> {
    const HALF: u64 = DDR_BYTES / 2;
    faults.0.iter().try_fold(offset, |offset, (defect, chance)| match *defect {
        Defect::AddressStuck { bit, value } if chance.strikes() => Some(stick(offset, bit, value)),
        Defect::AddressShort { bit, other, wins } if chance.strikes() => {
            Some(short(offset, bit, other, wins))
        }
        Defect::HalfMissing { reads } if offset >= HALF && chance.strikes() => {
            (reads == 1).then_some(offset - HALF)
        }
        _ => Some(offset),
    })
}

/// The bits that a write changes, after its `mask` has crossed the data-mask lines.
pub(super) fn mask_lines(faults: &Injected, mask: u64) -> u64 {
    struck!(faults, Defect::MaskDead { lane } => 0xff << (8 * lane))
        .fold(mask, |mask, lane| mask | lane)
}
