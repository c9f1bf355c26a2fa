//! Checks what the instruction counter counts, and how it and INST_RETIRED overflow.

use crate::board;
use crate::cpu::{End, Level, Snippet, run};
use crate::pmu::{self, filter::*, *};
use crate::tap::{self, check};

const PMU_INTERRUPT: u64 = 23;

/// Takes two instructions for each count in x0.
const LOOP: Snippet = snippet!("1: subs x0, x0, #1", "b.ne 1b");

pub fn check_all() {
    identity();
    exact_count();
    filters();
    resets();
    set_and_clear();
    overflow_interrupt();
    overflow_width();
}

fn identity() {
    let field = mrs!("id_aa64dfr1_el1") >> 36 & 0xf;
    let end = run(Level::El3, snippet!("mrs x0, pmicntr_el0"), [0; 2]).0;
    let expected = [End::Undefined, End::Returned][usize::from(field != 0)];
    check("icntr.exists_only_if_identified", end, expected);
    check("icntr.identified", field, 1);
    if field == 0 {
        tap::finish();
    }
}

fn exact_count() {
    // The loop, then RET and SVC, then the 11 instructions that pass the SVC on to EL3.
    const TAIL: u64 = 2 + 11;
    pmu::start(EL1);
    run(Level::El1, LOOP, [100_000, 0]);
    let expected = [200_000 + TAIL, 200_000 + TAIL, 0];
    check("icntr.counts_exactly", pmu::counts(), expected);

    pmu::start(EL1);
    msr!("pmcntenclr_el0", F0);
    run(Level::El1, LOOP, [1, 0]);
    check("icntr.stopped_by_f0", pmu::counts(), [0, 2 + TAIL, 0]);

    pmu::start(EL1);
    msr!("pmcr_el0", 0);
    run(Level::El1, LOOP, [1, 0]);
    check("icntr.stopped_by_pmcr", pmu::counts(), [0; 3]);
}

/// Checks that a loop is counted at these levels and no other.
fn check_counted_at(name: &str, expected: &[Level]) {
    use Level::*;
    const LEVELS: [Level; 7] = [El0, El1, El2, SecureEl0, SecureEl1, SecureEl2, El3];
    // Far more than the way there and back, some of which is counted too.
    const TURNS: u64 = 10_000;

    let counted = LEVELS.map(|level| {
        pmu::preload(0);
        run(level, LOOP, [TURNS, 0]);
        (mrs!("pmicntr_el0") >= 2 * TURNS).then_some(level)
    });
    let expected = LEVELS.map(|level| expected.contains(&level).then_some(level));
    check(format_args!("icntr.filter.{name}"), counted, expected);
}

fn filters() {
    use Level::*;
    let cases: [(_, _, &[Level]); 9] = [
        ("zero", 0, &[El0, El1, SecureEl0, SecureEl1, El3]),
        ("p", P, &[El0, SecureEl0]),
        ("u", U, &[El1, SecureEl1, El3]),
        ("nsk_nsu_m", NSK | NSU | M, &[SecureEl0, SecureEl1]),
        ("p_u_nsk", NOWHERE | NSK, &[El1]),
        ("p_u_nsu", NOWHERE | NSU, &[El0]),
        ("p_u_m", NOWHERE | M, &[El3]),
        ("p_u_nsh", NOWHERE | NSH, &[El2, SecureEl2]),
        ("p_u_nsh_sh", NOWHERE | NSH | SH, &[El2]),
    ];
    for (name, filter, levels) in cases {
        pmu::start(filter);
        check_counted_at(name, levels);
    }

    pmu::start(NSH);
    msr!("mdcr_el3", MDCR_EL3_ENPM2);
    check_counted_at("without_spme", &[El0, El1, El2]);
    msr!("mdcr_el2", mrs!("mdcr_el2") | MDCR_EL2_HPMD);
    check_counted_at("with_hpmd", &[El0, El1]);

    msr!("pmicfiltr_el0", u64::MAX);
    let fields = P | U | NSK | NSU | NSH | M | SH | INST_RETIRED;
    check("icntr.filter.fields", mrs!("pmicfiltr_el0"), fields);
}

