//! Checks which levels may read and write the counters.

use crate::cpu::{End, Level, Snippet, run};
use crate::pmu::{self, *};
use crate::tap::check;
use Access::*;

const EN: u64 = 1;
const CR: u64 = 1 << 2;
const ER: u64 = 1 << 3;
const UEN: u64 = 1 << 4;
const IR: u64 = 1 << 5;
const TID: u64 = 1 << 6;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Access {
    Traps(u64),
    ReadsZero,
    ReadOnly,
    Full,
    /// None of those: how the read and the write ended.
    Odd(End, End),
}

/// How to read a register, and how to change it from its value in `fill`.
type Register = (Snippet, Snippet);

macro_rules! register {
    ($name:literal) => {
        register!($name, $name, "xzr")
    };
    ($name:literal, $change:literal, $value:literal) => {
        (snippet!(concat!("mrs x0, ", $name)), snippet!(concat!("msr ", $change, ", ", $value)))
    };
}

const COUNTER: Register = register!("pmicntr_el0");
const FILTER: Register = register!("pmicfiltr_el0");
const ENABLE: Register = register!("pmcntenset_el0", "pmcntenclr_el0", "x0");
const FLAG: Register = register!("pmovsset_el0", "pmovsclr_el0", "x0");
const INTERRUPT: Register = register!("pmintenset_el1", "pmintenclr_el1", "x0");
const USER_ACCESS: Register = register!("pmuacr_el1");
const CYCLES: Register = register!("pmccntr_el0");
const EVENTS: Register = register!("pmevcntr0_el0");
const SELECTED: Register = register!("pmxevcntr_el0");

/// Gives every register above a value other than zero, with F0 alone in those that have it.
fn fill() {
    pmu::start(filter::NOWHERE);
    pmu::preload(7);
    msr!("pmcr_el0", 0);
    msr!("pmselr_el0", 0);
    msr!("pmcntenclr_el0", !F0);
    msr!("pmovsset_el0", F0);
    msr!("pmintenset_el1", F0);
    msr!("pmuacr_el1", F0);
}

/// Finds out what `level` can do with a register once `configure` has run.
fn access(level: Level, (read, write): Register, configure: impl Fn()) -> Access {
    fill();
    configure();
    let before = read(0, 0);
    let (read_end, value) = run(level, read, [0; 2]);
    let (write_end, _) = run(level, write, [F0, 0]);
    let changed = read(0, 0) != before;
    match (read_end, write_end, changed) {
        (End::Trapped(el), _, false) if write_end == read_end => Traps(el),
        (End::Returned, End::Returned, false) if value == 0 => ReadsZero,
        (End::Returned, End::Returned, false) if value == before => ReadOnly,
        (End::Returned, End::Returned, true) if value == before => Full,
        _ => Odd(read_end, write_end),
    }
}

fn grant(user_enable: u64, counters: u64) {
    msr!("pmuserenr_el0", user_enable);
    msr!("pmuacr_el1", counters);
}

pub fn check_all() {
    from_el0();
    older_counters_from_el0();
    other_registers_from_el0();
    higher_levels();
}

fn from_el0() {
    for (name, user_enable, counters, registers, bits) in [
        ("closed", 0, F0, Traps(1), Traps(1)),
        ("en_is_not_enough", EN, F0, Traps(1), ReadsZero),
        ("not_granted", UEN, !F0, ReadsZero, ReadsZero),
        ("read_only", UEN | IR, F0, ReadOnly, ReadOnly),
        ("open", UEN | CR | ER, F0, Full, Full),
    ] {
        let got = [COUNTER, FILTER, ENABLE, FLAG]
            .map(|register| access(Level::El0, register, || grant(user_enable, counters)));
        let expected = [registers, registers, bits, bits];
        check(format_args!("el0.icntr.{name}"), got, expected);
    }
}

fn older_counters_from_el0() {
    for (name, user_enable, counters, cycles, events) in [
        ("closed", 0, C | P0, Traps(1), Traps(1)),
        ("en_ignores_pmuacr", EN | CR | ER, 0, Full, Full),
        ("cycles_granted", UEN, C, Full, ReadsZero),
        ("events_granted", UEN, P0, ReadsZero, Full),
        ("cycles_read_only", UEN | CR, C | P0, ReadOnly, Full),
        ("events_read_only", UEN | ER, C | P0, Full, ReadOnly),
    ] {
        let got = [CYCLES, EVENTS, SELECTED]
            .map(|register| access(Level::El0, register, || grant(user_enable, counters)));
        let expected = [cycles, events, events];
        check(format_args!("el0.older.{name}"), got, expected);
    }
}

fn other_registers_from_el0() {
    let attempt = |code, user_enable| {
        fill();
        grant(user_enable, F0 | C);
        run(Level::El0, code, [u64::MAX, 0]).0
    };
    let expected = [End::Returned, End::Trapped(1)];
    let ends = [EN, UEN].map(|bits| attempt(snippet!("mrs x0, pmcr_el0"), bits));
    check("el0.uen_does_not_cover_pmcr", ends, expected);
    let ends = [UEN, UEN | TID].map(|bits| attempt(snippet!("mrs x0, pmceid0_el0"), bits));
    check("el0.tid_traps_pmceid", ends, expected);

    for (name, user_enable, end, counts) in [
        ("closed", 0, End::Trapped(1), [7, 7, 7]),
        ("en", EN, End::Returned, [7, 0, 0]),
        ("granted", UEN, End::Returned, [0, 7, 0]),
        ("read_only", UEN | IR, End::Returned, [7, 7, 0]),
    ] {
        let got = attempt(snippet!("msr pmzr_el0, x0"), user_enable);
        let name = format_args!("el0.pmzr.{name}");
        check(name, (got, pmu::counts()), (end, counts));
    }
}

fn higher_levels() {
    const OPEN: u64 = MDCR_EL3_ENPM2;
    for (name, level, el3, el2, registers, bits) in [
        ("open", Level::El1, OPEN, 0, Full, Full),
        ("no_enpm2", Level::SecureEl1, 0, 0, Traps(3), ReadsZero),
        ("no_enpm2", Level::El2, 0, 0, Traps(3), ReadsZero),
        ("no_enpm2", Level::El3, 0, 0, Full, Full),
        ("el3_tpm", Level::El2, OPEN | MDCR_TPM, 0, Traps(3), Traps(3)),
        ("el2_tpm", Level::El1, 0, MDCR_TPM, Traps(2), Traps(2)),
        ("el2_tpm", Level::El2, OPEN, MDCR_TPM, Full, Full),
    ] {
        let configure = || {
            msr!("mdcr_el3", el3);
            msr!("mdcr_el2", mrs!("mdcr_el2") | el2);
        };
        let got = [COUNTER, FILTER, USER_ACCESS, ENABLE, FLAG, INTERRUPT]
            .map(|register| access(level, register, configure));
        let expected = [registers, registers, registers, bits, bits, bits];
        check(format_args!("controls.{name}.{level:?}"), got, expected);
    }
}
