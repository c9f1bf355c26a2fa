//! PMU: find the counters, and prove them on loops whose length is known.

mod control;
mod cores;
#[cfg(not(feature = "first-silicon"))]
mod extended;

use alloc::vec::Vec;
use core::arch::asm;

use crate::Stop;
use crate::cause::pmu as cause;
use crate::pmu::{Counter, Counts, MEANINGLESS_CPI, NoPmu, Pmu, SAMPLES, is_emulated};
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

/// Measures `known_loop` several times, and gives each counter's least, or why it has no count.
#[inline(always)]
fn count_loop<const ROUNDS: u16>(pmu: &Pmu) -> Counts {
    least_counts(&|| pmu.measure(known_loop::<ROUNDS>).1)
}

#[inline(never)]
fn least_counts(measure: &dyn Fn() -> Counts) -> Counts {
    let mut least = measure();
    for _ in 1..SAMPLES {
        let next = measure();
        for (least, next) in [
            (&mut least.pmicntr, next.pmicntr),
            (&mut least.inst_retired, next.inst_retired),
            (&mut least.cycles, next.cycles),
        ] {
            *least = least.and_then(|so_far| Ok(so_far.min(next?)));
        }
    }
    least
}

#[inline(never)]
fn pmu() -> Result<Pmu, Stop> {
    Pmu::detect().or_else(|why| skip!("{why}"))
}

/// A PMU that can count instructions.
#[inline(never)]
fn counting_pmu() -> Result<Pmu, Stop> {
    let pmu = pmu()?;
    pmu.counts_instructions().map(|()| pmu).or_else(|why| skip!("{why}"))
}

/// The cycle counter, and those that can count instructions.
#[inline(never)]
fn counters(pmu: &Pmu) -> Vec<Counter> {
    let mut counters = alloc::vec![Counter::Cycles];
    counters.extend(pmu.pmicntr.map(|()| Counter::Instructions));
    counters.extend(pmu.inst_retired.map(|()| Counter::Event(0)));
    counters
}

register_test!(
    Test::new("pmu.detect", detect)
        .about("Names the source of instruction counts, and sees it count")
);

fn detect(t: &Context<'_>) -> Outcome {
    if let Err(trapped @ NoPmu::Trapped) = Pmu::detect() {
        return Err(trapped.into());
    }
    let pmu = pmu()?;
    t.info(&pmu);
    match (pmu.pmicntr, pmu.inst_retired) {
        (Ok(()), _) => t.info("instructions counted by PMICNTR_EL0"),
        (Err(why), Ok(())) => t.info(format_args!("instructions counted by INST_RETIRED: {why}")),
        (Err(first), Err(second)) => {
            t.info(format_args!("instructions unavailable: {first}, and {second}"))
        }
    }
    if is_emulated() {
        t.info(MEANINGLESS_CPI);
    }
    let ((), counts) = pmu.measure(known_loop::<1000>);
    counts.cycles?;
    if pmu.counts_instructions().is_ok() {
        counts.instructions()?;
    }
    Ok(())
}

register_test!(
    Test::new("pmu.count", count)
        .about("Counts loops of known length exactly")
        .needs(&["pmu.detect"])
);

fn count(t: &Context<'_>) -> Outcome {
    let pmu = counting_pmu()?;
    let (short, long) = (count_loop::<1>(&pmu), count_loop::<50_000>(&pmu));
    t.metric("instructions", long.instructions()?, "");
    t.metric("cycles", long.cycles?, "");
    for (counted, expected) in
        [(short.instructions()?, instructions(1)), (long.instructions()?, instructions(50_000))]
    {
        ensure!(counted == expected, cause::Miscount { expected, count: counted });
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
    let counts = count_loop::<12_345>(&pmu);
    let (fixed, event) = (counts.pmicntr?, counts.inst_retired?);
    t.metric("pmicntr", fixed, "");
    t.metric("inst_retired", event, "");
    ensure!(fixed == event, cause::CountersDisagree { pmicntr: fixed, inst_retired: event });
    Ok(())
}
