//! Uses of the PMU that go wrong, and workloads whose counts are known.

use core::arch::{asm, naked_asm};
use core::hint::black_box;

use firstlight_firmware::pmu::{Counter, Event, Levels, Pmu};
use firstlight_firmware::prelude::*;
use firstlight_firmware::time::Duration;

fn sabotaged(sabotage: fn()) -> Outcome {
    Pmu::detect()?.measure(sabotage).1.instructions()?;
    Ok(())
}

register_test!(Test::new("ext.pmu.wrong.nested", |_| sabotaged(|| {
    Pmu::detect().unwrap().measure(|| ());
})));

register_test!(Test::new("ext.pmu.wrong.disabled", |_| sabotaged(|| {
    // SAFETY: it only stops the counters.
    unsafe { asm!("msr pmcr_el0, xzr") }
})));

fn diagnosed(event: Event, levels: Levels) -> Outcome {
    Pmu::detect()?;
    let counter = Counter::Event(2);
    counter.prepare(event, levels, 0);
    counter.start();
    sled();
    ensure!(counter.read() != 0, "{}", counter.diagnose());
    Ok(())
}

register_test!(Test::new("ext.pmu.wrong.filter", |_| diagnosed(Event::INST_RETIRED, Levels::El0)));
register_test!(Test::new("ext.pmu.wrong.event", |_| diagnosed(Event::BR_MIS_PRED, Levels::El1)));

register_test!(Test::new("ext.pmu.full_heap", |_| {
    loop {
        rounds(1);
        core::mem::forget(black_box(alloc::vec![1_u8; 256]));
    }
}));

/// Takes 1,002 instructions a round.
#[unsafe(naked)]
extern "C" fn rounds(count: u64) {
    naked_asm!("0: .rept 1000", "nop", ".endr", "subs x0, x0, #1", "b.ne 0b", "ret")
}

register_test!(Test::new("ext.pmu.repeat", |t| {
    let mut pmu = Pmu::detect()?;
    pmu.watch(Event::CPU_CYCLES)?;
    let mut lengths = [30, 10, 50, 20, 40].into_iter().cycle();
    let runs = pmu.repeat(5, || rounds(lengths.next().unwrap()));
    let (instructions, cycles) = (runs.instructions?, runs.events[0].1?);
    t.metric("minimum", instructions.minimum, "");
    t.metric("median", instructions.median, "");
    t.metric("maximum", instructions.maximum, "");
    t.metric("cpu_cycles", cycles.median, "");
    Ok(())
}));

register_test!(
    Test::new("ext.pmu.long", |t| {
        t.timed(|| rounds(9_000_000));
        Ok(())
    })
    .limit(Duration::from_secs(20))
);

#[unsafe(naked)]
extern "C" fn sled() {
    naked_asm!(".rept 2000", "nop", ".endr", "ret")
}

#[inline(never)]
fn calls_sled() {
    sled();
    black_box(());
}

register_test!(Test::new("ext.pmu.sled", |_| {
    calls_sled();
    Ok(())
}));

register_test!(Test::new("ext.pmu.sled_again", |_| {
    calls_sled();
    Ok(())
}));
