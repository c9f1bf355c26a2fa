//! Why there is no PMU, or no count.

use firstlight_protocol::error_with_cause;

use super::Counter;
use crate::cause::{Describe, Writer, pmu as cause};

/// The core has no PMU that can be used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NoPmu {
    /// It has no PMUv3, and this in ID_AA64DFR0_EL1.PMUVer.
    Absent(u64),
    /// PMCR_EL0 traps to a higher level.
    Trapped,
}
error_with_cause!(NoPmu);

impl Describe for NoPmu {
    fn describe(&self, writer: &mut Writer<'_>) {
        match *self {
            Self::Absent(version) => cause::PmuAbsent { version }.describe(writer),
            Self::Trapped => cause::PmuTrapped {}.describe(writer),
        }
    }
}

/// Why there is no count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Uncounted {
    /// The core has no PMICNTR_EL0.
    NoInstructionCounter,
    /// A higher exception level withholds PMICNTR_EL0.
    Withheld,
    /// The PMU has no event counter.
    NoEventCounter,
    /// Every event counter is in use.
    NoRoom,
    /// The PMU does not offer the event with this number.
    NoEvent(u16),
    /// The `sample` or `stop_after` option is using the counter.
    Taken(Counter),
    /// PMCR_EL0.E is 0.
    Disabled(Counter),
    /// The counter's bit in PMCNTENSET_EL0 is 0.
    Stopped(Counter),
    /// The counter has this filter, which leaves out EL1.
    Filtered(Counter, u64),
    /// The counter is enabled and not filtered, and still does not advance.
    Prohibited {
        /// The counter.
        counter: Counter,
    },
    /// The counter overflowed, and could not be extended.
    Overflowed(Counter),
}
error_with_cause!(Uncounted);

impl Describe for Uncounted {
    fn describe(&self, writer: &mut Writer<'_>) {
        match self {
            Self::NoInstructionCounter => cause::NoInstructionCounter {}.describe(writer),
            Self::Withheld => cause::Withheld {}.describe(writer),
            Self::NoEventCounter => cause::NoEventCounter {}.describe(writer),
            Self::NoRoom => cause::CountersInUse {}.describe(writer),
            &Self::NoEvent(event) => cause::NoEvent { event }.describe(writer),
            Self::Taken(counter) => cause::CounterTaken { counter }.describe(writer),
            Self::Disabled(counter) => cause::PmuDisabled { counter }.describe(writer),
            Self::Stopped(counter) => cause::CounterDisabled { counter }.describe(writer),
            &Self::Filtered(ref counter, filter) => {
                cause::Filtered { counter, filter }.describe(writer)
            }
            Self::Prohibited { counter } => {
                cause::Prohibited { counter, rule: counter.prohibition() }.describe(writer);
            }
            Self::Overflowed(counter) => cause::NotExtended { counter }.describe(writer),
        }
    }
}
