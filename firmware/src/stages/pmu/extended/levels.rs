//! What the counters make of EL0, and what EL0 can do to them.

use core::arch::asm;

use firstlight_protocol::syndrome::Syndrome;
use tock_registers::interfaces::Writeable;

use super::el0::code;
use super::{counters, counting_pmu, least, pmu};
use crate::Stop;
use crate::cause::pmu::{self as cause, Access, Grant};
use crate::pmu::registers::system_registers;
use crate::pmu::{Counter, Event, Levels, Pmu, Uncounted, is_untrapped};
use crate::prelude::*;

tock_registers::register_bitfields![u64, pub UserEnable [EN 0, CR 2, ER 3, UEN 4, IR 5]];

system_registers! {
    PMUSERENR_EL0: UserEnable::Register = "pmuserenr_el0";
    PMUACR_EL1: () = "S3_0_C9_C14_4";
}

register_test!(
    Test::new("pmu.filter", filter)
        .about("Counts loops at EL0 and at EL1 under each filter")
        .needs(&["pmu.count"])
);

/// Counts two instructions for each round, at EL0 and at EL1, and the way there and back.
#[inline(never)]
fn count_loops(counter: Counter, levels: Levels, at_el0: u64, at_el1: u64) -> Result<u64, Stop> {
    counter.prepare(Event::INST_RETIRED, levels, 0);
    counter.start();
    let ended = code!("0: subs x0, x0, #1", "b.ne 0b").run(at_el0);
    // SAFETY: changes only the register that it declares, and the flags.
    unsafe { asm!("0: subs {0}, {0}, #1", "b.ne 0b", inout(reg) at_el1 => _, options(nostack)) };
    counter.stop();
    if let Err(syndrome) = ended {
        return Err(cause::El0Exception { syndrome: &syndrome }.into());
    }
    Ok(counter.read())
}

fn filter(t: &Context<'_>) -> Outcome {
    for counter in counters(&counting_pmu()?) {
        for (levels, expected) in [
            (Levels::El0AndEl1, 20_200),
            (Levels::El0, 20_000),
            (Levels::El1, 200),
            (Levels::Nowhere, 0),
        ] {
            // Which level an exception is counted at varies, so only the difference is exact.
            let short = least(|| count_loops(counter, levels, 1, 1))?;
            let long = least(|| count_loops(counter, levels, 10_001, 101))?;
            let more = long.wrapping_sub(short).cast_signed();
            let right = match counter {
                Counter::Cycles => (long == 0) == (levels == Levels::Nowhere),
                _ => more == expected && (long == 0 || levels != Levels::Nowhere),
            };
            if !right {
                let levels = &format_args!("{levels:?}");
                t.report(cause::WrongFilter { levels, counter: &counter, short, long });
            }
        }
    }
    Ok(())
}

macro_rules! read_and_write {
    ($register:literal) => {
        (code!(concat!("mrs x30, ", $register)), code!(concat!("msr ", $register, ", x0")))
    };
}

/// Tries a read and a write at EL0. `grant` is only evidence.
#[inline(never)]
fn expect(t: &Context<'_>, counter: Counter, enable: u64, grant: Option<Grant>, expected: Access) {
    const OLD: u64 = 7;
    const NEW: u64 = 9;
    let (read, write) = match counter {
        Counter::Instructions => read_and_write!("S3_3_C9_C4_0"),
        Counter::Cycles => read_and_write!("pmccntr_el0"),
        Counter::Event(_) => read_and_write!("pmevcntr0_el0"),
    };
    counter.write(OLD);
    PMUSERENR_EL0.set(enable);
    // KVM passes a forbidden access on as an undefined instruction.
    let is_trap =
        |why: Syndrome| matches!(why.class(), Syndrome::TRAPPED_REGISTER | Syndrome::UNDEFINED);
    let [read, write] = [read.run(0), write.run(NEW)].map(|it| it.map_err(is_trap));
    PMUSERENR_EL0.set(0);
    let found = match (read, write, counter.read()) {
        (Err(true), Err(true), OLD) => Access::Trapped,
        (Ok(OLD), Err(true), OLD) => Access::WritesTrapped,
        (Ok(0), Ok(_), OLD) => Access::Zero,
        (Ok(OLD), Ok(_), OLD) => Access::ReadOnly,
        (Ok(OLD), Ok(_), NEW) => Access::Open,
        _ => Access::Illegal,
    };
    if found != expected {
        t.report(cause::WrongAccess {
            pmuserenr: enable,
            grant,
            counter: &counter,
            expected,
            access: found,
        });
    }
}

/// The bit of PMUSERENR_EL0 that is about reading this counter.
fn read_bit(counter: Counter) -> u64 {
    match counter {
        Counter::Instructions => UserEnable::IR::SET.value,
        Counter::Cycles => UserEnable::CR::SET.value,
        Counter::Event(_) => UserEnable::ER::SET.value,
    }
}

register_test!(
    Test::new("pmu.el0_enable", el0_enable)
        .about("Reads and writes the counters at EL0 under PMUSERENR_EL0")
        .needs(&["pmu.stop"])
);

fn el0_enable(t: &Context<'_>) -> Outcome {
    for counter in counters(&pmu()?) {
        // Only a grant opens the instruction counter.
        let unless_new =
            |access| if counter == Counter::Instructions { Access::Trapped } else { access };
        expect(t, counter, 0, None, Access::Trapped);
        expect(t, counter, read_bit(counter), None, unless_new(Access::WritesTrapped));
        expect(t, counter, UserEnable::EN::SET.value, None, unless_new(Access::Open));
    }
    Ok(())
}

register_test!(
    Test::new("pmu.el0_grant", el0_grant)
        .about("Reads and writes the counters at EL0 under PMUACR_EL1")
        .needs(&["pmu.el0_enable"])
);

fn el0_grant(t: &Context<'_>) -> Outcome {
    let (pmu, by_grant) = (pmu()?, UserEnable::UEN::SET.value);
    if !has_grants(&pmu) {
        skip!("PMUACR_EL1 is absent or withheld: it comes with PMUv3p9");
    }
    for counter in counters(&pmu) {
        PMUACR_EL1.set(!counter.mask());
        expect(t, counter, by_grant, Some(Grant::Clear), Access::Zero);
        PMUACR_EL1.set(counter.mask());
        let granted = Some(Grant::Set);
        expect(t, counter, 0, granted, Access::Trapped);
        expect(t, counter, by_grant | read_bit(counter), granted, Access::ReadOnly);
        expect(t, counter, by_grant, granted, Access::Open);
    }
    PMUACR_EL1.set(0);
    Ok(())
}

/// Whether the PMU has PMUACR_EL1, which came with PMUv3p9.
fn has_grants(pmu: &Pmu) -> bool {
    pmu.pmicntr.is_ok()
        || (pmu.version >= 9
            && pmu.pmicntr == Err(Uncounted::NoInstructionCounter)
            && is_untrapped(|| PMUACR_EL1.set(0)))
}
