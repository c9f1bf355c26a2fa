//! Counts the instructions, cycles and other events of a piece of code, with the core's PMU.
//!
//! ```no_run
//! use firstlight_firmware::pmu::Pmu;
//! use firstlight_firmware::prelude::*;
//!
//! fn count_a_sum(t: &Context<'_>) -> Outcome {
//!     let (sum, counts) = Pmu::detect()?.measure(|| (1..=100).map(core::hint::black_box).sum::<u32>());
//!     ensure!(sum == 5050, "the sum is {sum}");
//!     t.metric("instructions", counts.instructions()?, "");
//!     Ok(())
//! }
//! ```

pub(crate) mod backtrace;
mod counter;
mod emulation;
mod error;
mod event;
mod measure;
pub(crate) mod overflow;
pub(crate) mod registers;
mod repeat;
pub(crate) mod sampler;
pub(crate) mod stop_after;
mod together;
pub(crate) mod trigger;

use alloc::vec::Vec;
use core::fmt;

pub use counter::{Counter, Levels};
pub(crate) use emulation::MEANINGLESS_CPI;
pub use emulation::is_emulated;
pub use error::{NoPmu, Uncounted};
pub use event::Event;
use firstlight_boot::abort::Abort;
use firstlight_boot::recovery::{abort, catch};
pub use firstlight_protocol::Summary;
pub use measure::Counts;
use registers::*;
pub use repeat::Runs;
use tock_registers::interfaces::{Readable, Writeable};
pub use together::{CoreCounts, together};

/// On silicon, and under a hypervisor, one count of instructions can be too high. A count that has
/// to be exact is the least of up to this many.
pub(crate) const SAMPLES: usize = 8;

/// The PMUVer from which event counters have 64 bits.
const PMU_V3P5: u64 = 6;

/// A count, or why there is none.
pub type Count = Result<u64, Uncounted>;

/// How event counters come to 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// They have them.
    Native,
    /// Two count together, through the event CHAIN.
    Chained,
    /// The overflow interrupt counts their wraps. Its handler's instructions are counted too.
    Interrupt,
    /// They do not: an overflow is an error.
    Narrow,
}

/// This core's PMU, set up to measure.
#[derive(Clone, Debug)]
pub struct Pmu {
    /// PMUVer.
    pub(crate) version: u64,
    /// Whether PMICNTR_EL0 can be used.
    pub pmicntr: Result<(), Uncounted>,
    /// Whether INST_RETIRED can be used.
    pub inst_retired: Result<(), Uncounted>,
    /// How its event counters come to 64 bits.
    pub width: Width,
    /// The event counters that are free to use, from number 0.
    event_counters: u8,
    events: Vec<Event>,
}

/// Whether `access` completes. What a higher level traps, it hands back as an exception.
pub(crate) fn is_untrapped(access: fn()) -> bool {
    // SAFETY: a register access owns nothing.
    match unsafe { catch(access) } {
        Ok(()) => true,
        Err(Abort::Exception(_)) => false,
        Err(other) => abort(other),
    }
}

impl Pmu {
    /// Finds out what this core's PMU has, and leaves it enabled, with every counter stopped. It lets
    /// interrupts in.
    #[inline(never)]
    pub fn detect() -> Result<Self, NoPmu> {
        let version = ID_AA64DFR0_EL1.read(DebugFeatures0::PMUVER);
        if matches!(version, 0 | 0xf) {
            return Err(NoPmu::Absent(version));
        } else if !is_untrapped(|| PMCR_EL0.set(PMCR_EL0.get())) {
            return Err(NoPmu::Trapped);
        }
        let taken = overflow::taken();
        let pmicntr = if ID_AA64DFR1_EL1.read(DebugFeatures1::PMICNTR) == 0 {
            Err(Uncounted::NoInstructionCounter)
        } else if taken == Some(Counter::Instructions) {
            Err(Uncounted::Taken(Counter::Instructions))
        } else {
            // The enable bit of a counter that is withheld reads as 0. That shows most traps without
            // taking one, which a higher level may not survive.
            Counter::Instructions.start();
            let usable = PMCNTENSET_EL0.get() & Counter::Instructions.mask() != 0
                && is_untrapped(|| PMICNTR_EL0.set(PMICNTR_EL0.get()));
            usable.then_some(()).ok_or(Uncounted::Withheld)
        };
        let others = !taken.map_or(0, Counter::mask);
        PMCNTENCLR_EL0.set(others);
        PMINTENCLR_EL1.set(others);
        let long = version >= PMU_V3P5;
        PMCR_EL0.write(Control::E::SET + Control::LC::SET + Control::LP.val(long.into()));

        let event_counters = match taken {
            Some(Counter::Event(last)) => last,
            _ => Counter::event_counters(),
        };
        let inst_retired = match (event_counters, taken) {
            (0, Some(counter @ Counter::Event(_))) => Err(Uncounted::Taken(counter)),
            (0, _) => Err(Uncounted::NoEventCounter),
            _ => Event::INST_RETIRED.offered(),
        };
        let width = match long {
            true => Width::Native,
            false if event_counters >= 2 && Event::CHAIN.offered().is_ok() => Width::Chained,
            false if overflow::connect().is_ok() => Width::Interrupt,
            false => Width::Narrow,
        };
        Ok(Self { version, pmicntr, inst_retired, width, event_counters, events: Vec::new() })
    }

    /// Whether instructions can be counted at all.
    pub fn counts_instructions(&self) -> Result<(), Uncounted> {
        self.pmicntr.or(self.inst_retired)
    }

    /// Has every measurement count this event too.
    pub fn watch(&mut self, event: Event) -> Result<(), Uncounted> {
        event.offered()?;
        // The first is kept for INST_RETIRED.
        let needed = (self.events.len() + 2) * usize::from(self.counters_for_an_event());
        if needed > self.event_counters.into() {
            return Err(Uncounted::NoRoom);
        }
        self.events.push(event);
        Ok(())
    }

    fn counters_for_an_event(&self) -> u8 {
        if self.width == Width::Chained { 2 } else { 1 }
    }
}

/// Its version, and its event counters.
impl fmt::Display for Pmu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.version {
            4 => f.write_str("PMUv3p1"),
            5 | 6 => write!(f, "PMUv3p{}", self.version - 1),
            7..=9 => write!(f, "PMUv3p{}", self.version),
            _ => f.write_str("PMUv3"),
        }?;
        let width = match self.width {
            Width::Native => "64 bits",
            Width::Chained => "32 bits, chained in pairs",
            Width::Interrupt => "32 bits, extended by the overflow interrupt",
            Width::Narrow => "32 bits, which cannot be extended",
        };
        write!(f, " with {} event counters of {width}", Counter::event_counters())
    }
}
