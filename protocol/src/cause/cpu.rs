//! Causes in the cores, their exceptions and their timers.

use core::fmt::Display;

use super::Describe;

built_in! {
    CoreId { "core " {core: usize} " (MPIDR " {mpidr: u64 as hex} ")" }
    CoreAborted<'a> { {core: CoreId} ": " {cause: &'a dyn Describe} }

    CoreUnlisted (device_tree, core_unlisted) {
        "this core's affinity is " {mpidr: u64 as hex} ", and /cpus has no such core: wrong device tree?"
    }
    TooFewCores (core, too_few) {
        "the device tree has " {cores: usize} " of the " {expected: u32} " cores that are expected"
    }
    CoreUnstartable<'a> (core, unstartable) { {core: CoreId} " cannot be started: " {reason: &'a str as prose} }
    CoreDead<'a> (core, dead) { {core: CoreId} " did not start: " {reason: &'a str as prose} }
    CoreStuck (core, stuck) { {core: CoreId} " is still working after its time limit" }
    CoreNotStopped (core, not_stopped) { {core: CoreId} " did not stop" }
    CoreWrongClock (core, wrong_clock) {
        "core " {core: usize} " ran at " {first_hz: u64} " Hz and then at " {hz: u64}
        " Hz: its clock is wrong, or the timer's frequency in CNTFRQ_EL0 or the device tree is"
    }
    NoException<'a> (core, no_exception) { {trigger: &'a str} " raised no exception" }
    WrongException<'a> (core, wrong_exception) {
        {trigger: &'a str} " raised the wrong exception: " {syndrome: &'a dyn Display}
    }
    WrongFaultAddress<'a> (core, wrong_far) { {trigger: &'a str} " gave the wrong FAR, " {far: u64 as hex} }
    SimdCorrupted<'a> (core, simd_corrupted) {
        "q" {register: usize} " was " {before: &'a dyn Display} " before an exception, and "
        {after: &'a dyn Display} " after it"
    }
    TimerLate<'a> (timer, late) {
        {event: &'a str} " was due after " {due_us: u64} " us, and had not come after " {waited_ns: u64}
        " ns: " {register: &'a str} " reads " {read: u64 as hex}
    }
    WatchdogNotCounting (watchdog, not_counting) {
        "the watchdog had " {before_us: u32} " us left, and " {after_us: u32} " us after a wait of " {waited_us: u32} " us"
    }
    WatchdogNotFed (watchdog, not_fed) {
        "the watchdog had " {before_us: u32} " us left, and " {after_us: u32} " us after it was fed"
    }
    TimerEarly<'a> (timer, early) {
        {event: &'a str} " was due after " {due_us: u64} " us, and came after " {waited_ns: u64} " ns"
    }
}
