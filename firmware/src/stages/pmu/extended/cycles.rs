//! The cycle counter of every core, one core after another.

use alloc::format;

use super::{count_loop, known_loop, pmu};
use crate::cause::harness::OnCore;
use crate::cause::{Cause, pmu as cause};
use crate::pmu::{Counter, Event, Levels, Pmu, SAMPLES};
use crate::prelude::*;
use crate::stages::on_each_core;
use crate::time::Instant;

register_test!(
    Test::new("pmu.cycles", cycles)
        .about("Counts a known loop's cycles on every core, left alone and while it is read")
        .needs(&["pmu.detect"])
);

const ROUNDS: u16 = 20_000;

/// What one core's cycle counter did.
struct Cycles {
    /// For `ROUNDS` of the known loop.
    of_loop: u64,
    /// For a longer run of it, while the counter is left alone.
    alone: u64,
    /// For the same run, while the counter is read many times.
    read: u64,
    /// In a second, by the generic timer.
    rate: u64,
}

fn cycles_here() -> Result<Cycles, Cause> {
    let pmu = Pmu::detect()?;
    let of_loop = count_loop::<ROUNDS>(&pmu).cycles?;
    let (counter, mut least, mut rate) = (Counter::Cycles, [u64::MAX; 2], 0);
    for turn in 0..2 * SAMPLES {
        counter.prepare(Event::CPU_CYCLES, Levels::El0AndEl1, 0);
        counter.start();
        let (start, first) = (Instant::now(), counter.read());
        for _ in 0..100 {
            (turn % 2 == 1).then(|| counter.read());
            known_loop::<500>();
        }
        let (cycles, nanos) = (counter.read().saturating_sub(first), start.elapsed_nanos());
        least[turn % 2] = least[turn % 2].min(cycles);
        // Firmware or a hypervisor may take the core away, and its cycles are not counted.
        rate = rate.max(cycles.saturating_mul(1_000_000_000) / nanos.max(1));
    }
    Ok(Cycles { of_loop, alone: least[0], read: least[1], rate })
}

fn cycles(t: &Context<'_>) -> Outcome {
    pmu()?;
    on_each_core(t, false, cycles_here, |core, found| {
        match found {
            // Each round needs the one before it, and no core takes more than four branches a cycle.
            Ok(Cycles { of_loop, .. }) if of_loop < u64::from(ROUNDS) / 4 => {
                t.report(cause::TooFewCycles { core, cycles: of_loop, rounds: ROUNDS })
            }
            // Reads may add any number of cycles, as a hypervisor traps them, but take none away.
            Ok(Cycles { alone, read, .. }) if read < alone - alone / 4 => {
                t.report(cause::ReadsLoseCycles { core, expected: alone, cycles: read })
            }
            Ok(Cycles { of_loop, rate, .. }) => {
                t.metric(&format!("core{core}"), of_loop, "");
                t.metric(&format!("core{core}_rate"), rate, "Hz");
            }
            Err(why) => t.report(OnCore { core, cause: &why }),
        }
        Ok(())
    })
}
