//! Conversions from the bus's 64-bit numbers.

pub(crate) fn index(offset: u64) -> usize {
    usize::try_from(offset).expect("an offset into memory that the host has mapped")
}

#[expect(clippy::cast_possible_truncation, reason = "a 32-bit register has no other bits")]
pub(crate) fn low_word(value: u64) -> u32 {
    value as u32
}
