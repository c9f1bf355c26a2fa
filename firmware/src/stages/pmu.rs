//! PMU: find the counters, and prove them on a loop whose length is known.

use alloc::format;
use core::arch::asm;

use super::on_each_core;
use crate::Stop;
use crate::pmu::{Pmu, Uncounted};
use crate::prelude::*;

/// Runs exactly `instructions(ROUNDS)` instructions.
#[inline(always)]
fn known_loop<const ROUNDS: u16>() {
    // SAFETY: changes only the register that it declares, and the flags.
    unsafe {
        asm!("mov {left}, #{rounds}", "0: subs {left}, {left}, #1", "b.ne 0b",
             left = out(reg) _, rounds = const ROUNDS, options(nomem, nostack));
    }
}

const fn instructions(rounds: u64) -> u64 {
    2 * rounds + 1
}

fn pmu() -> Result<Pmu, Stop> {
    Pmu::detect().or_else(|why| skip!("{why}"))
}

register_test!(
    Test::new("pmu.detect", detect)
        .about("Names the source of instruction counts, and sees it count")
);

fn detect(t: &Context<'_>) -> Outcome {
    let pmu = pmu()?;
    t.info(pmu);
    match (pmu.pmicntr, pmu.inst_retired) {
        (Ok(()), _) => t.info("instructions counted by PMICNTR_EL0"),
        (Err(why), Ok(())) => t.info(format_args!("instructions counted by INST_RETIRED: {why}")),
        (Err(first), Err(second)) => {
            t.info(format_args!("instructions unavailable: {first}, and {second}"))
        }
    }
    let ((), counts) = pmu.measure(known_loop::<1000>);
    ensure!(
        counts.cycles != Err(Uncounted::Stalled),
        "PMCCNTR_EL0 is enabled, and does not advance"
    );
    ensure!(
        counts.instructions() != Err(Uncounted::Stalled),
        "the instruction counter is enabled, and does not advance"
    );
    Ok(())
}

register_test!(
    Test::new("pmu.count", count)
        .about("Counts loops of known length exactly")
        .needs(&["pmu.detect"])
);

fn count(t: &Context<'_>) -> Outcome {
    let pmu = pmu()?;
    if let Err(why) = pmu.pmicntr.or(pmu.inst_retired) {
        skip!("{why}");
    }
    let (short, long) = (pmu.measure(known_loop::<1>).1, pmu.measure(known_loop::<50_000>).1);
    t.metric("instructions", long.instructions()?, "");
    t.metric("cycles", long.cycles?, "");
    for (counted, expected) in
        [(short.instructions()?, instructions(1)), (long.instructions()?, instructions(50_000))]
    {
        ensure!(counted == expected, "a loop of {expected} instructions was counted as {counted}");
    }
    Ok(())
}

register_test!(
    Test::new("pmu.agree", agree)
        .about("Counts one loop by both PMICNTR_EL0 and INST_RETIRED")
        .needs(&["pmu.count"])
);

fn agree(t: &Context<'_>) -> Outcome {
    let pmu = pmu()?;
    if let Err(why) = pmu.pmicntr.and(pmu.inst_retired) {
        skip!("{why}");
    }
    let ((), counts) = pmu.measure(known_loop::<12_345>);
    let (fixed, event) = (counts.pmicntr?, counts.inst_retired?);
    t.metric("pmicntr", fixed, "");
    t.metric("inst_retired", event, "");
    ensure!(fixed == event, "PMICNTR_EL0 counted {fixed} instructions, and INST_RETIRED {event}");
    Ok(())
}

register_test!(
    Test::new("pmu.overflow", overflow)
        .about("Checks that a measurement notices overflow")
        .needs(&["pmu.detect"])
);

fn overflow(_: &Context<'_>) -> Outcome {
    let pmu = pmu()?;
    let ((), counts) = pmu.measure_from(100_u64.wrapping_neg(), known_loop::<10_000>);
    for (name, usable, count) in [
        ("PMICNTR_EL0", pmu.pmicntr, counts.pmicntr),
        ("PMEVCNTR0_EL0", pmu.inst_retired, counts.inst_retired),
        ("PMCCNTR_EL0", Ok(()), counts.cycles),
    ] {
        let flagged = count == Err(Uncounted::Overflowed);
        ensure!(
            flagged || usable.is_err(),
            "{name} started 100 below its limit, and its overflow flag stayed clear"
        );
    }
    Ok(())
}

register_test!(
    Test::new("pmu.stop", stop)
        .about("Checks that a stopped counter stays still")
        .needs(&["pmu.detect"])
);

fn stop(_: &Context<'_>) -> Outcome {
    let pmu = pmu()?;
    pmu.measure(known_loop::<100>);
    let stopped = pmu.readings();
    known_loop::<1000>();
    let later = pmu.readings();
    ensure!(later == stopped, "the counters were stopped at {stopped:?}, and went on to {later:?}");
    Ok(())
}

register_test!(
    Test::new("pmu.cores", cores)
        .about("Counts a loop of known length on every core")
        .needs(&["pmu.count"])
);

fn cores(t: &Context<'_>) -> Outcome {
    let pmu = pmu()?;
    if let Err(why) = pmu.pmicntr.or(pmu.inst_retired) {
        skip!("{why}");
    }
    let count = || Pmu::detect().map(|pmu| pmu.measure(known_loop::<1000>).1);
    on_each_core(t, false, count, |core, counts| {
        let counts = counts.map_err(|why| format!("core {core}: {why}"))?;
        match (counts.instructions(), counts.cycles) {
            (Ok(counted), Ok(_)) if counted == instructions(1000) => {
                t.metric(&format!("core{core}"), counted, "")
            }
            (Ok(counted), Ok(_)) => t.error(format_args!(
                "core {core} counted a loop of {} instructions as {counted}",
                instructions(1000)
            )),
            (Err(why), _) | (_, Err(why)) => t.error(format_args!("core {core}: {why}")),
        }
        Ok(())
    })
}
