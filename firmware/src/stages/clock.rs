//! Clocks: lock each PLL, then measure the outputs and the reference.

use alloc::format;

use super::deviates;
use crate::hal::Clock;
use crate::prelude::*;
use crate::time::Instant;

const TOLERANCE_PER_MILLE: u64 = 5;

register_test!(
    Test::new("clock.plls", plls)
        .about("Locks each PLL")
        .on(&[Part::Clocks])
        .needs(&["power.rails"])
);

fn plls(t: &Context<'_>) -> Outcome {
    let mut clocks = t.clocks()?;
    for index in 0..clocks.outputs().len() {
        let start = Instant::now();
        let result = clocks.lock(index);
        let lock_time = start.elapsed_nanos() / 1000;
        match result {
            Ok(()) => t.metric(&format!("{}_lock", clocks.outputs()[index].name), lock_time, "us"),
            Err(why) => t.error(why),
        }
    }
    Ok(())
}

register_test!(
    Test::new("clock.rates", rates)
        .about("Measures each output against the reference")
        .on(&[Part::Clocks])
        .needs(&["clock.plls"])
);

fn rates(t: &Context<'_>) -> Outcome {
    let mut clocks = t.clocks()?;
    for index in 0..clocks.outputs().len() {
        check(t, clocks.outputs()[index], clocks.measure(index)?, "its PLL or divider is wrong");
    }
    Ok(())
}

register_test!(
    Test::new("clock.reference", reference)
        .about("Measures the reference against the generic timer")
        .on(&[Part::Clocks])
        .needs(&["power.rails"])
);

fn reference(t: &Context<'_>) -> Outcome {
    let mut clocks = t.clocks()?;
    check(
        t,
        clocks.reference(),
        clocks.measure_reference()?,
        "the oscillator or CNTFRQ_EL0 is wrong",
    );
    Ok(())
}

fn check(t: &Context<'_>, Clock { name, hz }: Clock, measured: u64, cause: &str) {
    t.metric(name, measured, "Hz");
    if deviates(measured, hz, TOLERANCE_PER_MILLE) {
        t.error(format_args!("clock {name} runs at {measured} Hz, expected {hz} Hz: {cause}"));
    }
}
