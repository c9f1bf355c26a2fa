//! `firstlight bench`: how fast this host emulates the NPU, and how many instructions each of the
//! CPU's kernels takes for a MAC.

use anyhow::Result;
use firstlight_host::bench::{self, Measurement};
use firstlight_host::image::Image;
use firstlight_host::qemu::Machine;
use firstlight_host::report::Report;
use firstlight_host::run::Run;
use firstlight_protocol::log::Verdict;
use firstlight_protocol::options::Setting;

use crate::terminal::{conclude, print_line};

/// Each test, and the MACs of the instruction that it is built on.
const LADDER: [(&str, f64); 4] = [
    ("matmul.cpu_scalar", 1.0),
    ("matmul.cpu_neon", 4.0),
    ("matmul.cpu_sdot", 16.0),
    ("matmul.cpu_smmla", 32.0),
];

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
        Some(Part::Kernels) => ladder(),
        None => Ok(emulator(runs)?.max(print_line("").and_then(|()| ladder())?)),
    }
}

fn emulator(runs: u32) -> Result<u8> {
    let Some(Measurement { macs, best, simd }) = bench::emulator(runs)? else {
        return Ok(Verdict::Fail.exit_status());
    };
    let seconds = best.as_secs_f64();
    print_line(format_args!("work        op.gemm_qkv, {macs} MACs, with NumPy's result"))?;
    print_line(format_args!("path        {simd}, one thread"))?;
    print_line(format_args!("time        {:.3} ms, the best of {runs}", seconds * 1e3))?;
    print_line(format_args!("throughput  {:.1} GMAC/s", macs as f64 / seconds / 1e9))?;
    Ok(0)
}

fn ladder() -> Result<u8> {
    let mut run = Run::new(Machine::default(), Image::load(None)?);
    // The long form counts the scalar kernel at the same size as the others.
    run.options = vec![Setting::Only("matmul.cpu_*"), Setting::Full(true)];
    run.reporting.require.push("*".into());
    run.catch_interrupt = true;
    conclude(&run.start()?.follow(|_| Ok(()))?, show)
}

fn show(report: &Report) -> Result<()> {
    let counts = LADDER.map(|(name, _)| {
        let test = report.tests.iter().find(|test| test.name == name && test.errors.is_empty())?;
        let [instructions, macs] =
            ["instructions", "macs"].map(|it| test.metrics.get(it)?.as_f64());
        instructions.zip(macs)
    });
    let Some(counts) = counts.into_iter().collect::<Option<Vec<_>>>() else {
        return print_line(report);
    };
    print_line("kernel             instructions      MACs  per MAC    floor  fewer than scalar")?;
    for ((name, each), (instructions, macs)) in LADDER.into_iter().zip(&counts) {
        let (ratio, floor) = (instructions / macs, 1.0 / each);
        let gain = counts[0].0 / counts[0].1 / ratio;
        print_line(format_args!(
            "{name:<18} {instructions:>12} {macs:>9} {ratio:>8.4} {floor:>8.5} {gain:>17.1}x"
        ))?;
    }
    print_line("Whole calls, with NumPy's result. Fewer instructions is not less time on silicon.")
}
