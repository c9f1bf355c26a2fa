//! The built-in tests, a file for each stage.

mod clock;
mod cpu;
mod ddr;
mod matmul;
mod npu;
mod pmu;
mod power;

pub use cpu::supervisor_call;

/// The instructions of `programs/NAME.npu`, which the build script assembled.
macro_rules! program {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".bin")).as_chunks().0
    };
}
use program;

/// Whether `measured` is further from `nominal` than this many parts in a thousand.
fn deviates(measured: u64, nominal: u64, per_mille: u64) -> bool {
    measured.abs_diff(nominal) * 1000 > nominal * per_mille
}