fn resets() {
    pmu::start(NOWHERE);
    pmu::preload(7);
    msr!("pmcr_el0", PMCR_E | PMCR_P | PMCR_C);
    check("icntr.survives_pmcr_p_and_c", pmu::counts(), [7, 0, 0]);

    let zeroed = [F0, P0, C].map(|counter| {
        pmu::preload(7);
        msr!("pmzr_el0", counter);
        pmu::counts()
    });
    check("icntr.pmzr", zeroed, [[0, 7, 7], [7, 0, 7], [7, 7, 0]]);
}

fn set_and_clear() {
    macro_rules! check_pair {
        ($set:literal, $clear:literal) => {
            pmu::start(NOWHERE);
            msr!($clear, u64::MAX);
            msr!($set, F0);
            msr!($set, P0);
            let both = [mrs!($set), mrs!($clear)];
            msr!($clear, F0);
            let name = concat!("icntr.f0_in_", $set);
            check(name, (both, mrs!($set)), ([F0 | P0; 2], P0));
        };
    }
    check_pair!("pmcntenset_el0", "pmcntenclr_el0");
    check_pair!("pmintenset_el1", "pmintenclr_el1");
    check_pair!("pmovsset_el0", "pmovsclr_el0");

    pmu::start(NOWHERE);
    let line = || board::is_pending(PMU_INTERRUPT);
    msr!("pmovsset_el0", F0);
    let flagged = line();
    msr!("pmintenset_el1", F0);
    let enabled = line();
    msr!("pmovsclr_el0", F0);
    let levels = [flagged, enabled, line()];
    check("icntr.interrupt_line", levels, [false, true, false]);
}

fn overflow_interrupt() {
    board::enable_interrupt(PMU_INTERRUPT);
    let interrupt_after = |counter: u64, instructions: u64, code, x1| {
        pmu::start(EL1);
        msr!("pmcntenclr_el0", !counter);
        pmu::preload(instructions.wrapping_neg());
        msr!("pmintenset_el1", counter);
        (run(Level::El1, code, [0, x1]), mrs!("pmovsset_el0"))
    };
    let ruler = snippet!(ruler!());
    let long = snippet!("1: subs x1, x1, #1", "b.ne 1b", ruler!());
    let sleepy = snippet!(".arch armv8.7-a", "wfit x1", ruler!());

    for (name, counter) in [("icntr", F0), ("inst_retired", P0)] {
        for count in [1, 2, 77] {
            let got = interrupt_after(counter, count, ruler, 0);
            let name = format_args!("{name}.interrupts_after_{count}");
            check(name, got, ((End::Irq, count), counter));
        }
        let expected = ((End::Irq, 9), counter);
        let got = interrupt_after(counter, 2_000_009, long, 1_000_000);
        check(format_args!("{name}.interrupts_late_on"), got, expected);

        // A timer that kept firing in this second of sleep would take many minutes to get through.
        let wake = mrs!("cntvct_el0") + mrs!("cntfrq_el0");
        let got = interrupt_after(counter, 10, sleepy, wake);
        check(format_args!("{name}.interrupts_after_sleep"), got, expected);
    }
}

fn overflow_width() {
    let flags_after = |preload, pmcr| {
        pmu::start(EL1);
        msr!("pmcr_el0", PMCR_E | pmcr);
        pmu::preload(preload);
        run(Level::El1, LOOP, [100, 0]);
        mrs!("pmovsset_el0")
    };
    check("icntr.no_overflow_at_32", flags_after(0xffff_fff0, 0), P0);
    let flags = flags_after(u64::MAX - 15, PMCR_LP);
    check("icntr.overflow_at_64", flags, F0 | P0);
}
