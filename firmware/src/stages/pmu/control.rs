//! Stopping the counters, and what happens at their limits.

use tock_registers::interfaces::{ReadWriteable, Writeable};

use super::{counters, known_loop, pmu};
use crate::cause::pmu as cause;
use crate::pmu::registers::{Control, PMCR_EL0, PMOVSCLR_EL0};
use crate::pmu::{Counter, Event, Levels};
use crate::prelude::*;

/// Counts a loop of 2,001 instructions, from `value`.
#[inline(never)]
fn run_from(counter: Counter, value: u64) {
    counter.prepare(Event::INST_RETIRED, Levels::El0AndEl1, value);
    counter.start();
    known_loop::<1000>();
    counter.stop();
}

register_test!(
    Test::new("pmu.stop", stop)
        .about("Checks that a stopped counter stays still")
        .needs(&["pmu.detect"])
);

fn stop(_: &Context<'_>) -> Outcome {
    for counter in counters(&pmu()?) {
        let stays_still = |register: &str| -> Outcome {
            let stopped = counter.read();
            known_loop::<1000>();
            let later = counter.read();
            ensure!(
                later == stopped,
                cause::NotStopped { register, counter: &counter, expected: stopped, count: later }
            );
            Ok(())
        };
        run_from(counter, 0);
        stays_still("PMCNTENCLR_EL0")?;
        counter.start();
        PMCR_EL0.modify(Control::E::CLEAR);
        stays_still("PMCR_EL0.E")?;
        PMCR_EL0.modify(Control::E::SET);
    }
    Ok(())
}

register_test!(
    Test::new("pmu.overflow", overflow)
        .about("Checks that the overflow flag is set by a wrap, and only then, and can be cleared")
        .needs(&["pmu.detect"])
);

fn overflow(_: &Context<'_>) -> Outcome {
    for counter in counters(&pmu()?) {
        run_from(counter, 100_u64.wrapping_neg());
        ensure!(counter.has_overflowed(), cause::FlagNotSet { counter: &counter });
        PMOVSCLR_EL0.set(counter.mask());
        ensure!(!counter.has_overflowed(), cause::FlagStuck { counter: &counter });
        // A wide counter passes 32 bits without a flag.
        run_from(counter, if counter.is_narrow() { 0 } else { (1 << 32) - 100 });
        ensure!(!counter.has_overflowed(), cause::FlagSpurious { counter: &counter });
    }
    Ok(())
}
