//! A Raspberry Pi's power and clocks. Its firmware has set them up, and reports on them.

mod mailbox;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

use self::mailbox::{Mailbox, Tag};
use crate::hal::{
    Alarm, Clock, Clocks, Power, Powered, Rail, Result, Role, Temperature, Unsupported,
};
use crate::register_driver;

const COMPATIBLE: &[&str] = &["brcm,bcm2835-mbox"];

/// The rate that the Arm cores last asked for, which need not be the one in force.
const REQUESTED_RATE: Tag =
    Tag { id: 0x3_0002, bytes: 8, lack: "the mailbox gives no clock rates" };
const HIGHEST_RATE: Tag =
    Tag { id: 0x3_0004, bytes: 8, lack: "the mailbox gives no highest clock rates" };
const LOWEST_RATE: Tag =
    Tag { id: 0x3_0007, bytes: 8, lack: "the mailbox gives no lowest clock rates" };
const VOLTAGE: Tag =
    Tag { id: 0x3_0003, bytes: 8, lack: "the mailbox gives no voltages, as in QEMU's model" };
const TEMPERATURE: Tag = Tag { id: 0x3_0006, bytes: 8, lack: "the mailbox gives no temperature" };
const TEMPERATURE_LIMIT: Tag =
    Tag { id: 0x3_000a, bytes: 8, lack: "the mailbox gives no temperature limit" };
const THROTTLED: Tag =
    Tag { id: 0x3_0046, bytes: 4, lack: "the mailbox gives no throttling flags" };
const MEASURED_RATE: Tag =
    Tag { id: 0x3_0047, bytes: 8, lack: "the mailbox measures no clocks, as in QEMU's model" };

/// What the firmware gives for a voltage that this model does not have.
const NO_VOLTAGE: u32 = 0x8000_0000;

/// With the IDs 1 to 4. The firmware chooses each voltage by model and by chip, so these limits are
/// only those of what is plausible.
const RAILS: [Rail; 4] = [
    Rail { name: "core", millivolts: 650..=1450 },
    Rail { name: "sdram_c", millivolts: 550..=1450 },
    Rail { name: "sdram_p", millivolts: 550..=1450 },
    Rail { name: "sdram_i", millivolts: 550..=1450 },
];
/// From bit 0 for now, and from bit 16 for since the board was switched on.
const ALARMS: [&str; 4] =
    ["under-voltage", "a frequency cap", "throttling", "the soft temperature limit"];
const CLOCKS: [Source; 3] = [
    Source { name: "uart", id: 2, policy: Policy::Fixed },
    Source { name: "arm", id: 3, policy: Policy::Turbo },
    Source { name: "core", id: 4, policy: Policy::Shared },
];

/// A clock as the mailbox knows it.
#[derive(Clone, Copy)]
struct Source {
    name: &'static str,
    id: u32,
    policy: Policy,
}

/// What the firmware makes of the rate that was requested for a clock.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Policy {
    /// It sets that rate. The limits that it reports for such a clock mean nothing.
    Fixed,
    /// It holds the request within the limits, or sets the highest rate, as `initial_turbo` makes it do.
    Turbo,
    /// It holds the request within the limits, and goes as much higher as its own blocks need.
    Shared,
}

register_driver!(COMPATIBLE, Role::Power(|device| Ok(Box::new(Mailbox::new(device)?))));
register_driver!(COMPATIBLE, Role::Clocks(clocks));

impl Power for Mailbox {
    fn rails(&self) -> &[Rail] {
        const { &RAILS }
    }

    fn millivolts(&mut self, rail: usize) -> Result<u32> {
        match self.ask(VOLTAGE, u32::try_from(rail)? + 1)? {
            0 | NO_VOLTAGE => Err(Unsupported("this model's firmware does not report it").into()),
            microvolts => Ok(microvolts / 1000),
        }
    }

    fn alarms(&mut self) -> Result<Vec<Alarm>> {
        // The argument says which of the lasting flags to clear.
        let flags = self.ask(THROTTLED, 0)?;
        let raised = (0..).zip(ALARMS).filter(|(bit, _)| flags >> bit & 0x1_0001 != 0);
        Ok(raised.map(|(bit, name)| Alarm { name, now: flags >> bit & 1 != 0 }).collect())
    }

    fn temperature(&mut self) -> Result<Temperature> {
        let (now, limit) = (self.ask(TEMPERATURE, 0)?, self.ask(TEMPERATURE_LIMIT, 0)?);
        Ok(Temperature { celsius: now.cast_signed() / 1000, limit: limit.cast_signed() / 1000 })
    }
}

struct PiClocks {
    mailbox: Mailbox,
    outputs: Vec<Clock>,
    sources: Vec<Source>,
}

fn clocks(device: &Powered<'_>) -> Result<Box<dyn Clocks>> {
    let mut clocks =
        PiClocks { mailbox: Mailbox::new(device)?, outputs: Vec::new(), sources: Vec::new() };
    for source in CLOCKS {
        // A rate of 0 means that there is no such clock, or nothing to compare it with.
        if let hz @ 1.. = *clocks.allowed(source)?.start() {
            clocks.outputs.push(Clock { name: source.name, hz: hz.into() });
            clocks.sources.push(source);
        }
    }
    Ok(Box::new(clocks))
}

impl PiClocks {
    /// The lowest and the highest rate at which the firmware may be running a clock, unless it throttles.
    fn allowed(&mut self, Source { id, policy, .. }: Source) -> Result<RangeInclusive<u32>> {
        let requested = self.mailbox.ask(REQUESTED_RATE, id)?;
        if policy == Policy::Fixed {
            return Ok(requested..=requested);
        }
        let mut limit = |tag| match self.mailbox.ask(tag, id) {
            Err(why) if why.is::<Unsupported>() => Ok(0),
            answer => answer,
        };
        Ok(match (limit(LOWEST_RATE)?, limit(HIGHEST_RATE)?) {
            (_, 0) => requested..=requested,
            (lowest, highest) => requested.max(lowest).min(highest)..=highest,
        })
    }
}

impl Clocks for PiClocks {
    fn outputs(&self) -> &[Clock] {
        &self.outputs
    }

    /// The firmware does not say which rate it chose. So the output's `hz` becomes the one nearest to
    /// the measurement, among those that it may have chosen.
    fn measure(&mut self, output: usize) -> Result<u64> {
        let source @ Source { id, policy, .. } = self.sources[output];
        let (low, high) = self.allowed(source)?.into_inner();
        self.outputs[output].hz = low.into();
        let measured = self.mailbox.ask(MEASURED_RATE, id)?;
        let nearest = match policy {
            Policy::Shared => measured.clamp(low, high),
            _ if measured.abs_diff(high) < measured.abs_diff(low) => high,
            _ => low,
        };
        self.outputs[output].hz = nearest.into();
        Ok(measured.into())
    }
}
