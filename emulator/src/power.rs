//! The power controller: rails that ramp in order, and domains with isolation and reset.

use firstlight_hsi::registers::Place;
use firstlight_hsi::registers::power::{
    self as hsi, DOMAINS, DomainControl, DomainStatus, RAILS, RailControl, RailStatus, Supply,
};
use tock_registers::LocalRegisterCopy;

use crate::Config;
use crate::faults::Fault;
use crate::map::{DOMAIN_RAILS, NPU_ID, RAIL_MILLIVOLTS};

/// How long a domain's supply takes to settle behind its switch.
const SETTLE_NS: u64 = 5_000;

#[derive(Clone, Copy, PartialEq)]
enum Switch {
    Off,
    OutOfOrder,
    OnSince(u64),
}

struct Rail {
    switch: Switch,
    ramp_ns: u64,
    millivolts: u64,
    dead: bool,
}

struct Domain {
    control: LocalRegisterCopy<u32, DomainControl::Register>,
    powered_since: u64,
    /// Whether its logic has had a proper reset: released with power and clock, unclamped.
    running: bool,
    reset_stuck: bool,
}

pub(crate) struct Power {
    rails: [Rail; RAILS],
    domains: [Domain; DOMAINS],
    celsius: u64,
    browned_out: bool,
}

impl Power {
    pub fn new(config: &Config) -> Self {
        let mut random = config.random("power");
        let mut rails = RAIL_MILLIVOLTS.map(|nominal| Rail {
            switch: Switch::Off,
            ramp_ns: random.u64(10_000..40_000),
            millivolts: u64::from(nominal) * random.u64(990..=1010) / 1000,
            dead: false,
        });
        for (rail, index) in rails.iter_mut().zip(0..) {
            for fault in &config.faults {
                match *fault {
                    Fault::RailDead { rail: at } if at == index => rail.dead = true,
                    Fault::RailLow { rail: at, percent } if at == index => {
                        rail.millivolts = rail.millivolts * (100 - percent) / 100;
                    }
                    Fault::RailSlow { rail: at, ms } if at == index => {
                        rail.ramp_ns = ms * 1_000_000
                    }
                    _ => {}
                }
            }
        }
        let domains = std::array::from_fn(|id| Domain {
            control: LocalRegisterCopy::new(
                (DomainControl::ISOLATE::SET + DomainControl::RESET::SET).value,
            ),
            powered_since: 0,
            running: false,
            reset_stuck: id == NPU_ID && config.faults.contains(&Fault::ResetStuck {}),
        });
        let celsius =
            config.faults.iter().fold(random.u64(35..=55), |celsius, fault| match *fault {
                Fault::Hot { celsius } => celsius,
                _ => celsius,
            });
        Self { rails, domains, celsius, browned_out: config.faults.contains(&Fault::Brownout {}) }
    }

    /// When the rail became good, if it is.
    pub fn good_since(&self, rail: usize, now: u64) -> Option<u64> {
        let Rail { switch: Switch::OnSince(since), ramp_ns, dead: false, .. } = self.rails[rail]
        else {
            return None;
        };
        Some(since + ramp_ns).filter(|&good| good <= now)
    }

    fn is_settled(&self, id: usize, now: u64) -> bool {
        let domain = &self.domains[id];
        let fed_since = self.good_since(DOMAIN_RAILS[id], now);
        domain.control.is_set(DomainControl::POWER)
            && fed_since.is_some_and(|fed| fed.max(domain.powered_since) + SETTLE_NS <= now)
    }

    /// Whether the domain's logic is powered, unclamped and properly out of reset.
    pub fn is_running(&self, id: usize) -> bool {
        let domain = &self.domains[id];
        domain.running && !domain.control.is_set(DomainControl::ISOLATE)
    }

    pub fn read(&self, place: Place, now: u64) -> u64 {
        match place {
            Place::Element(hsi::Power::RAIL, index, register) => {
                self.read_rail(index, register, now)
            }
            Place::Element(_, id, hsi::Domain::CONTROL) => self.domains[id].control.get().into(),
            Place::Element(_, id, _) => {
                let Domain { control, running, .. } = self.domains[id];
                let status = DomainStatus::SETTLED.val(self.is_settled(id, now).into())
                    + DomainStatus::ISOLATED.val(control.read(DomainControl::ISOLATE))
                    + DomainStatus::IN_RESET.val((!running).into());
                status.value.into()
            }
            Place::Own(hsi::Power::SUPPLY) => {
                Supply::WAS_LOW.val(self.browned_out.into()).value.into()
            }
            Place::Own(_) => self.celsius,
        }
    }

    fn read_rail(&self, index: usize, register: usize, now: u64) -> u64 {
        let rail = &self.rails[index];
        match (register, rail.switch) {
            (hsi::Rail::CONTROL, switch) => (switch != Switch::Off).into(),
            (hsi::Rail::STATUS, switch) => {
                let status = RailStatus::GOOD.val(self.good_since(index, now).is_some().into())
                    + RailStatus::OUT_OF_ORDER.val((switch == Switch::OutOfOrder).into());
                status.value.into()
            }
            (_, Switch::OnSince(since)) if !rail.dead => {
                rail.millivolts * (now - since).min(rail.ramp_ns) / rail.ramp_ns
            }
            _ => 0,
        }
    }

    /// `clocked` says which domains have a running clock.
    pub fn write(&mut self, place: Place, value: u32, now: u64, clocked: [bool; DOMAINS]) {
        match place {
            Place::Element(hsi::Power::RAIL, index, hsi::Rail::CONTROL) => {
                self.switch_rail(index, RailControl::ENABLE.is_set(value), now);
            }
            Place::Element(hsi::Power::DOMAIN, id, hsi::Domain::CONTROL) => {
                let ready = self.is_settled(id, now) && clocked[id];
                let domain = &mut self.domains[id];
                let was =
                    std::mem::replace(&mut domain.control, LocalRegisterCopy::new(value & 0b111));
                if !was.is_set(DomainControl::POWER) {
                    domain.powered_since = now;
                }
                // A synchronous reset does its work only on the edge that releases it.
                if was.is_set(DomainControl::RESET) {
                    domain.running =
                        ready && !domain.reset_stuck && !DomainControl::ISOLATE.is_set(value);
                }
                domain.running &= !DomainControl::RESET.is_set(value);
            }
            _ => {}
        }
        for id in 0..DOMAINS {
            self.domains[id].running &= self.is_settled(id, now);
        }
    }

    fn switch_rail(&mut self, index: usize, enable: bool, now: u64) {
        if !enable {
            self.rails[index].switch = Switch::Off;
            let later = self.rails[index..].iter_mut().filter(|rail| rail.switch != Switch::Off);
            later.for_each(|rail| rail.switch = Switch::OutOfOrder);
        } else if self.rails[index].switch == Switch::Off {
            self.rails[index].switch = match index == 0 || self.good_since(index - 1, now).is_some()
            {
                true => Switch::OnSince(now),
                false => Switch::OutOfOrder,
            };
        }
    }
}
