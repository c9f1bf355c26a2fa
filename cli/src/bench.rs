//! `firstlight bench`: how fast this host emulates the NPU, on the job of `op.gemm_qkv`; and the
//! ladder of the CPU's kernels.

mod ladder;
mod rig;

use std::time::{Duration, Instant};

use anyhow::Result;
use firstlight_compiler::OUTPUT;
use firstlight_compiler::cases::op_stage::GEMM_QKV;
use firstlight_emulator::Simd;
use firstlight_protocol::CRC;
use firstlight_protocol::log::Verdict;

use self::rig::Rig;
use crate::terminal::{print_line, tell};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Part {
    /// The NPU's emulator, on one thread and without QEMU
    Emulator,
    /// The CPU's kernels, under QEMU
    Kernels,
}

pub fn bench(part: Option<Part>, runs: u32) -> Result<u8> {
    match part {
        Some(Part::Emulator) => emulator(runs),
        Some(Part::Kernels) => ladder::ladder(),
        None => Ok(emulator(runs)?.max(print_line("").and_then(|()| ladder::ladder())?)),
    }
}

fn emulator(runs: u32) -> Result<u8> {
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
            return Ok(Verdict::Fail.exit_status());
        }
    }
    let seconds = best.as_secs_f64();
    print_line(format_args!("work        op.gemm_qkv, {macs} MACs, with NumPy's result"))?;
    print_line(format_args!("path        {}, one thread", Simd::best().name()))?;
    print_line(format_args!("time        {:.3} ms, the best of {runs}", seconds * 1e3))?;
    print_line(format_args!("throughput  {:.1} GMAC/s", macs as f64 / seconds / 1e9))?;
    Ok(0)
}
