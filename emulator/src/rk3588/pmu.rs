//! The power management unit: the NPU's four domains, their memories, and the idle requests of their buses.

use fastrand::Rng;

use super::cru::Cru;
use super::{Loader, MICROSECOND, Result, hang_unless, is_set, unknown_access, write_masked};
use crate::cast::index;
use crate::faults::{Defect, Injected, struck};

/// The bits in the power gate of NPU, which is the parent of NPUTOP; of NPUTOP, which has core 0 and
/// is the parent of the other two; and of NPU1 and NPU2. The memory gates have the last three too.
const GATES: [usize; 4] = [1, 3, 4, 5];
const PARENTS: [Option<usize>; 4] = [None, Some(0), Some(1), Some(1)];
const ALL_GATES: u32 = 0x3a;
const MEMORY_GATES: u32 = 0x38;
/// Bits 1 to 3, for the three cores.
const IDLE_BITS: u32 = 0xe;

#[derive(Clone, Copy, Default)]
struct Domain {
    is_on: bool,
    /// Its memory was left on, and has to be switched off and on before the domain can come up.
    has_stale_memory: bool,
    is_switch_dead: bool,
}

pub(super) struct Pmu {
    domains: [Domain; 4],
    gates: u32,
    memory_gates: u32,
    idle_requests: u32,
    idle: u32,
    stuck_idle: u32,
    /// When the last write has had its effect.
    settled_at: u64,
    random: Rng,
}

impl Pmu {
    pub(super) fn new(loader: Loader, faults: &Injected, random: Rng) -> Self {
        let is_on = matches!(loader, Loader::AllOn | Loader::IdleAndPaging);
        let has_stale_memory = loader == Loader::FastClockChosen;
        let mut domains = [Domain { is_on, has_stale_memory, is_switch_dead: false }; 4];
        domains[0].has_stale_memory = false;
        for dead in struck!(faults, Defect::RkDomainDead { domain } => index(domain)) {
            domains[dead] = Domain { is_switch_dead: true, ..Domain::default() };
        }
        let idle_requests = if loader == Loader::AllOn { 0 } else { IDLE_BITS };
        let stuck_idle = struck!(faults, Defect::RkIdleStuck { core } => 2_u32 << core);
        let stuck_idle = stuck_idle.fold(0, |all, bit| all | bit);
        Self {
            domains,
            gates: if is_on { 0 } else { ALL_GATES },
            memory_gates: 0,
            idle_requests,
            idle: idle_requests | stuck_idle,
            stuck_idle,
            settled_at: 0,
            random,
        }
    }

    pub(super) fn advance(&mut self, now: u64, cru: &Cru, is_rail_on: bool) {
        if now < self.settled_at {
            return;
        }
        for (at, gate) in GATES.into_iter().enumerate() {
            let is_fed = PARENTS[at].map_or(is_rail_on, |parent| self.domains[parent].is_on);
            let domain = &mut self.domains[at];
            let is_wanted = is_fed && !is_set(self.gates, gate) && !domain.is_switch_dead;
            domain.has_stale_memory &= !(is_wanted && is_set(self.memory_gates, gate));
            let can_start = cru.clocks_the_roots() && !domain.has_stale_memory;
            domain.is_on =
                is_wanted && !is_set(self.memory_gates, gate) && (domain.is_on || can_start);
        }
        if cru.clocks_the_roots() {
            self.idle = self.idle_requests | self.stuck_idle | self.of_cores(1, |it, _| !it.is_on);
        }
    }

    /// A bit for each core, from `first_bit` up. `holds` gets its domain and the bit of its gates.
    fn of_cores(&self, first_bit: usize, holds: impl Fn(Domain, usize) -> bool) -> u32 {
        (1..4).map(|at| u32::from(holds(self.domains[at], GATES[at])) << (first_bit + at - 1)).sum()
    }

    pub(super) fn is_top_up(&self) -> bool {
        self.domains[1].is_on && !is_set(self.idle, 1)
    }

    /// Whether a core is on, and the bus reaches it.
    pub(super) fn is_up(&self, core: usize) -> bool {
        self.is_top_up() && self.domains[core + 1].is_on && !is_set(self.idle, core + 1)
    }

    pub(super) fn access(
        &mut self,
        offset: u64,
        value: Option<u32>,
        now: u64,
        cru: &Cru,
    ) -> Result<u32> {
        let is_chain_on = |it: Domain, gate| {
            !is_set(self.gates, gate) && !it.is_switch_dead && now >= self.settled_at
        };
        let is_memory_off = |it: Domain, _| !it.is_on && !it.has_stale_memory;
        let Some(value) = value else {
            return Ok(match offset {
                0x10c => self.idle_requests,
                0x118 | 0x120 => self.idle,
                0x14c => self.gates,
                0x180 => u32::from(!self.domains[0].is_on) << 1,
                0x1a0 => self.memory_gates,
                0x1f0 => self.of_cores(11, is_chain_on),
                0x1f8 => self.of_cores(11, is_memory_off),
                0x290 => self.of_cores(2, |it, _| it.is_on),
                _ => return unknown_access(),
            });
        };
        match offset {
            0x10c => write_masked(&mut self.idle_requests, value, IDLE_BITS)?,
            0x14c => {
                // The fast clock comes from inside the domain that is being switched.
                hang_unless(!cru.is_fast())?;
                write_masked(&mut self.gates, value, ALL_GATES)?
            }
            0x1a0 => write_masked(&mut self.memory_gates, value, MEMORY_GATES)?,
            _ => return unknown_access(),
        }
        self.settled_at = now + self.random.u64(5..200) * MICROSECOND;
        Ok(0)
    }
}
