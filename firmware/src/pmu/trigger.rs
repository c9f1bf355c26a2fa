//! Finds a counter whose overflow interrupts, and how exactly.

use core::arch::asm;

use super::overflow::{Action, Armed, MAX_SKID, NoInterrupt, arm, connect, disarm};
use super::{Counter, Pmu};

/// A counter whose overflow interrupts.
#[derive(Clone, Copy)]
pub(crate) struct Trigger {
    pub counter: Counter,
    /// The instructions from the one that overflowed to the interrupt.
    pub skid: i64,
    /// What the counter read in the handler.
    reading: u64,
}

impl Trigger {
    /// Has a counter overflow after `count`, in a loop that knows for itself how far it has come.
    #[inline(never)]
    pub(crate) fn probe(counter: Counter, count: u64) -> Result<Self, NoInterrupt> {
        connect()?;
        let rounds = (count + MAX_SKID) / 2;
        let start: usize;
        arm(counter, count, Action::Mark(None));
        // SAFETY: changes only the registers that it declares, and the flags.
        unsafe {
            asm!("mov x30, {rounds}", "adr {start}, 0f", "msr pmcntenset_el0, {mask}", "isb",
                 "0: subs x30, x30, #1", "b.ne 0b", start = out(reg) start,
                 mask = in(reg) counter.mask(), rounds = in(reg) rounds, out("x30") _,
                 options(nostack));
        }
        let stalled = counter.read() << 32 == count.wrapping_neg() << 32;
        let why = if stalled { counter.diagnose().into() } else { NoInterrupt::Missed(counter) };
        let Some(Armed { action: Action::Mark(Some((at, reading))), .. }) = disarm() else {
            return Err(why);
        };
        // The ISB and whole rounds, less a branch that is still to come.
        let done = match at.pc.wrapping_sub(start) {
            0 => 1 + 2 * (rounds - at.lr as u64),
            4 => 2 * (rounds - at.lr as u64),
            _ => return Err(why),
        };
        let skid = done.cast_signed() - count.cast_signed();
        Ok(Self { counter, skid, reading })
    }

    /// The instructions from the interrupt to its handler.
    pub(crate) fn entry(self) -> u64 {
        self.reading.saturating_add_signed(-self.skid)
    }

    /// The counter of instructions that measurements miss least, or if its overflow does not interrupt
    /// and `or_cycles` allows, the cycle counter.
    pub(crate) fn find(or_cycles: bool) -> Result<Self, NoInterrupt> {
        const COUNT: u64 = 1000;
        if !crate::config::PMU_INTERRUPT {
            return Err(NoInterrupt::NoRoom);
        }
        let pmu = Pmu::detect()?;
        let last = || pmu.inst_retired.map(|()| Counter::Event(Counter::event_counters() - 1));
        let counter = pmu.pmicntr.map(|()| Counter::Instructions).or_else(|_| last());
        match counter.map_err(NoInterrupt::from).and_then(|it| Self::probe(it, COUNT)) {
            Err(_) if or_cycles => Self::probe(Counter::Cycles, COUNT),
            found => found,
        }
    }
}
