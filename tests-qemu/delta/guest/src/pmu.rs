//! The PMU's bits, and the state from which each check starts.

/// Counters, in the set and clear registers: event counter 0, cycles, and instructions.
pub const P0: u64 = 1;
pub const C: u64 = 1 << 31;
pub const F0: u64 = 1 << 32;

pub const PMCR_E: u64 = 1;
pub const PMCR_P: u64 = 1 << 1;
pub const PMCR_C: u64 = 1 << 2;
pub const PMCR_LP: u64 = 1 << 7;

pub const MDCR_TPM: u64 = 1 << 6;
pub const MDCR_EL3_ENPM2: u64 = 1 << 7;
pub const MDCR_EL3_SPME: u64 = 1 << 17;
pub const MDCR_EL2_HPMD: u64 = 1 << 17;

pub const INST_RETIRED: u64 = 8;

pub mod filter {
    pub const P: u64 = 1 << 31;
    pub const U: u64 = 1 << 30;
    pub const NSK: u64 = 1 << 29;
    pub const NSU: u64 = 1 << 28;
    pub const NSH: u64 = 1 << 27;
    pub const M: u64 = 1 << 26;
    pub const SH: u64 = 1 << 24;
    /// Non-secure EL1 alone.
    pub const EL1: u64 = P | U | NSK;
    pub const NOWHERE: u64 = P | U;
}

/// Starts PMICNTR_EL0, and INST_RETIRED on counter 0, from zero and with nothing trapped above EL1.
pub fn start(filter: u64) {
    msr!("pmcntenclr_el0", u64::MAX);
    msr!("pmintenclr_el1", u64::MAX);
    msr!("pmovsclr_el0", u64::MAX);
    msr!("mdcr_el3", MDCR_EL3_ENPM2 | MDCR_EL3_SPME);
    msr!("mdcr_el2", mrs!("pmcr_el0") >> 11 & 0x1f);
    msr!("pmuserenr_el0", 0);
    msr!("pmuacr_el1", 0);
    msr!("pmicfiltr_el0", filter);
    msr!("pmevtyper0_el0", filter | INST_RETIRED);
    msr!("pmccfiltr_el0", filter);
    preload(0);
    msr!("pmcr_el0", PMCR_E);
    msr!("pmcntenset_el0", F0 | P0);
}

pub fn preload(value: u64) {
    msr!("pmicntr_el0", value);
    msr!("pmevcntr0_el0", value);
    msr!("pmccntr_el0", value);
}

/// The instruction counter, event counter 0 and the cycle counter.
pub fn counts() -> [u64; 3] {
    [mrs!("pmicntr_el0"), mrs!("pmevcntr0_el0"), mrs!("pmccntr_el0")]
}
