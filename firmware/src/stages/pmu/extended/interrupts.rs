//! The overflow interrupt: how exact it is, and that samples taken by it tell the truth.

use core::arch::naked_asm;

use firstlight_protocol::Number;

use super::{counters, counting_pmu};
use crate::Stop;
use crate::cause::pmu as cause;
use crate::pmu::overflow::{self, Action, Armed, NoInterrupt};
use crate::pmu::sampler::{self, Sampler};
use crate::pmu::trigger::Trigger;
use crate::pmu::{self, Counter, SAMPLES};
use crate::prelude::*;
use crate::time::alarm;

/// A failure, unless the board or a known gap of an emulator explains it.
#[inline(never)]
fn skip_or_fail<T>(t: &Context<'_>, why: NoInterrupt) -> Result<T, Stop> {
    match why {
        NoInterrupt::NoLine => skip!("{why}"),
        // That is for cpu.interrupt to report.
        NoInterrupt::Silent(_) if !alarm::has_fired() => skip!("{why}, nor did the timer's"),
        NoInterrupt::Silent(_) if pmu::is_emulated() && t.board().name() != "linux,dummy-virt" => {
            skip!("{why}: QEMU's models of boards do not wire it as their device trees say")
        }
        NoInterrupt::Missed(Counter::Event(_)) if pmu::is_emulated() => {
            skip!("{why}: in a stock QEMU, an event counter's overflow does not interrupt")
        }
        _ => Err(why.into()),
    }
}

register_test!(
    Test::new("pmu.interrupt", interrupt)
        .about("Takes an overflow interrupt after N instructions, and reports its skid")
        .on(&[Part::Gic])
        .needs(&["pmu.count", "pmu.overflow"])
);

fn interrupt(t: &Context<'_>) -> Outcome {
    for counter in counters(&counting_pmu()?).into_iter().filter(|&it| it != Counter::Cycles) {
        let mut most = 0;
        for count in [1000, 1001, 30_000] {
            // A core may count the instruction that starts the counter. A count that is too high makes
            // one sample early.
            let mut skid = i64::MIN;
            for _ in 0..SAMPLES {
                if skid < -1 {
                    skid = Trigger::probe(counter, count).or_else(|why| skip_or_fail(t, why))?.skid;
                }
            }
            ensure!(
                skid >= -1,
                cause::InterruptEarly { counter: &counter, early: -skid, instructions: count }
            );
            most = most.max(skid);
        }
        let name =
            if counter == Counter::Instructions { "pmicntr_skid" } else { "inst_retired_skid" };
        t.metric(name, most, "");
    }
    Ok(())
}

/// The bytes of each of the two functions.
const PART_BYTES: u32 = 16;

macro_rules! part {
    ($name:ident, $rounds:literal) => {
        #[unsafe(naked)]
        extern "C" fn $name() {
            naked_asm!("mov x0, #{}", "0: subs x0, x0, #1", "b.ne 0b", "ret", const $rounds)
        }
    };
}
part!(three_parts, 60_000);
part!(one_part, 20_000);

register_test!(
    Test::new("pmu.profile", profile)
        .about("Samples two functions whose work is split 3:1")
        .on(&[Part::Gic])
        .needs(&["pmu.overflow"])
);

fn profile(t: &Context<'_>) -> Outcome {
    const PERIOD: u32 = 2000;
    const STACKS: usize = 16;
    // Where none are counted, as in QEMU without `-icount`, cycles are the host's time.
    counting_pmu()?;
    let Trigger { counter, .. } = Trigger::find(true).or_else(|why| skip_or_fail(t, why))?;
    t.info(format_args!("sampled on {counter}"));
    Sampler::start(counter, PERIOD, STACKS);
    // Unrolled, the calls would have a stack each.
    for _ in 0..core::hint::black_box(10) {
        three_parts();
        one_part();
    }
    let Some(Armed { action: Action::Sample(sampler), .. }) = overflow::disarm() else {
        unreachable!()
    };
    let samples_in = |part: extern "C" fn()| {
        let start = sampler::offset(part as usize);
        let inside =
            sampler.stacks.iter().filter(|(_, stack)| stack[0].wrapping_sub(start) < PART_BYTES);
        inside.map(|(count, _)| u64::from(count)).sum::<u64>()
    };
    let (larger, smaller) = (samples_in(three_parts), samples_in(one_part));
    if t.options().sample.is_some() {
        sampler.log("pmu.profile");
    }
    let all = larger + smaller;
    t.metric("samples", all, "");
    let share = Number::ratio(100 * larger, all, 2).ok_or(cause::NoSamples {})?;
    t.metric("share", share, "%");
    ensure!((100 * larger).abs_diff(75 * all) <= 2 * all, cause::SkewedSamples { percent: &share });
    Ok(())
}
