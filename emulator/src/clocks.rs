//! The clock controller: a reference, a PLL, divider and gate for each output, and a meter.

use firstlight_hsi::registers::Place;
use firstlight_hsi::registers::clocks::{
    self as hsi, MeterControl, OUTPUTS, OutputControl, PLL_HZ, PllControl, PllStatus,
};
use tock_registers::LocalRegisterCopy;

use crate::Config;
use crate::faults::{Defect, Injected, struck};
use crate::map::{PLL_RAIL, REFERENCE_HZ};
use crate::power::Power;

struct Output {
    pll: LocalRegisterCopy<u32, PllControl::Register>,
    control: LocalRegisterCopy<u32, OutputControl::Register>,
    gate_is_open: bool,
    healthy_lock_ns: u64,
    /// How the PLL behaves since it was last set. `None` if it never locks.
    lock: Option<Lock>,
}

struct Lock {
    set_at: u64,
    /// Its speed, in thousandths of what it is set to.
    per_mille: u64,
    lost_at: Option<u64>,
}

/// What the meter has been started on.
#[derive(Clone, Copy)]
struct Measurement {
    done_at: u64,
    count: u64,
}

pub(crate) struct Clocks {
    /// `None` if it does not run.
    reference_hz: Option<u64>,
    outputs: [Output; OUTPUTS],
    meter: Option<Measurement>,
    faults: Injected,
}

/// Whether a gate that is told to be `open` is.
fn gate(faults: &Injected, id: usize, open: bool) -> bool {
    struck!(faults, Defect::GateStuck { output, state } if output == id as u64 => state == 1)
        .next()
        .unwrap_or(open)
}

impl Clocks {
    pub(crate) fn new(config: &Config) -> Self {
        let (mut random, faults) = (config.random("clocks"), config.injected());
        let outputs = std::array::from_fn(|id| Output {
            pll: LocalRegisterCopy::new(0),
            control: LocalRegisterCopy::new(0),
            gate_is_open: gate(&faults, id, false),
            healthy_lock_ns: random.u64(15_000..45_000),
            lock: None,
        });
        let per_mille = struck!(faults,
            Defect::NoReference {} => None,
            Defect::ReferenceSlow { per_mille } => Some(1000 - per_mille),
            Defect::ReferenceFast { per_mille } => Some(1000 + per_mille),
        )
        .min()
        .unwrap_or(Some(1000));
        let reference_hz = per_mille.map(|per_mille| u64::from(REFERENCE_HZ) * per_mille / 1000);
        Self { reference_hz, outputs, meter: None, faults }
    }

    /// When a PLL next loses its lock.
    pub(crate) fn next_loss(&self, now: u64) -> Option<u64> {
        let losses = self.outputs.iter().filter_map(|output| output.lock.as_ref()?.lost_at);
        losses.filter(|&time| time > now).min()
    }

    fn has_lost_lock(&self, id: usize, now: u64) -> bool {
        self.outputs[id].lock.as_ref().and_then(|lock| lock.lost_at).is_some_and(|time| time <= now)
    }

    /// The PLL's frequency, if it is locked.
    fn pll_hz(&self, id: usize, power: &Power, now: u64) -> Option<u64> {
        let output = self.outputs.get(id)?;
        let (lock, multiplier) =
            (output.lock.as_ref()?, u64::from(output.pll.read(PllControl::MULTIPLIER)));
        let locks_at = power.good_since(PLL_RAIL, now)?.max(lock.set_at) + output.healthy_lock_ns;
        (locks_at <= now && !self.has_lost_lock(id, now))
            .then_some(multiplier * self.reference_hz? * lock.per_mille / 1000)
    }

    fn set_pll(&mut self, id: usize, value: u32, now: u64) {
        let (faults, this) = (&self.faults, id as u64);
        let hz = u64::from(PllControl::MULTIPLIER.read(value)) * u64::from(REFERENCE_HZ);
        let locks = PllControl::ENABLE.is_set(value)
            && PLL_HZ.contains(&hz)
            && !faults.has(Defect::PllNoLock { pll: this });
        let mut per_mille = struck!(faults,
            Defect::PllSlow { pll, per_mille } if pll == this => 1000 - per_mille,
            Defect::PllFast { pll, per_mille } if pll == this => 1000 + per_mille,
        );
        let lost_at =
            struck!(faults, Defect::PllUnlocks { pll, ms } if pll == this => now + ms * 1_000_000)
                .min();
        self.outputs[id].lock = locks.then(|| Lock {
            set_at: now,
            per_mille: per_mille.next().unwrap_or(1000),
            lost_at,
        });
        self.outputs[id].pll.set(value);
    }

    fn divided_hz(&self, id: usize, power: &Power, now: u64) -> Option<u64> {
        let pll_hz = self.pll_hz(id, power, now)?;
        Some(pll_hz / u64::from(self.outputs[id].control.read(OutputControl::DIVIDER) + 1))
    }

    /// The frequency that reaches the output's block, if any does.
    pub(crate) fn hz(&self, id: usize, power: &Power, now: u64) -> Option<u64> {
        self.divided_hz(id, power, now).filter(|_| self.outputs[id].gate_is_open)
    }

    pub(crate) fn read(&self, place: Place, power: &Power, now: u64) -> u64 {
        let count = self.meter.filter(|meter| meter.done_at <= now).map(|meter| meter.count);
        match place {
            Place::Single(hsi::Clocks::METER_STATUS) => count.is_some().into(),
            Place::Single(hsi::Clocks::METER_COUNT) => count.unwrap_or(0).min(u32::MAX.into()),
            Place::Single(_) => 0,
            Place::Element { index: id, register: hsi::Output::PLL, .. } => {
                self.outputs[id].pll.get().into()
            }
            Place::Element { index: id, register: hsi::Output::STATUS, .. } => {
                let status = PllStatus::LOCKED.val(self.pll_hz(id, power, now).is_some().into())
                    + PllStatus::LOST.val(self.has_lost_lock(id, now).into());
                status.value.into()
            }
            Place::Element { index: id, .. } => self.outputs[id].control.get().into(),
        }
    }

    pub(crate) fn write(&mut self, place: Place, value: u32, power: &Power, now: u64) {
        match place {
            Place::Single(hsi::Clocks::METER) => {
                let periods = u64::from(MeterControl::PERIODS.read(value));
                let id = MeterControl::OUTPUT.read(value) as usize;
                let hz = match MeterControl::PAST_GATE.is_set(value) {
                    true => self.hz(id, power, now),
                    false => self.divided_hz(id, power, now),
                };
                self.meter = self.reference_hz.map(|reference| Measurement {
                    done_at: now + periods * 1_000_000_000 / reference,
                    count: periods * hz.unwrap_or(0) / reference,
                });
            }
            Place::Element { index: id, register: hsi::Output::PLL, .. }
                if self.outputs[id].pll.get() != value =>
            {
                self.set_pll(id, value, now);
            }
            Place::Element { index: id, register: hsi::Output::CONTROL, .. } => {
                self.outputs[id].control.set(value);
                self.outputs[id].gate_is_open =
                    gate(&self.faults, id, OutputControl::UNGATE.is_set(value));
            }
            _ => {}
        }
    }
}
