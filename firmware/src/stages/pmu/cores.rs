//! The counters of every core, one core after another.

use alloc::format;

use super::{counting_pmu, instructions, known_loop, pmu};
use crate::pmu::{Counter, Event, Levels, Pmu};
use crate::prelude::*;
use crate::stages::{deviates, on_each_core};
use crate::time::{self, Duration, Instant};

register_test!(
    Test::new("pmu.cores", cores)
        .about("Counts a loop of known length on every core")
        .needs(&["pmu.count"])
);

fn cores(t: &Context<'_>) -> Outcome {
    counting_pmu()?;
    let count = || Pmu::detect().map(|pmu| pmu.measure(known_loop::<1000>).1.instructions());
    on_each_core(t, false, count, |core, counted| {
        match counted.map_err(|why| format!("core {core}: {why}"))? {
            Ok(counted) if counted == instructions(1000) => {
                t.metric(&format!("core{core}"), counted, "")
            }
            Ok(counted) => t.error(format_args!(
                "core {core} counted a loop of {} instructions as {counted}",
                instructions(1000)
            )),
            Err(why) => t.error(format_args!("core {core}: {why}")),
        }
        Ok(())
    })
}

#[cfg(not(feature = "first-silicon"))]
register_test!(
    Test::new("pmu.cycles", cycles)
        .about("Counts a known loop's cycles on every core, and holds them to the generic timer")
        .needs(&["pmu.detect"])
);

const ROUNDS: u16 = 20_000;

/// This core's cycles for the known loop, and in a second: left alone, and read all the time. Each is
/// the best of a few tries, since firmware or a hypervisor may take the core away.
fn cycles_here() -> Result<[u64; 3], alloc::string::String> {
    let pmu = Pmu::detect().map_err(|why| format!("{why}"))?;
    let of_loop = pmu.measure(known_loop::<ROUNDS>).1.cycles.map_err(|why| format!("{why}"))?;
    let window = time::stretched(Duration::from_micros(100)).min(Duration::from_millis(2));
    let (counter, mut rates) = (Counter::Cycles, [0; 2]);
    for turn in 0..6 {
        counter.prepare(Event::CPU_CYCLES, Levels::El0AndEl1, 0);
        counter.start();
        let (end, start, first) = (Instant::after(window), Instant::now(), counter.read());
        while Instant::now() < end {
            (turn % 2 == 1).then(|| counter.read());
            known_loop::<250>();
        }
        let (cycles, nanos) = (counter.read().saturating_sub(first), start.elapsed_nanos());
        rates[turn % 2] = rates[turn % 2].max(cycles.saturating_mul(1_000_000_000) / nanos.max(1));
    }
    Ok([of_loop, rates[0], rates[1]])
}

fn cycles(t: &Context<'_>) -> Outcome {
    pmu()?;
    on_each_core(t, false, cycles_here, |core, found| {
        match found {
            // Each round needs the one before it, and no core takes more than four branches a cycle.
            Ok([of_loop, ..]) if of_loop < u64::from(ROUNDS) / 4 => {
                t.error(format_args!("core {core} counted {of_loop} cycles in {ROUNDS} rounds"))
            }
            Ok([_, alone, read]) if deviates(read, alone, 50) => t.error(format_args!(
                "core {core} counts {alone} cycles a second by the timer, and {read} while it is read"
            )),
            Ok([of_loop, _, read]) => {
                t.metric(&format!("core{core}"), of_loop, "");
                t.metric(&format!("core{core}_rate"), read, "Hz");
            }
            Err(why) => t.error(format_args!("core {core}: {why}")),
        }
        Ok(())
    })
}
