//! The clock and reset unit: the gates, dividers and resets of the NPU, of I2C 1 and of the thermometer.

use std::collections::BTreeMap;

use super::{CORES, Loader, Result, is_set, not_understood, unknown_access, write_masked};
use crate::cast::index;
use crate::faults::{Defect, Injected, struck};

const GPLL_HZ: u64 = 1_188_000_000;
const GPLL_STATUS: u64 = 0x1d8;
const TSADC_CLOCK: u64 = 0x3a4;
const NPU_DIVIDER: u64 = 0x424;
const NPU_SOURCE: u64 = 0x428;
const ROOT_GATES: u64 = 0x874;
/// Each core's gates. The first bit is for its AXI clock, and the one after the next for its AHB clock.
const CORE_GATES: [(u64, usize); CORES] = [(0x878, 6), (0x86c, 0), (0x870, 0)];
/// A core's resets have the same bits, this much further on.
const GATES_TO_RESETS: u64 = 0x200;

/// Each register: its offset, the bits that may be written, and its value with everything off and on.
const REGISTERS: [(u64, u32, u32, u32); 20] = [
    // GPLL's M, P and S, and K; its lock; and the PLLs' modes.
    (0x1c0, 0, 198, 198),
    (0x1c4, 0, 0x42, 0x42),
    (0x1c8, 0, 0, 0),
    (GPLL_STATUS, 0, 0x8000, 0x8000),
    (0x280, 0, 0x555, 0x555),
    (TSADC_CLOCK, 0x1ff, 0x0ff, 0x10b),
    (NPU_DIVIDER, 0x3fc, 0, 5 << 2),
    (NPU_SOURCE, 0x1, 0, 0),
    // The gates of I2C 1, and of the thermometer.
    (0x828, 0x100, 0x100, 0),
    (0x82c, 0x1, 0x1, 0),
    (0x830, 0x3, 0x3, 0),
    // The watchdog's, which are open; the NPU's; and the resets.
    (0x83c, 0, 0, 0),
    (0x86c, 0x5, 0x5, 0),
    (0x870, 0x5, 0x5, 0),
    (ROOT_GATES, 0x2013, 0x2013, 0),
    (0x878, 0x142, 0x142, 0),
    (0xa30, 0x3, 0x3, 0),
    (0xa6c, 0x5, 0x5, 0),
    (0xa70, 0x5, 0x5, 0),
    (0xa78, 0x140, 0x140, 0),
];

pub(super) struct Cru {
    values: BTreeMap<u64, u32>,
    /// The bits that stay at 1, by the offset of their register.
    stuck: Vec<(u64, u32)>,
}

impl Cru {
    pub(super) fn new(loader: Loader, faults: &Injected) -> Self {
        let values = REGISTERS
            .map(|(offset, _, off, on)| (offset, if loader == Loader::AllOn { on } else { off }));
        let gate = |core| CORE_GATES[index(core)];
        let stuck = struck!(faults,
            Defect::RkGateStuck { core } => (gate(core).0, 1 << gate(core).1),
            Defect::RkResetStuck { core } => (gate(core).0 + GATES_TO_RESETS, 1 << gate(core).1),
        );
        let mut cru = Self { values: values.into(), stuck: stuck.collect() };
        cru.values.insert(NPU_SOURCE, (loader == Loader::FastClockChosen).into());
        if faults.has(Defect::RkPllUnlocked {}) {
            cru.values.insert(GPLL_STATUS, 0);
        }
        cru
    }

    pub(super) fn is_for_npu(offset: u64) -> bool {
        ![TSADC_CLOCK, 0x830, 0x83c, 0xa30].contains(&offset)
    }

    fn get(&self, offset: u64) -> u32 {
        let stuck = self.stuck.iter().filter(|it| it.0 == offset);
        stuck.fold(self.values[&offset], |value, (_, bit)| value | bit)
    }

    pub(super) fn access(&mut self, offset: u64, value: Option<u32>) -> Result<u32> {
        let Some(&(_, writable, ..)) = REGISTERS.iter().find(|it| it.0 == offset) else {
            return unknown_access();
        };
        if let Some(value) = value {
            write_masked(self.values.entry(offset).or_default(), value, writable)?;
        }
        if self.get(NPU_DIVIDER) >> 7 != 0 {
            return not_understood("of the NPU's PLLs, only GPLL is modelled");
        }
        Ok(self.get(offset))
    }

    /// Whether the clocks run that a domain's switch needs.
    pub(super) fn clocks_the_roots(&self) -> bool {
        self.get(ROOT_GATES) & 0x13 == 0 && !is_set(self.get(0x878), 1)
    }

    pub(super) fn clocks_the_grf(&self) -> bool {
        self.get(ROOT_GATES) & 0x2010 == 0
    }

    pub(super) fn clocks_i2c(&self) -> bool {
        self.get(0x828) | self.get(0x82c) == 0
    }

    /// Whether the thermometer's registers answer.
    pub(super) fn runs_tsadc(&self) -> bool {
        self.get(0x830) | self.get(0xa30) == 0
    }

    /// Whether the thermometer has the 2 MHz that it needs.
    pub(super) fn suits_tsadc(&self) -> bool {
        self.get(TSADC_CLOCK) == 0x10b
    }

    fn bits_of(&self, core: usize, distance: u64) -> u32 {
        let (offset, bit) = CORE_GATES[core];
        self.get(offset + distance) >> bit & 0b101
    }

    /// Whether a core has its clocks, and is out of reset.
    pub(super) fn runs(&self, core: usize) -> bool {
        self.clocks_the_roots() && self.bits_of(core, 0) | self.bits_of(core, GATES_TO_RESETS) == 0
    }

    pub(super) fn holds_both_resets(&self, core: usize) -> bool {
        self.bits_of(core, GATES_TO_RESETS) == 0b101
    }

    /// Whether the NPU runs from the ring oscillator in its own domain, the PVTPLL.
    pub(super) fn is_fast(&self) -> bool {
        self.get(NPU_SOURCE) != 0
    }

    pub(super) fn npu_hz(&self, fast_mhz: u32) -> u64 {
        match self.is_fast() {
            true => u64::from(fast_mhz) * 1_000_000,
            false => GPLL_HZ / u64::from((self.get(NPU_DIVIDER) >> 2) + 1),
        }
    }

    /// As TF-A does it.
    pub(super) fn choose_clock(&mut self, is_fast: bool) {
        self.values.insert(NPU_SOURCE, is_fast.into());
        if !is_fast {
            self.values.insert(NPU_DIVIDER, 5 << 2);
        }
    }
}
