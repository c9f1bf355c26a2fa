//! Power: bring the rails up one after another, then measure them, and ask what has gone wrong.

use alloc::format;
use core::cell::RefMut;

use super::each_supported;
use crate::cause::power::{self as cause, When};
use crate::config;
use crate::hal::{Alarm, Power, Rail, Result, Temperature, Unsupported};
use crate::prelude::*;
use crate::time::Instant;

/// No chip is rated for less, in degrees Celsius.
const COLDEST: i32 = -55;

#[inline(always)]
fn with_rails<'t>(t: &'t Context<'_>) -> Result<RefMut<'t, dyn Power>> {
    let power = t.power()?;
    if config::LATER_TESTS && power.rails().is_empty() {
        return Err(Unsupported("the power controller has no rails").into());
    }
    Ok(power)
}

register_test!(
    Test::new("power.rails", rails).about("Switches the rails on in order").on(&[Part::Power])
);

fn rails(t: &Context<'_>) -> Outcome {
    let mut power = with_rails(t)?;
    for index in 0..power.rails().len() {
        let start = Instant::now();
        power.enable_rail(index)?;
        let ramp = start.elapsed_nanos() / 1000;
        t.metric(&format!("{}_ramp", power.rails()[index].name), ramp, "us");
    }
    Ok(())
}

register_test!(
    Test::new("power.voltages", voltages)
        .about("Checks that each rail is within its limits")
        .on(&[Part::Power])
        .needs(&["power.rails"])
);

fn voltages(t: &Context<'_>) -> Outcome {
    let mut power = with_rails(t)?;
    each_supported(0..power.rails().len(), |index| {
        let (mv, Rail { name: rail, millivolts }) =
            (power.millivolts(index)?, &power.rails()[index]);
        let (min_mv, max_mv) = (*millivolts.start(), *millivolts.end());
        t.metric(rail, mv, "mV");
        if mv < min_mv {
            t.report(cause::RailLow { rail, mv, min_mv, max_mv });
        } else if mv > max_mv {
            t.report(cause::RailHigh { rail, mv, min_mv, max_mv });
        }
        Ok(())
    })
}

register_test!(
    Test::new("power.supply", supply)
        .about("Checks the flags for under-voltage and throttling")
        .on(&[Part::Power])
);

fn supply(t: &Context<'_>) -> Outcome {
    for Alarm { name, now } in t.power()?.alarms()? {
        t.report(cause::SupplyAlarm {
            alarm: name,
            when: if now { When::Now } else { When::Earlier },
        });
    }
    Ok(())
}

register_test!(
    Test::new("power.temperature", temperature)
        .about("Checks that the chip is below its limit")
        .on(&[Part::Power])
);

fn temperature(t: &Context<'_>) -> Outcome {
    let Temperature { celsius, limit } = t.power()?.temperature()?;
    t.metric("temperature", celsius, "C");
    ensure!(celsius < limit, cause::TooHot { celsius, limit });
    ensure!(!config::FULL_DIAGNOSIS || celsius >= COLDEST, cause::ImplausiblyCold { celsius });
    Ok(())
}
