//! How fast this host emulates the NPU, on the job of `op.gemm_qkv`.

use std::time::{Duration, Instant};

use anyhow::Result;
use firstlight_compiler::OUTPUT;
use firstlight_compiler::cases::op_stage::GEMM_QKV;
use firstlight_emulator::testbench::{Testbench, npu_register};
use firstlight_emulator::{Config, Simd, map};
use firstlight_hsi::registers::npu::Npu;
use firstlight_protocol::CRC;

use crate::notice::tell;

/// What [`emulator`] measured.
pub struct Measurement {
    /// The multiply-accumulates of one run.
    pub macs: u64,
    /// The time of the fastest run.
    pub best: Duration,
    /// The name of the host's vector instructions that the emulator used.
    pub simd: &'static str,
}

/// Times this many runs. If one gives a wrong result, it sends a notice and returns none.
pub fn emulator(runs: u32) -> Result<Option<Measurement>> {
    if cfg!(debug_assertions) {
        tell!("firstlight: this debug build is slower than the emulator in QEMU: use --release");
    }
    let program = GEMM_QKV.operator.compile()?;
    let mut contents = GEMM_QKV.operator.sizes()?.map(|size| vec![0; size as usize]);
    let [input, weights, _, channels] = &mut contents;
    GEMM_QKV.fill(input, weights, channels);
    let mut bench = Testbench::new(Config::default())?;
    bench.start_supplies();
    bench.start_block(map::NPU_ID);
    let mut regions = contents.map(|bytes| bench.add_region(&bytes, false));
    regions[OUTPUT as usize].writable = true;
    let output = regions[OUTPUT as usize];

    let (mut best, mut macs) = (Duration::MAX, 0);
    for run in 1..=runs {
        bench.bytes_of(output).fill(0);
        let start = Instant::now();
        macs = 0;
        for job in program.jobs() {
            bench.run_job(job, &regions)?;
            macs += bench.read(npu_register(Npu::MACS), 8);
        }
        best = best.min(start.elapsed());
        let (found, expected) = (CRC.checksum(bench.bytes_of(output)), GEMM_QKV.crc);
        if found != expected {
            tell!("firstlight: run {run} gave the CRC {found:#010x}, not {expected:#010x}");
            return Ok(None);
        }
    }
    Ok(Some(Measurement { macs, best, simd: Simd::best().name() }))
}
