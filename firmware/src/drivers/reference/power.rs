//! The power controller of firstlight's SoC.

use alloc::boxed::Box;
use alloc::rc::Rc;
use alloc::vec::Vec;

use firstlight_hsi::registers::power::{
    self as hsi, DomainControl, DomainStatus, RailControl, RailStatus, Supply,
};
use tock_registers::interfaces::{ReadWriteable, Readable, Writeable};

use crate::hal::{Alarm, DomainState, Power, Powered, Rail, ResetLine, Result, Role, Temperature};
use crate::register_driver;
use crate::time::{Duration, Timeout, wait_for};

const RAMP: Duration = Duration::from_millis(5);
const DOMAIN_STEP: Duration = Duration::from_millis(1);

#[derive(thiserror::Error)]
enum Error {
    #[error("rail {0} was enabled before the rail ahead of it was good")]
    OutOfOrder(&'static str),
    #[error("rail {0} is dead: it is at 0 mV, and never reported power-good: {1}")]
    Dead(&'static str, Timeout),
    #[error(
        "rail {0} is slow or overloaded: it is at {1} mV, and has not reported power-good: {2}"
    )]
    NotGood(&'static str, u32, Timeout),
    #[error(
        "rail {0} reports power-good while it is off, so that signal is stuck, or the rail is fed from elsewhere"
    )]
    GoodWhileOff(&'static str),
    #[error("there is no power domain {0}")]
    NoDomain(usize),
    #[error("power domain {0} is off, and a bit of its STATUS says otherwise: it reads {1:#x}")]
    UpWhileOff(usize, u32),
    #[error("power domain {0} did not settle, so its switch is dead or its rail is off: {1}")]
    Unsettled(usize, Timeout),
    #[error("the isolation of power domain {0} is stuck: {1}")]
    Isolated(usize, Timeout),
    #[error("the reset of power domain {0} is stuck, or the domain has no clock: {1}")]
    InReset(usize, Timeout),
    #[error("power domain {0} did not go into reset: {1}")]
    NotReset(usize, Timeout),
}
firstlight_boot::debug_as_display!(Error);

struct Controller {
    registers: &'static hsi::Power,
    rails: Vec<Rail>,
}

register_driver!(&[hsi::COMPATIBLE], Role::Power(new));

fn new(device: &Powered<'_>) -> Result<Box<dyn Power>> {
    let names = device.node.strings("firstlight,rail-names");
    let rails = names.zip(device.node.cells("firstlight,rail-millivolts"));
    // Each may be 5 % off.
    let rails: Vec<_> = rails
        .map(|(name, nominal)| Rail {
            name,
            millivolts: nominal - nominal / 20..=nominal.saturating_add(nominal / 20),
        })
        .collect();
    if rails.len() != hsi::RAILS {
        return Err(device.lacks("firstlight,rail-names and firstlight,rail-millivolts").into());
    }
    // SAFETY: the node is compatible with this layout.
    Ok(Box::new(Controller { registers: unsafe { device.registers(0)? }, rails }))
}

impl Controller {
    fn domain(&self, id: usize) -> Result<&'static hsi::Domain> {
        Ok(self.registers.DOMAIN.get(id).ok_or(Error::NoDomain(id))?)
    }
}

impl Power for Controller {
    fn rails(&self) -> &[Rail] {
        &self.rails
    }

    fn enable_rail(&mut self, index: usize) -> Result<()> {
        let (rail, name) = (&self.registers.RAIL[index], self.rails[index].name);
        if rail.STATUS.is_set(RailStatus::GOOD) && !rail.CONTROL.is_set(RailControl::ENABLE) {
            return Err(Error::GoodWhileOff(name).into());
        }
        rail.CONTROL.write(RailControl::ENABLE::SET);
        if rail.STATUS.is_set(RailStatus::OUT_OF_ORDER) {
            return Err(Error::OutOfOrder(name).into());
        }
        wait_for("RAIL.STATUS", &rail.STATUS, RailStatus::GOOD::SET, RAMP).map_err(|timeout| {
            match rail.MILLIVOLTS.get() {
                0 => Error::Dead(name, timeout).into(),
                millivolts => Error::NotGood(name, millivolts, timeout).into(),
            }
        })
    }

