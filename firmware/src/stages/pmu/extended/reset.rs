//! Resetting the counters.

use tock_registers::interfaces::{ReadWriteable, Writeable};

use super::{counters, pmu};
use crate::cause::pmu::WrongReset;
use crate::pmu::Counter;
use crate::pmu::registers::{Control, PMCR_EL0, system_registers};
use crate::prelude::*;

system_registers! {
    PMZR_EL0: () = "S3_3_C9_C13_4";
}

register_test!(
    Test::new("pmu.reset", reset)
        .about("Checks that each way to reset counters resets the right ones")
        .needs(&["pmu.stop"])
);

fn reset(_: &Context<'_>) -> Outcome {
    const VALUE: u64 = 12_345;
    let pmu = pmu()?;
    let counters = counters(&pmu);
    let check = |register: &str, reset: &dyn Fn(), resets: Counter| -> Outcome {
        counters.iter().for_each(|counter| counter.write(VALUE));
        reset();
        for &counter in &counters {
            let (found, expected) = (counter.read(), if counter == resets { 0 } else { VALUE });
            ensure!(
                found == expected,
                WrongReset { register, counter: &counter, count: found, expected }
            );
        }
        Ok(())
    };
    check("PMCR_EL0.P", &|| PMCR_EL0.modify(Control::P::SET), Counter::Event(0))?;
    check("PMCR_EL0.C", &|| PMCR_EL0.modify(Control::C::SET), Counter::Cycles)?;
    for &counter in counters.iter().filter(|_| pmu.pmicntr.is_ok()) {
        check("PMZR_EL0", &|| PMZR_EL0.set(counter.mask()), counter)?;
    }
    Ok(())
}
