//! TF-A's SCMI service for the NPU's clock.

use super::cru::Cru;
use super::{Loader, Result, hang_unless, not_understood, unknown_access};

pub(super) const FUNCTION: u32 = 0x8200_0010;

// The mailbox's words.
const STATUS: usize = 1;
const LENGTH: usize = 5;
const HEADER: usize = 6;
const PAYLOAD: usize = 7;

const SET_RATE: u32 = 0x14 << 10 | 5;
const GET_RATE: u32 = 0x14 << 10 | 6;
const NPU_CLOCK: u32 = 6;
const INVALID_PARAMETERS: i32 = -2;
const MHZ: u32 = 1_000_000;

pub(super) struct Scmi {
    mailbox: [u32; 16],
    /// The rate of the ring oscillator.
    pub fast_mhz: u32,
}

impl Scmi {
    pub(super) fn new(loader: Loader) -> Self {
        let mut mailbox = [0; 16];
        mailbox[STATUS] = 1;
        Self { mailbox, fast_mhz: if loader == Loader::FastClockChosen { 900 } else { 0 } }
    }

    pub(super) fn access(&mut self, offset: u64, value: Option<u32>) -> Result<u32> {
        let Some(word) = self.mailbox.get_mut(crate::cast::index(offset / 4)) else {
            return unknown_access();
        };
        *word = value.unwrap_or(*word);
        Ok(*word)
    }

    /// The ring oscillator's registers are in the NPU's GRF, so without that EL3 hangs.
    pub(super) fn answer(&mut self, cru: &mut Cru, is_grf_up: bool) -> Result<()> {
        let words = self.mailbox;
        let message = (words[STATUS], words[HEADER] & 0x3_ffff, words[LENGTH], &words[PAYLOAD..]);
        let answer = match message {
            (0, SET_RATE, 20, &[0, NPU_CLOCK, hz, 0, ..]) => {
                let (mhz, is_listed) = (hz / MHZ, hz % (100 * MHZ) == 0);
                if is_listed && (200..=1000).contains(&mhz) {
                    hang_unless(mhz == 200 || is_grf_up)?;
                    cru.choose_clock(mhz != 200);
                    // A ring oscillator is near the rate that is asked for, and not at it.
                    self.fast_mhz = mhz - mhz / 50;
                    vec![0]
                } else {
                    vec![INVALID_PARAMETERS.cast_unsigned()]
                }
            }
            (0, GET_RATE, 8, &[NPU_CLOCK, ..]) => {
                hang_unless(!cru.is_fast() || is_grf_up)?;
                vec![0, if cru.is_fast() { self.fast_mhz } else { 200 } * MHZ, 0]
            }
            _ => return not_understood(format!("the SCMI message {:x?}", &words[..PAYLOAD + 4])),
        };
        self.mailbox[PAYLOAD..][..answer.len()].copy_from_slice(&answer);
        self.mailbox[LENGTH] = crate::cast::low_word(4 + 4 * answer.len() as u64);
        self.mailbox[STATUS] = 1;
        Ok(())
    }
}
