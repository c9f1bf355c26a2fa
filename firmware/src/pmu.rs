//! Counts the instructions and cycles that a piece of code takes.

mod registers;

use core::arch::asm;
use core::fmt;
use core::mem::{ManuallyDrop, MaybeUninit};

use registers::*;

use tock_registers::interfaces::{Readable, Writeable};

/// The number of the event INST_RETIRED.
const INST_RETIRED: u64 = 0x08;
/// The filter that counts at EL1 and EL0, in either security state.
const EL1_AND_EL0: u64 = 0;
/// The PMUVer from which event counters have 64 bits.
const PMU_V3P5: u64 = 6;

/// The core has no PMUv3.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the core has no PMUv3 (ID_AA64DFR0_EL1.PMUVer is {0:#x})")]
pub struct NoPmu(u64);

/// Why there is no count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum Uncounted {
    #[error("the core has no PMICNTR_EL0 (ID_AA64DFR1_EL1.PMICNTR is 0)")]
    NoInstructionCounter,
    #[error("a higher exception level withholds PMICNTR_EL0 (PMCNTENSET_EL0.F0 does not stick)")]
    Withheld,
    #[error("the PMU has no event counter (PMCR_EL0.N is 0)")]
    NoEventCounter,
    #[error("the PMU does not offer INST_RETIRED (PMCEID0_EL0 bit 8 is 0)")]
    NoEvent,
    #[error("the counter did not advance")]
    Stalled,
    #[error("the counter overflowed")]
    Overflowed,
}

/// A count, or why there is none.
pub type Count = Result<u64, Uncounted>;

/// What each counter made of one piece of code, without the measurement's own share.
#[derive(Clone, Copy, Debug)]
pub struct Counts {
    /// Instructions, by PMICNTR_EL0.
    pub pmicntr: Count,
    /// Instructions, by INST_RETIRED on an event counter.
    pub inst_retired: Count,
    /// Cycles, by PMCCNTR_EL0.
    pub cycles: Count,
}

impl Counts {
    /// Instructions, by the best counter that there is.
    pub fn instructions(&self) -> Count {
        match self.pmicntr {
            Err(Uncounted::NoInstructionCounter | Uncounted::Withheld) => self.inst_retired,
            count => count,
        }
    }
}

/// This core's PMU, set up to measure.
#[derive(Clone, Copy, Debug)]
pub struct Pmu {
    version: u64,
    /// Whether PMICNTR_EL0 can be used.
    pub pmicntr: Result<(), Uncounted>,
    /// Whether INST_RETIRED can be used.
    pub inst_retired: Result<(), Uncounted>,
}

/// Calls `entry(argument)` with the `counters` running. The fences keep earlier work out and later
/// work in, and the instructions around the call are the same every time.
#[inline(never)]
unsafe fn counted_call(counters: u64, entry: unsafe extern "C" fn(*mut ()), argument: *mut ()) {
    // SAFETY: it is a C call, which the caller says is sound. The callee preserves x20.
    unsafe {
        asm!(
            "dsb sy",
            "isb",
            "msr pmcntenset_el0, x20",
            "isb",
            "blr x1",
            "dsb sy",
            "isb",
            "msr pmcntenclr_el0, x20",
            "isb",
            in("x0") argument,
            in("x1") entry,
            in("x20") counters,
            clobber_abi("C"),
        );
    }
}

impl Pmu {
    /// Finds out what the PMU has, and leaves it enabled, with every counter stopped.
    pub fn detect() -> Result<Self, NoPmu> {
        let version = ID_AA64DFR0_EL1.read(DebugFeatures0::PMUVER);
        if matches!(version, 0 | 0xf) {
            return Err(NoPmu(version));
        }
        let pmicntr = if ID_AA64DFR1_EL1.read(DebugFeatures1::PMICNTR) == 0 {
            Err(Uncounted::NoInstructionCounter)
        } else {
            // Touching a counter that is withheld would trap. Its enable bit reads as 0.
            PMCNTENSET_EL0.write(Counters::F0::SET);
            PMCNTENSET_EL0.is_set(Counters::F0).then_some(()).ok_or(Uncounted::Withheld)
        };
        let inst_retired = match (PMCR_EL0.read(Control::N), PMCEID0_EL0.get() >> INST_RETIRED & 1)
        {
            (0, _) => Err(Uncounted::NoEventCounter),
            (_, 0) => Err(Uncounted::NoEvent),
            _ => Ok(()),
        };
        PMCNTENCLR_EL0.set(!0);
        PMINTENCLR_EL1.set(!0);
        PMCCFILTR_EL0.set(EL1_AND_EL0);
        if pmicntr.is_ok() {
            PMICFILTR_EL0.set(EL1_AND_EL0);
        }
        if inst_retired.is_ok() {
            PMEVTYPER0_EL0.set(EL1_AND_EL0 | INST_RETIRED);
        }
        PMCR_EL0.write(
            Control::E::SET + Control::LC::SET + Control::LP.val((version >= PMU_V3P5).into()),
        );
        Ok(Self { version, pmicntr, inst_retired })
    }

