//! One counter, for those who drive it themselves.

use core::fmt;

use firstlight_boot::without_interrupts;
use tock_registers::interfaces::{Readable, Writeable};

use super::registers::*;
use super::{Event, Uncounted};

/// The bits of a filter that leave out Secure EL1, EL0, and (if it differs from P) Non-secure EL1.
const P: u64 = 1 << 31;
const U: u64 = 1 << 30;
const NSK: u64 = 1 << 29;

/// A counter of the core that uses it. One that the core lacks raises an exception.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// PMICNTR_EL0.
    Instructions,
    /// PMCCNTR_EL0.
    Cycles,
    /// The event counter of this number.
    Event(u8),
}

/// Where a counter counts, in either security state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
#[expect(missing_docs, reason = "they name exception levels")]
pub enum Levels {
    El0AndEl1 = 0,
    El0 = P,
    El1 = U,
    Nowhere = P | U,
}

/// Runs `access` on the registers of an event counter. A handler may select another.
fn selected<T>(number: u8, access: impl FnOnce() -> T) -> T {
    without_interrupts(|| {
        PMSELR_EL0.set(number.into());
        access()
    })
}

impl Counter {
    /// How many event counters this level may use.
    pub fn event_counters() -> u8 {
        PMCR_EL0.read(Control::N).to_le_bytes()[0]
    }

    /// Its bit in every set and clear register.
    pub fn mask(self) -> u64 {
        1 << match self {
            Self::Instructions => 32,
            Self::Cycles => 31,
            Self::Event(number) => number,
        }
    }

    /// Stops it, and makes it ready to count from `value`. Only an event counter heeds `event`.
    #[inline(never)]
    pub fn prepare(self, event: Event, levels: Levels, value: u64) {
        self.stop();
        let filter = levels as u64;
        match self {
            Self::Instructions => PMICFILTR_EL0.set(filter),
            Self::Cycles => PMCCFILTR_EL0.set(filter),
            Self::Event(n) => selected(n, || PMXEVTYPER_EL0.set(filter | u64::from(event.number))),
        }
        self.write(value);
        PMOVSCLR_EL0.set(self.mask());
    }

    /// Lets it count.
    pub fn start(self) {
        PMCNTENSET_EL0.set(self.mask());
    }

    /// Holds it still.
    pub fn stop(self) {
        PMCNTENCLR_EL0.set(self.mask());
    }

    /// Its value.
    #[inline(never)]
    pub fn read(self) -> u64 {
        match self {
            Self::Instructions => PMICNTR_EL0.get(),
            Self::Cycles => PMCCNTR_EL0.get(),
            Self::Event(number) => selected(number, || PMXEVCNTR_EL0.get()),
        }
    }

    /// Sets its value, or as many bits of that as it has.
    #[inline(never)]
    pub fn write(self, value: u64) {
        let value = if self.is_narrow() { value & u64::from(u32::MAX) } else { value };
        match self {
            Self::Instructions => PMICNTR_EL0.set(value),
            Self::Cycles => PMCCNTR_EL0.set(value),
            Self::Event(number) => selected(number, || PMXEVCNTR_EL0.set(value)),
        }
    }

    /// Whether it has only 32 bits.
    pub fn is_narrow(self) -> bool {
        matches!(self, Self::Event(_)) && !PMCR_EL0.is_set(Control::LP)
    }

    /// Its overflow flag.
    pub fn has_overflowed(self) -> bool {
        PMOVSCLR_EL0.get() & self.mask() != 0
    }

    /// Why it does not advance at EL1, given that it does not.
    pub fn diagnose(self) -> Uncounted {
        self.obstacle(PMCNTENSET_EL0.get()).unwrap_or(Uncounted::Prohibited { counter: self })
    }

    /// What this level can see that keeps it from counting, while the `enabled` counters run.
    #[inline(never)]
    pub(super) fn obstacle(self, enabled: u64) -> Option<Uncounted> {
        let filter = match self {
            Self::Instructions => PMICFILTR_EL0.get(),
            Self::Cycles => PMCCFILTR_EL0.get(),
            Self::Event(number) => selected(number, || PMXEVTYPER_EL0.get()),
        };
        let [low, high, ..] = filter.to_le_bytes();
        if !PMCR_EL0.is_set(Control::E) {
            Some(Uncounted::Disabled(self))
        } else if enabled & self.mask() == 0 {
            Some(Uncounted::Stopped(self))
        } else if filter & (P | NSK) != 0 {
            Some(Uncounted::Filtered(self, filter))
        } else if let Self::Event(_) = self {
            Event::new(u16::from_le_bytes([low, high]), "").offered().err()
        } else {
            None
        }
    }

    /// The causes that EL1 cannot read.
    pub(super) fn prohibition(self) -> &'static str {
        match self {
            Self::Cycles => "in the Secure state, MDCR_EL3.SCCD has to be 0",
            _ => {
                "in the Secure state MDCR_EL3.SPME has to be 1, and before Armv8.4 the chip has to \
                 assert NIDEN"
            }
        }
    }
}

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Instructions => f.write_str("PMICNTR_EL0"),
            Self::Cycles => f.write_str("PMCCNTR_EL0"),
            Self::Event(number) => write!(f, "PMEVCNTR{number}_EL0"),
        }
    }
}
