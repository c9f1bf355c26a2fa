//! The event counters: that each counts, and that they reach past 32 bits.

use tock_registers::interfaces::Writeable;

use super::{instructions, known_loop, pmu};
use crate::cause::pmu as cause;
use crate::pmu::registers::{PMCNTENCLR_EL0, PMCNTENSET_EL0};
use crate::pmu::{Counter, Event, Levels, SAMPLES, Width};
use crate::prelude::*;

register_test!(
    Test::new("pmu.events", events)
        .about("Lists the events that the core offers, and counts a loop on every event counter")
        .needs(&["pmu.count"])
);

fn events(t: &Context<'_>) -> Outcome {
    if let Err(why) = pmu()?.inst_retired {
        skip!("{why}");
    }
    t.info(core::fmt::from_fn(|f| {
        f.write_str("offers: inst_retired")?;
        let mut offered = Event::COSTS.iter().filter(|event| event.offered().is_ok());
        offered.try_for_each(|event| write!(f, " {}", event.name))
    }));
    // Each starts from another value, in case two numbers reach the same counter.
    let start = |number: u8| u64::from(number) << 16;
    let all = (1 << Counter::event_counters()) - 1;
    let mut counts = [u64::MAX; 31];
    for _ in 0..SAMPLES {
        for number in 0..Counter::event_counters() {
            Counter::Event(number).prepare(Event::INST_RETIRED, Levels::El0AndEl1, start(number));
        }
        PMCNTENSET_EL0.set(all);
        known_loop::<1000>();
        PMCNTENCLR_EL0.set(all);
        for (number, count) in (0..Counter::event_counters()).zip(&mut counts) {
            *count = Counter::Event(number).read().min(*count);
        }
    }
    for (number, found) in (0..Counter::event_counters()).zip(counts) {
        let (counter, least) = (Counter::Event(number), start(number) + instructions(1000));
        // The writes that start and stop them count too.
        ensure!(
            (least..least + 20).contains(&found),
            cause::EventMiscount { counter: &counter, count: found, expected: least }
        );
    }
    t.metric("counters", Counter::event_counters(), "");
    Ok(())
}

register_test!(
    Test::new("pmu.wide", wide)
        .about("Takes an event counter past 32 bits three times, and loses no count")
        .needs(&["pmu.count", "pmu.overflow"])
);

fn wide(t: &Context<'_>) -> Outcome {
    const WRAPS: u64 = 3;
    const LEFT: u64 = 1000;
    /// For the code around the loop, and a handler.
    const SLACK: u64 = 5000;
    let pmu = pmu()?;
    if let Err(why) = pmu.inst_retired {
        skip!("{why}");
    } else if pmu.width == Width::Narrow {
        skip!("the event counters have 32 bits, and neither CHAIN nor an interrupt extends them");
    }
    let wrap = || {
        for _ in 0..WRAPS {
            // In place of the 2^32 instructions that would take it there.
            let counter = Counter::Event(0);
            counter.write((counter.read() | u64::from(u32::MAX)) - LEFT + 1);
            known_loop::<10_000>();
            // A stock QEMU sees a wrap only when the counter is touched.
            counter.read();
        }
    };
    let found = super::least(|| pmu.measure(wrap).1.inst_retired)?;
    let least = (WRAPS << 32) + instructions(10_000) - LEFT;
    t.metric("count", found, "");
    ensure!(
        (least - 100..least + SLACK).contains(&found),
        cause::WideMiscount { wraps: WRAPS, count: found, expected: least }
    );
    Ok(())
}
