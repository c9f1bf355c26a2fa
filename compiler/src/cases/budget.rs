//! How many cycles an operator of the `op` stage may take, on an NPU of any geometry.

use firstlight_hsi::{DDR_BYTES_IN_TEN_CYCLES, Geometry};

use crate::sram::SECTIONS;

/// What an operator has to reach on the default NPU.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// 60 % of the array's peak.
    Macs,
    /// 80 % of DDR's bandwidth.
    Bandwidth,
    /// At most this many cycles.
    Cycles(u64),
}

/// The MACs a cycle that an NPU is held to. That is its peak, unless DDR cannot feed it: the default
/// NPU's peak is the most, and each MAC a cycle needs as much SRAM as it has there.
fn sustainable_macs(geometry: Geometry) -> u64 {
    let (default, sram) = (Geometry::DEFAULT, geometry.sram_bytes());
    let fed = sram.min(default.sram_bytes()) / (default.sram_bytes() / default.peak_macs());
    geometry.peak_macs().min(fed).into()
}

impl Target {
    /// The most cycles for work of this many MACs and bytes of DDR traffic.
    pub fn budget(self, macs: u64, ddr_bytes: u64, geometry: Geometry) -> u64 {
        let for_macs = |geometry| 100 * macs / (60 * sustainable_macs(geometry));
        let cycles = match self {
            Self::Macs => for_macs(geometry),
            Self::Bandwidth => 1000 * ddr_bytes / (80 * DDR_BYTES_IN_TEN_CYCLES),
            Self::Cycles(cycles) => cycles + for_macs(geometry) - for_macs(Geometry::DEFAULT),
        };
        // Where the compiler's sections of SRAM share banks, the engines have to take turns.
        if geometry.sram_banks() < SECTIONS { 2 * cycles } else { cycles }
    }
}
