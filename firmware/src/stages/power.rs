//! Power: bring the rails up one after another, then measure them, and ask what has gone wrong.

use alloc::format;

use super::each_supported;
use crate::hal::{Alarm, Rail, Temperature};
use crate::prelude::*;
use crate::time::Instant;

register_test!(
    Test::new("power.rails", rails).about("Switches the rails on in order").on(&[Part::Power])
);

fn rails(t: &Context<'_>) -> Outcome {
    let mut power = t.power()?;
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
    let mut power = t.power()?;
    each_supported(0..power.rails().len(), |index| {
        let (measured, Rail { name, millivolts }) =
            (power.millivolts(index)?, &power.rails()[index]);
        t.metric(name, measured, "mV");
        if !millivolts.contains(&measured) {
            let (low, high) = (millivolts.start(), millivolts.end());
            let side = if measured < *low { "low" } else { "high" };
            t.error(format_args!(
                "rail {name} is {side}: {measured} mV, expected {low} to {high} mV"
            ));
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
        t.error(format_args!(
            "the board reports {name} {}",
            if now { "now" } else { "since it was switched on" }
        ));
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
    ensure!(celsius < limit, "the chip is at {celsius} C, and its limit is {limit} C");
    Ok(())
}
