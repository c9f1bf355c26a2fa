//! How fast this host emulates the NPU, on the job of `op.gemm_qkv`.

mod rig;

use std::time::{Duration, Instant};

use anyhow::Result;
use firstlight_compiler::OUTPUT;
use firstlight_compiler::cases::op_stage::GEMM_QKV;
use firstlight_emulator::Simd;
use firstlight_protocol::CRC;

use self::rig::Rig;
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
    let mut regions = GEMM_QKV.operator.sizes()?.map(|size| vec![0; size as usize]);
    let [input, weights, _, channels] = &mut regions;
    GEMM_QKV.fill(input, weights, channels);
    let mut rig = Rig::new(&regions)?;

    let (mut best, mut macs) = (Duration::MAX, 0);
    for run in 1..=runs {
        rig.region(OUTPUT).fill(0);
        let start = Instant::now();
        macs = program.jobs().map(|job| rig.run(job)).sum::<Result<u64>>()?;
        best = best.min(start.elapsed());
        let (found, expected) = (CRC.checksum(rig.region(OUTPUT)), GEMM_QKV.crc);
        if found != expected {
            tell!("firstlight: run {run} gave the CRC {found:#010x}, not {expected:#010x}");
            return Ok(None);
        }
    }
    Ok(Some(Measurement { macs, best, simd: Simd::best().name() }))
}
