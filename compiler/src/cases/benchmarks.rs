//! The timed tests of the `op` stage, and how many cycles each may take on an NPU of any geometry.

use firstlight_hsi::{DDR_BYTES_IN_TEN_CYCLES, Geometry};

use super::{Case, op_stage as cases};
use crate::sram::SECTIONS;

/// What an operator has to reach on the default NPU.
#[derive(Clone, Copy, Debug)]
enum Target {
    /// 60 % of the array's peak.
    Macs,
    /// 80 % of DDR's bandwidth.
    Bandwidth,
    /// At most this many cycles.
    Cycles(u64),
}

/// Operators that run one after another, and whose counts are judged together.
#[derive(Clone, Copy, Debug)]
pub struct Benchmark {
    /// The operators.
    pub cases: &'static [Case],
    target: Target,
}

macro_rules! benchmarks {
    ($($name:ident: [$($case:ident),+], $target:expr;)*) => {
        $(
            /// That of the test with this name.
            pub const $name: Benchmark = Benchmark { cases: &[$(cases::$case),+], target: $target };
        )*
        /// All of them.
        pub const ALL: &[Benchmark] = &[$($name),*];
    };
}

benchmarks! {
    GEMM_QKV: [GEMM_QKV], Target::Macs;
    CONV3X3: [CONV3X3], Target::Macs;
    ADD: [ADD], Target::Bandwidth;
    LAYOUT: [TO_BLOCKS, FROM_BLOCKS], Target::Bandwidth;
    DEPTHWISE: [DEPTHWISE], Target::Cycles(4000);
    POOL: [MAX_POOL, AVERAGE_POOL], Target::Cycles(8000);
    LOOKUP: [LOOKUP], Target::Cycles(6000);
}

/// The MACs a cycle that an NPU is held to. That is its peak, unless DDR cannot feed it: the default
/// NPU's peak is the most, and each MAC a cycle needs as much SRAM as it has there.
fn sustainable_macs(geometry: Geometry) -> u64 {
    let (default, sram) = (Geometry::DEFAULT, geometry.sram_bytes());
    let fed = sram.min(default.sram_bytes()) / (default.sram_bytes() / default.peak_macs());
    geometry.peak_macs().min(fed).into()
}

impl Benchmark {
    /// The most cycles for work of this many MACs and bytes of DDR traffic.
    pub fn budget(self, macs: u64, ddr_bytes: u64, geometry: Geometry) -> u64 {
        let for_macs = |share: u64, geometry| 100 * macs / (share * sustainable_macs(geometry));
        let cycles = match self.target {
            Target::Macs => for_macs(60, geometry),
            Target::Bandwidth => 1000 * ddr_bytes / (80 * DDR_BYTES_IN_TEN_CYCLES),
            Target::Cycles(cycles) => {
                cycles + for_macs(65, geometry) - for_macs(65, Geometry::DEFAULT)
            }
        };
        // Where the compiler's sections of SRAM share banks, the engines have to take turns.
        if geometry.sram_banks() < SECTIONS { 2 * cycles } else { cycles }
    }
}