    /// Runs `work`, and counts it. Measurements do not nest.
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> (T, Counts) {
        self.measure_from(0, work)
    }

    /// The same, with every counter starting at `preload`.
    pub(crate) fn measure_from<T>(&self, preload: u64, work: impl FnOnce() -> T) -> (T, Counts) {
        // The least of a few empty runs, since the first one warms the caches.
        let mut overhead = [u64::MAX; 3];
        for _ in 0..3 {
            let ((), empty) = self.count(0, || ());
            overhead = core::array::from_fn(|i| overhead[i].min(empty[i].unwrap_or(0)));
        }
        let (result, counts) = self.count(preload, work);
        let [pmicntr, inst_retired, cycles] =
            core::array::from_fn(|i| counts[i].map(|count| count.saturating_sub(overhead[i])));
        (result, Counts { pmicntr, inst_retired, cycles })
    }

    /// What PMICNTR_EL0, the event counter and PMCCNTR_EL0 hold.
    pub(crate) fn readings(&self) -> [Count; 3] {
        [
            self.pmicntr.map(|()| PMICNTR_EL0.get()),
            self.inst_retired.map(|()| PMEVCNTR0_EL0.get()),
            Ok(PMCCNTR_EL0.get()),
        ]
    }

    fn count<T, F: FnOnce() -> T>(&self, preload: u64, work: F) -> (T, [Count; 3]) {
        unsafe extern "C" fn call<T, F: FnOnce() -> T>(argument: *mut ()) {
            // SAFETY: `count` passes a pointer to such a pair, once.
            let (work, result) =
                unsafe { &mut *argument.cast::<(ManuallyDrop<F>, MaybeUninit<T>)>() };
            // SAFETY: the closure is not used again.
            result.write(unsafe { ManuallyDrop::take(work) }());
        }

        let mut counters = Counters::C::SET;
        PMCCNTR_EL0.set(preload);
        if self.pmicntr.is_ok() {
            counters += Counters::F0::SET;
            PMICNTR_EL0.set(preload);
        }
        if self.inst_retired.is_ok() {
            counters += Counters::P0::SET;
            PMEVCNTR0_EL0.set(preload);
        }
        PMOVSCLR_EL0.write(counters);
        let mut pair = (ManuallyDrop::new(work), MaybeUninit::<T>::uninit());
        // SAFETY: `call` takes a pointer to this pair, and fills in the result.
        let result = unsafe {
            counted_call(counters.value, call::<T, F>, (&raw mut pair).cast());
            pair.1.assume_init()
        };
        let (flags, readings) = ([Counters::F0, Counters::P0, Counters::C], self.readings());
        let counts = core::array::from_fn(|i| match readings[i]?.wrapping_sub(preload) {
            _ if PMOVSCLR_EL0.is_set(flags[i]) => Err(Uncounted::Overflowed),
            0 => Err(Uncounted::Stalled),
            count => Ok(count),
        });
        (result, counts)
    }
}

/// Its version, and how many event counters it has.
impl fmt::Display for Pmu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.version {
            4 => f.write_str("PMUv3p1"),
            5 | 6 => write!(f, "PMUv3p{}", self.version - 1),
            7..=9 => write!(f, "PMUv3p{}", self.version),
            _ => f.write_str("PMUv3"),
        }?;
        write!(f, " with {} event counters", PMCR_EL0.read(Control::N))
    }
}
