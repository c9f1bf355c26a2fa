//! Writes single bytes, to test the masks that keep the rest of a word as it is.

use alloc::vec::Vec;

use firstlight_protocol::cause::{Cause, ddr as cause};

use super::{Memory, Pins, Reading};

/// Writes each byte of the word at `address` in turn, with `write_byte`. Returns a cause for each byte
/// whose mask does not work.
pub fn byte_masks<M: Memory>(
    memory: &mut M,
    pins: Option<Pins>,
    address: u64,
    write_byte: fn(&mut M, u64, u8),
) -> Vec<Cause> {
    const OLD: u64 = 0x5a5a_5a5a_5a5a_5a5a;
    const NEW: u8 = 0xc3;
    let (mut causes, mut is_reported) = (Vec::new(), [false; 8]);
    for written in 0..8 {
        memory.write(address, OLD);
        write_byte(memory, address + u64::from(written), NEW);
        let wrote = OLD & !(0xff << (8 * written)) | u64::from(NEW) << (8 * written);
        let reading = Reading { address, wrote, read: memory.read(address) };
        for (byte, is_reported) in (0..).zip(&mut is_reported) {
            if reading.wrong_bits() >> (8 * byte) & 0xff == 0
                || core::mem::replace(is_reported, true)
            {
                continue;
            }
            let mask = cause::Mask {
                lane: pins.map(|pins| cause::Lane { lane: (pins.data)(8 * byte) / 8 }),
                byte: pins.is_none().then_some(cause::UnmappedByte { byte }),
            };
            causes.push(match byte == written {
                true => cause::MaskBlocks { mask, reading }.into(),
                false => cause::MaskDead { mask, written, reading }.into(),
            });
        }
    }
    causes
}

#[cfg(test)]
mod tests {
    use super::super::fake::{Cells, PINS};
    use super::*;

    fn findings<const DEAD: u64>(pins: Option<Pins>) -> Vec<String> {
        let faults =
            byte_masks(&mut Cells([0; 8], |_: &_, _: &mut _| ()), pins, 8, |cells, at, byte| {
                let mut bytes = (cells.0[1] & !DEAD).to_le_bytes();
                bytes[usize::try_from(at - 8).unwrap()] = byte;
                cells.0[1] = u64::from_le_bytes(bytes);
            });
        faults.iter().map(Cause::to_string).collect()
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
