//! Causes in the PMU. A `counter` is the name of its register.

use core::fmt::Display;

choices! {
    /// What EL0 can do with a counter.
    Access {
        Trapped trapped "trapped",
        WritesTrapped writes_trapped "readable, with writes trapped",
        Zero zero "read as zero",
        ReadOnly read_only "read-only",
        Open open "readable and writable",
        Illegal illegal "nothing that the architecture allows",
    }
    /// A counter's bit in PMUACR_EL1.
    Grant {
        Clear clear " and its bit in PMUACR_EL1 clear",
        Set set " and its bit in PMUACR_EL1 set",
    }
}

built_in! {
    PmuAbsent (pmu, absent) { "the core has no PMUv3 (ID_AA64DFR0_EL1.PMUVer is " {version: u64 as hex} ")" }
    PmuTrapped (pmu, trapped) { "PMCR_EL0 traps to a higher level: clear MDCR_EL3.TPM, MDCR_EL2.TPM and TPMCR" }
    NoInstructionCounter (pmu, no_pmicntr) { "the core has no PMICNTR_EL0 (ID_AA64DFR1_EL1.PMICNTR is 0)" }
    Withheld (pmu, withheld) {
        "a higher exception level withholds PMICNTR_EL0: set MDCR_EL3.EnPM2, SCR_EL3.FGTEn2 and its bits in \
         HDFGRTR2_EL2 and HDFGWTR2_EL2"
    }
    NoEventCounter (pmu, no_counter) { "the PMU has no event counter (PMCR_EL0.N is 0): see MDCR_EL2.HPMN" }
    NoEvent (pmu, no_event) {
        "the PMU does not offer event " {event: u16 as hex2} " (its bit in PMCEID0_EL0 or PMCEID1_EL0 is 0)"
    }
    CountersInUse (pmu, in_use) { "every event counter is in use" }
    CounterTaken<'a> (pmu, in_use) { "the sample or stop_after option is using " {counter: &'a dyn Display} }
    PmuDisabled<'a> (pmu, disabled) { {counter: &'a dyn Display} " does not advance: PMCR_EL0.E is 0" }
    CounterDisabled<'a> (pmu, disabled) {
        {counter: &'a dyn Display} " does not advance: its bit in PMCNTENSET_EL0 is 0"
    }
    Filtered<'a> (pmu, filtered) {
        {counter: &'a dyn Display} " does not advance: its filter is " {filter: u64 as hex}
        ", whose P or NSK leaves out EL1"
    }
    Prohibited<'a> (pmu, prohibited) {
        {counter: &'a dyn Display} " does not advance, though it is enabled and not filtered: " {rule: &'a str as prose}
    }
    InterruptUnavailable<'a> (pmu, interrupt_unavailable) { {reason: &'a str as prose} }
    CyclesNotCounting (pmu, not_counting) { "the cycle counter of core " {core: usize} " does not count" }
    NotExtended<'a> (pmu, overflowed) { {counter: &'a dyn Display} " overflowed, and could not be extended" }
    Miscount (pmu, miscount) { "a loop of " {expected: u64} " instructions was counted as " {count: u64} }
    CoreMiscount (pmu, miscount) {
        "core " {core: usize} " counted a loop of " {expected: u64} " instructions as " {count: u64}
    }
    EventMiscount<'a> (pmu, miscount) {
        {counter: &'a dyn Display} " came to " {count: u64} ", and should be at " {expected: u64}
    }
    WideMiscount (pmu, miscount) {
        "after " {wraps: u64} " wraps the count is " {count: u64 as hex} ", and should be about "
        {expected: u64 as hex}
    }
    CountersDisagree (pmu, counters_disagree) {
        "PMICNTR_EL0 counted " {pmicntr: u64} " instructions, and INST_RETIRED " {inst_retired: u64}
    }
    TooFewCycles (pmu, too_few_cycles) {
        "core " {core: usize} " counted " {cycles: u64} " cycles in " {rounds: u16} " rounds"
    }
    ReadsLoseCycles (pmu, reads_lose_cycles) {
        "core " {core: usize} " counts " {expected: u64} " cycles for a loop, and only " {cycles: u64}
        " while it is read"
    }
    NotStopped<'a> (pmu, not_stopped) {
        {register: &'a str} " stopped " {counter: &'a dyn Display} " at " {expected: u64}
        ", and it went on to " {count: u64}
    }
    WrongReset<'a> (pmu, wrong_reset) {
        "after " {register: &'a str} ", " {counter: &'a dyn Display} " reads " {count: u64} ", not " {expected: u64}
    }
    FlagNotSet<'a> (pmu, flag_not_set) { {counter: &'a dyn Display} " wrapped, and its overflow flag stayed clear" }
    FlagStuck<'a> (pmu, flag_stuck) { "PMOVSCLR_EL0 does not clear the flag of " {counter: &'a dyn Display} }
    FlagSpurious<'a> (pmu, flag_spurious) { {counter: &'a dyn Display} " did not wrap, and its overflow flag is set" }
    WrongFilter<'a> (pmu, wrong_filter) {
        "filtered to " {levels: &'a dyn Display} ", " {counter: &'a dyn Display} " counted " {short: u64} ", and "
        {long: u64} " with 20000 more instructions at EL0 and 200 more at EL1"
    }
    WrongAccess<'a> (pmu, wrong_el0_access) {
        "with PMUSERENR_EL0 " {pmuserenr: u64 as hex} {grant: Option<Grant>} ", " {counter: &'a dyn Display}
        " should be " {expected: Access} " at EL0, and is " {access: Access}
    }
    El0Exception<'a> (core, el0_exception) { "a loop at EL0 ended with: " {syndrome: &'a dyn Display} }
    InterruptSilent (pmu, no_interrupt) { "the PMU's interrupt, INTID " {intid: u32} ", never came" }
    InterruptMissed<'a> (pmu, no_interrupt) {
        {counter: &'a dyn Display} " overflowed, and raised no interrupt within " {instructions: u64} " instructions"
    }
    InterruptEarly<'a> (pmu, early_interrupt) {
        {counter: &'a dyn Display} " interrupted " {early: i64} " early of " {instructions: u64} " instructions"
    }
    NoSamples (pmu, no_samples) { "no sample fell in either function" }
    SkewedSamples<'a> (pmu, skewed_samples) {
        "three parts of four have " {percent: &'a dyn Display} " % of the samples"
    }
}
