//! Clocks: lock each PLL, then try the gates, and measure the outputs, the reference and each core's clock.

use alloc::format;
use core::ops::RangeInclusive;

use aarch64_cpu::registers::{CNTFRQ_EL0, Readable};

use super::{deviates, each_supported, on_each_core};
use crate::cause::clock::{self as cause, ClockRate};
use crate::cause::cpu::CoreWrongClock;
use crate::cause::pmu::CyclesNotCounting;
use crate::hal::{Clock, Unsupported};
use crate::pmu::{Counter, Event, Levels, Pmu};
use crate::prelude::*;
use crate::time::{self, Duration, Instant};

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
            Err(why) if why.is::<Unsupported>() => return Err(why.into()),
            Err(why) => t.report(why),
        }
    }
    Ok(())
}

register_test!(
    Test::new("clock.gates", gates)
        .about("Checks that each gate stops its clock and passes it")
        .on(&[Part::Clocks])
        .needs(&["clock.plls"])
);

fn gates(t: &Context<'_>) -> Outcome {
    let mut clocks = t.clocks()?;
    each_supported(0..clocks.outputs().len(), |index| {
        let clock = clocks.outputs()[index].name;
        let (was_open, mut passes) = clocks.look_past_gate(index)?;
        // A gate that is open already has a running block behind it, and is left alone.
        if !was_open {
            ensure!(!passes, cause::GateStuckOpen { clock });
            clocks.ungate(index)?;
            passes = clocks.look_past_gate(index)?.1;
            clocks.gate(index)?;
        }
        ensure!(passes, cause::GateStuckClosed { clock });
        Ok(())
    })
}

register_test!(
    Test::new("clock.rates", rates)
        .about("Measures each output against the reference")
        .on(&[Part::Clocks])
        .needs(&["clock.plls"])
);

fn rates(t: &Context<'_>) -> Outcome {
    let mut clocks = t.clocks()?;
    each_supported(0..clocks.outputs().len(), |index| {
        let (measured, clock) = (clocks.measure(index), clocks.outputs()[index]);
        t.info(format_args!("{} is set to {} Hz", clock.name, clock.hz));
        if let Some(rate) = out_of_tolerance(t, clock, measured?) {
            t.report(cause::PllWrongRate { rate });
        }
        Ok(())
    })
}

register_test!(
    Test::new("clock.reference", reference)
        .about("Measures the reference against the generic timer")
        .on(&[Part::Clocks])
        .needs(&["power.rails"])
);

fn reference(t: &Context<'_>) -> Outcome {
    let (clock, measured) = t.clocks()?.measure_reference()?;
    let Some(rate) = out_of_tolerance(t, clock, measured) else { return Ok(()) };
    // The device tree overrides CNTFRQ_EL0. If that explains nearly all of the error, the tree is wrong.
    let (stated_hz, cntfrq_hz) = (time::frequency(), CNTFRQ_EL0.get());
    let by_cntfrq = measured.saturating_mul(cntfrq_hz) / stated_hz;
    match by_cntfrq.abs_diff(clock.hz) < measured.abs_diff(clock.hz) / 10 {
        true => Err(cause::TimerMisstated { stated_hz, cntfrq_hz }.into()),
        false => Err(cause::OscillatorWrongRate { rate }.into()),
    }
}

register_test!(
    Test::new("clock.cores", cores).about("Measures each core's clock against the generic timer")
);

/// What a core's clock can be, from an FPGA prototype's up.
const CORE_HZ: RangeInclusive<u64> = 100_000..=10_000_000_000;

fn cores(t: &Context<'_>) -> Outcome {
    Pmu::detect().or_else(|why| skip!("{why}"))?;
    on_each_core(t, false, two_rates, |core, rates| {
        let [Some(short), Some(long)] = rates else {
            t.report(CyclesNotCounting { core });
            return Ok(());
        };
        t.metric(&format!("core{core}"), long, "Hz");
        if !CORE_HZ.contains(&long) || deviates(short, long, 50) {
            t.report(CoreWrongClock { core, first_hz: short, hz: long });
        }
        Ok(())
    })
}

/// This core's clock, measured for a short time and for a longer one. Under a hypervisor or an emulator,
/// starting and stopping the counter take long, so while the two differ, both times are made longer.
fn two_rates() -> [Option<u64>; 2] {
    if Pmu::detect().is_err() {
        return [None; 2];
    }
    let (mut microseconds, mut short) = (100, core_hz(100));
    loop {
        microseconds *= 4;
        let long = core_hz(microseconds);
        let is_in_doubt = |(short, long)| CORE_HZ.contains(&long) && deviates(short, long, 50);
        if microseconds > 50_000 || !short.zip(long).is_some_and(is_in_doubt) {
            return [short, long];
        }
        short = long;
    }
}

/// This core's cycles in a second, counted for a while by the timer. The best of a few
/// tries, since firmware or a hypervisor may take the core away, and its cycles are not counted.
fn core_hz(microseconds: u64) -> Option<u64> {
    // A slow prototype needs longer for the same precision, but this is time spent, not a limit.
    let shortest = Duration::from_micros(microseconds);
    let window = time::stretched(shortest).min(16 * shortest);
    let once = || {
        Counter::Cycles.prepare(Event::CPU_CYCLES, Levels::El0AndEl1, 0);
        let (end, start) = (Instant::after(window), Instant::now());
        Counter::Cycles.start();
        while Instant::now() < end {}
        Counter::Cycles.stop();
        let (nanos, cycles) = (start.elapsed_nanos(), Counter::Cycles.read());
        Some(cycles.saturating_mul(1_000_000_000) / nanos.max(1)).filter(|&hz| hz != 0)
    };
    (0..3).filter_map(|_| once()).max()
}

/// Logs a clock's rate, and returns it as evidence if it is out of tolerance.
fn out_of_tolerance(t: &Context<'_>, clock: Clock, hz: u64) -> Option<ClockRate<'static>> {
    t.metric(clock.name, hz, "Hz");
    let rate = ClockRate { clock: clock.name, hz, expected_hz: clock.hz };
    deviates(hz, clock.hz, TOLERANCE_PER_MILLE).then_some(rate)
}
