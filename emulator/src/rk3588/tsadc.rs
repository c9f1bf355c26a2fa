//! The thermometer, with its seven sensors.

use fastrand::Rng;

use super::cru::Cru;
use super::{Loader, MICROSECOND, Result, hang_unless, is_set, unknown_access, write_masked};
use crate::cast::{index, low_word};
use crate::faults::{Defect, Injected, struck};

const SENSORS: usize = 7;
const PERIOD: u64 = 2500 * MICROSECOND;

pub(super) struct Tsadc {
    /// 0 for a sensor that is dead.
    codes: [u32; SENSORS],
    control: u32,
    channels: u32,
    ready_at: u64,
}

/// For 25 °C or more.
fn code(celsius: u64) -> u32 {
    low_word(match celsius {
        ..=85 => 285 + ((celsius - 25) * 65).div_ceil(60),
        _ => 350 + ((celsius - 85) * 45).div_ceil(40),
    })
}

impl Tsadc {
    pub(super) fn new(loader: Loader, faults: &Injected, mut random: Rng) -> Self {
        let mut codes = std::array::from_fn(|_| code(random.u64(35..55)));
        let wrong = struck!(faults,
            Defect::RkHot { sensor, celsius } => (sensor, code(celsius)),
            Defect::RkSensorDead { sensor } => (sensor, 0),
        );
        wrong.for_each(|(sensor, code)| codes[index(sensor)] = code);
        let is_on = u32::from(loader == Loader::AllOn);
        Self { codes, control: is_on, channels: is_on, ready_at: 0 }
    }

    pub(super) fn access(
        &mut self,
        offset: u64,
        value: Option<u32>,
        now: u64,
        cru: &Cru,
    ) -> Result<u32> {
        hang_unless(cru.runs_tsadc())?;
        match (offset, value) {
            (0x04, None) => return Ok(self.control),
            (0x0c, None) => return Ok(self.channels),
            (0x2c..0x48, None) => {
                let sensor = index(offset - 0x2c) / 4;
                let is_ready = now >= self.ready_at && self.control != 0 && cru.suits_tsadc();
                return Ok(
                    self.codes[sensor] * u32::from(is_ready && is_set(self.channels, sensor))
                );
            }
            (0x04, Some(value)) => write_masked(&mut self.control, value, 1)?,
            (0x0c, Some(value)) => write_masked(&mut self.channels, value, 0x7f)?,
            (0x10c..0x128, Some(389)) | (0x14c | 0x150, Some(4)) | (0x154 | 0x158, Some(5000)) => {}
            _ => return unknown_access(),
        }
        self.ready_at = now + PERIOD;
        Ok(0)
    }
}