    fn millivolts(&mut self, index: usize) -> Result<u32> {
        Ok(self.registers.RAIL[index].MILLIVOLTS.get())
    }

    fn alarms(&mut self) -> Result<Vec<Alarm>> {
        let supply = self.registers.SUPPLY.extract();
        let alarm = Alarm { name: "under-voltage", now: supply.is_set(Supply::LOW) };
        Ok(Vec::from_iter((alarm.now || supply.is_set(Supply::WAS_LOW)).then_some(alarm)))
    }

    fn temperature(&mut self) -> Result<Temperature> {
        Ok(Temperature {
            celsius: self.registers.CELSIUS.get().cast_signed(),
            limit: hsi::MAX_CELSIUS,
        })
    }

    fn power_domain(&mut self, id: usize) -> Result<()> {
        let domain = self.domain(id)?;
        let (control, status) = (domain.CONTROL.extract(), domain.STATUS.extract());
        let is_down = DomainStatus::SETTLED::CLEAR
            + DomainStatus::IN_RESET::SET
            + DomainStatus::ISOLATED.val(control.read(DomainControl::ISOLATE));
        if !control.is_set(DomainControl::POWER) && !status.matches_all(is_down) {
            return Err(Error::UpWhileOff(id, status.get()).into());
        }
        domain.CONTROL.modify(DomainControl::POWER::SET);
        wait_for("DOMAIN.STATUS", &domain.STATUS, DomainStatus::SETTLED::SET, DOMAIN_STEP)
            .map_err(|timeout| Error::Unsettled(id, timeout).into())
    }

    fn release_domain(&mut self, id: usize) -> Result<()> {
        let domain = self.domain(id)?;
        domain.CONTROL.modify(DomainControl::ISOLATE::CLEAR);
        wait_for("DOMAIN.STATUS", &domain.STATUS, DomainStatus::ISOLATED::CLEAR, DOMAIN_STEP)
            .map_err(|timeout| Error::Isolated(id, timeout))?;
        Reset { id, domain }.release()
    }

    fn domain_state(&mut self, id: usize) -> Result<DomainState> {
        let status = self.domain(id)?.STATUS.extract();
        Ok(if !status.is_set(DomainStatus::SETTLED) {
            DomainState::Unsettled
        } else if status.is_set(DomainStatus::ISOLATED) {
            DomainState::Isolated
        } else if status.is_set(DomainStatus::IN_RESET) {
            DomainState::InReset
        } else {
            DomainState::Running
        })
    }

    fn reset_line(&self, id: usize) -> Option<Rc<dyn ResetLine>> {
        Some(Rc::new(Reset { id, domain: self.domain(id).ok()? }))
    }
}

struct Reset {
    id: usize,
    domain: &'static hsi::Domain,
}

impl ResetLine for Reset {
    fn pulse(&self) -> Result<()> {
        self.domain.CONTROL.modify(DomainControl::RESET::SET);
        wait_for("DOMAIN.STATUS", &self.domain.STATUS, DomainStatus::IN_RESET::SET, DOMAIN_STEP)
            .map_err(|timeout| Error::NotReset(self.id, timeout))?;
        self.release()
    }
}

impl Reset {
    fn release(&self) -> Result<()> {
        let Self { id, domain } = *self;
        domain.CONTROL.modify(DomainControl::RESET::CLEAR);
        wait_for("DOMAIN.STATUS", &domain.STATUS, DomainStatus::IN_RESET::CLEAR, DOMAIN_STEP)
            .map_err(|timeout| Error::InReset(id, timeout).into())
    }
}
