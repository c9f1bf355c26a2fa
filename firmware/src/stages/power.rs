//! Power: bring the rails up one after another, then measure each.

use alloc::format;

use super::deviates;
use crate::prelude::*;
use crate::time::Instant;

const TOLERANCE_PERCENT: u64 = 5;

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
        .about("Checks that each rail is within 5 % of its voltage")
        .on(&[Part::Power])
        .needs(&["power.rails"])
);

fn voltages(t: &Context<'_>) -> Outcome {
    let mut power = t.power()?;
    for index in 0..power.rails().len() {
        let (rail, measured) = (power.rails()[index], power.millivolts(index)?);
        t.metric(rail.name, measured, "mV");
        if deviates(measured.into(), rail.millivolts.into(), 10 * TOLERANCE_PERCENT) {
            let (name, nominal) = (rail.name, rail.millivolts);
            let side = if measured < nominal { "low" } else { "high" };
            t.error(format_args!("rail {name} is {side}: {measured} mV, expected {nominal} mV +/- {TOLERANCE_PERCENT} %"));
        }
    }
    Ok(())
}
