//! The clock controller: a reference, a PLL, divider and gate for each output, and a meter.

use firstlight_hsi::registers::Place;
use firstlight_hsi::registers::clocks::{
    self as hsi, MeterControl, OUTPUTS, OutputControl, PLL_HZ, PllControl,
};
use tock_registers::LocalRegisterCopy;

use crate::Config;
use crate::faults::Fault;
use crate::map::{PLL_RAIL, REFERENCE_HZ};
use crate::power::Power;

struct Output {
    pll: LocalRegisterCopy<u32, PllControl::Register>,
    control: LocalRegisterCopy<u32, OutputControl::Register>,
    changed_at: u64,
    /// `None` if it never locks.
    lock_ns: Option<u64>,
    /// Its speed, as a percentage of what it is set to.
    percent: u64,
}

pub(crate) struct Clocks {
    reference_hz: u64,
    outputs: [Output; OUTPUTS],
    /// When the meter is done, and its count then.
    meter: Option<(u64, u64)>,
}

impl Clocks {
    pub fn new(config: &Config) -> Self {
        let mut random = config.random("clocks");
        let mut reference_hz = u64::from(REFERENCE_HZ);
        let mut outputs = std::array::from_fn(|_| Output {
            pll: LocalRegisterCopy::new(0),
            control: LocalRegisterCopy::new(0),
            changed_at: 0,
            lock_ns: Some(random.u64(15_000..45_000)),
            percent: 100,
        });
        for fault in &config.faults {
            match *fault {
                Fault::ReferenceSlow { percent } => {
                    reference_hz = u64::from(REFERENCE_HZ) * (100 - percent) / 100
                }
                Fault::PllNoLock { pll } => outputs[crate::ram::index(pll)].lock_ns = None,
                Fault::PllSlow { pll, percent } => {
                    outputs[crate::ram::index(pll)].percent = 100 - percent
                }
                _ => {}
            }
        }
        Self { reference_hz, outputs, meter: None }
    }

    /// The PLL's frequency, if it is locked.
    fn pll_hz(&self, id: usize, power: &Power, now: u64) -> Option<u64> {
        let output = self.outputs.get(id)?;
        let multiplier = u64::from(output.pll.read(PllControl::MULTIPLIER));
        let locks_at = power.good_since(PLL_RAIL, now)?.max(output.changed_at) + output.lock_ns?;
        let in_range = PLL_HZ.contains(&(multiplier * u64::from(REFERENCE_HZ)));
        (output.pll.is_set(PllControl::ENABLE) && in_range && locks_at <= now)
            .then_some(multiplier * self.reference_hz * output.percent / 100)
    }

    fn divided_hz(&self, id: usize, power: &Power, now: u64) -> Option<u64> {
        let pll_hz = self.pll_hz(id, power, now)?;
        Some(pll_hz / u64::from(self.outputs[id].control.read(OutputControl::DIVIDER) + 1))
    }

    /// The frequency that reaches the output's block, if any does.
    pub fn hz(&self, id: usize, power: &Power, now: u64) -> Option<u64> {
        let ungated = self.outputs[id].control.is_set(OutputControl::UNGATE);
        self.divided_hz(id, power, now).filter(|_| ungated)
    }

    pub fn read(&self, place: Place, power: &Power, now: u64) -> u64 {
        let count = self.meter.filter(|(done, _)| *done <= now).map(|(_, count)| count);
        match place {
            Place::Own(hsi::Clocks::METER_STATUS) => count.is_some().into(),
            Place::Own(hsi::Clocks::METER_COUNT) => count.unwrap_or(0).min(u32::MAX.into()),
            Place::Own(_) => 0,
            Place::Element(_, id, hsi::Output::PLL) => self.outputs[id].pll.get().into(),
            Place::Element(_, id, hsi::Output::STATUS) => {
                self.pll_hz(id, power, now).is_some().into()
            }
            Place::Element(_, id, _) => self.outputs[id].control.get().into(),
        }
    }

    pub fn write(&mut self, place: Place, value: u32, power: &Power, now: u64) {
        match place {
            Place::Own(hsi::Clocks::METER) => {
                let periods = u64::from(MeterControl::PERIODS.read(value));
                let hz = self.divided_hz(MeterControl::OUTPUT.read(value) as usize, power, now);
                let done = now + periods * 1_000_000_000 / self.reference_hz;
                self.meter = Some((done, periods * hz.unwrap_or(0) / self.reference_hz));
            }
            Place::Element(_, id, hsi::Output::PLL) if self.outputs[id].pll.get() != value => {
                self.outputs[id].pll.set(value);
                self.outputs[id].changed_at = now;
            }
            Place::Element(_, id, hsi::Output::CONTROL) => self.outputs[id].control.set(value),
            _ => {}
        }
    }
}
