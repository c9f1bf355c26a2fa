//! What an event counter can count.

use tock_registers::interfaces::Readable;

use super::Uncounted;
use super::registers::{PMCEID0_EL0, PMCEID1_EL0};

/// An event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// Its number in the Arm architecture, or in the core's manual.
    pub number: u16,
    /// The name of its metric.
    pub name: &'static str,
}

#[expect(missing_docs, reason = "they have the architecture's names")]
impl Event {
    pub const L1I_CACHE_REFILL: Self = Self::new(0x01, "l1i_cache_refill");
    pub const L1D_CACHE_REFILL: Self = Self::new(0x03, "l1d_cache_refill");
    pub const L1D_TLB_REFILL: Self = Self::new(0x05, "l1d_tlb_refill");
    pub const INST_RETIRED: Self = Self::new(0x08, "inst_retired");
    pub const BR_MIS_PRED: Self = Self::new(0x10, "br_mis_pred");
    pub const CPU_CYCLES: Self = Self::new(0x11, "cpu_cycles");
    pub const L2D_CACHE_REFILL: Self = Self::new(0x17, "l2d_cache_refill");
    pub const CHAIN: Self = Self::new(0x1e, "chain");
    pub const STALL_FRONTEND: Self = Self::new(0x23, "stall_frontend");
    pub const STALL_BACKEND: Self = Self::new(0x24, "stall_backend");
}

impl Event {
    /// Those that tell where cycles go.
    pub const COSTS: [Self; 7] = [
        Self::L1I_CACHE_REFILL,
        Self::L1D_CACHE_REFILL,
        Self::L2D_CACHE_REFILL,
        Self::L1D_TLB_REFILL,
        Self::BR_MIS_PRED,
        Self::STALL_FRONTEND,
        Self::STALL_BACKEND,
    ];

    /// Any event, by its number.
    pub const fn new(number: u16, name: &'static str) -> Self {
        Self { number, name }
    }

    /// Whether this core has it. Only the common events have an ID bit; any other is taken on trust.
    pub fn offered(self) -> Result<(), Uncounted> {
        let bits = if self.number & 0x20 == 0 { PMCEID0_EL0.get() } else { PMCEID1_EL0.get() };
        let bit = match self.number {
            0..0x40 => self.number % 32,
            0x4000..0x4040 => 32 + self.number % 32,
            _ => return Ok(()),
        };
        (bits >> bit & 1 != 0).then_some(()).ok_or(Uncounted::NoEvent(self.number))
    }
}
