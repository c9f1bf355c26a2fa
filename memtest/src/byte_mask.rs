//! Writes single bytes, to test the masks that keep the rest of a word as it is.

use alloc::vec::Vec;
use core::fmt;

use super::{Memory, Pins, Reading};

/// A byte lane whose mask does not work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MaskFault {
    byte: u32,
    /// The byte that was being written.
    written: u32,
    evidence: Reading,
}

/// Writes each byte of the word at `address` in turn, with `write_byte`.
pub fn byte_masks<M: Memory>(
    memory: &mut M,
    address: u64,
    write_byte: fn(&mut M, u64, u8),
) -> Vec<MaskFault> {
    const OLD: u64 = 0x5a5a_5a5a_5a5a_5a5a;
    const NEW: u8 = 0xc3;
    let mut faults = Vec::<MaskFault>::new();
    for written in 0..8 {
        memory.write(address, OLD);
        write_byte(memory, address + u64::from(written), NEW);
        let wrote = OLD & !(0xff << (8 * written)) | u64::from(NEW) << (8 * written);
        let evidence = Reading { address, wrote, read: memory.read(address) };
        for (byte, wrong) in (0..).zip(evidence.wrong_bits().to_le_bytes()) {
            if wrong != 0 && faults.iter().all(|known| known.byte != byte) {
                faults.push(MaskFault { byte, written, evidence });
            }
        }
    }
    faults
}

impl MaskFault {
    /// The fault in words.
    pub fn describe(self, pins: Option<Pins>) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            let Self { byte, written, evidence } = self;
            match pins {
                Some(pins) => write!(f, "the byte mask of lane {} ", (pins.data)(8 * byte) / 8),
                None => write!(f, "the byte mask of a word's byte {byte} (pin unknown) "),
            }?;
            match byte == written {
                true => write!(f, "blocks a write of that byte alone: {evidence}"),
                false => write!(f, "is dead, so a write of byte {written} changes it: {evidence}"),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::fake::{Cells, PINS};
    use super::*;

    fn findings<const DEAD: u64>(pins: Option<Pins>) -> Vec<String> {
        let faults = byte_masks(&mut Cells([0; 8], |_: &_, _: &mut _| ()), 8, |cells, at, byte| {
            let mut bytes = (cells.0[1] & !DEAD).to_le_bytes();
            bytes[usize::try_from(at - 8).unwrap()] = byte;
            cells.0[1] = u64::from_le_bytes(bytes);
        });
        faults.iter().map(|fault| fault.describe(pins).to_string()).collect()
    }

    #[test]
    fn a_dead_mask_is_named_once() {
        assert!(findings::<0>(PINS).is_empty());
        let found = findings::<0xff_0000>(PINS);
        assert!(
            found.len() == 1 && found[0].starts_with("the byte mask of lane 2 is dead"),
            "{found:?}"
        );
        assert!(
            findings::<0xff>(None)[0]
                .contains("byte 0 (pin unknown) is dead, so a write of byte 1")
        );
    }
}
