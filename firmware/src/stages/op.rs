//! Operators, which are compiled on the target and run with all their DMA. Each has to give NumPy's
//! result, and to come close enough to the NPU's peak.

mod concurrent;
mod exec;

use firstlight_compiler::cases::benchmarks::{self, Benchmark};
use firstlight_compiler::cases::{Case, op_stage as cases};
use firstlight_compiler::{Convolution, Kind, Operator, Output, Program};
use firstlight_hsi::{DDR_BYTES_IN_TEN_CYCLES, Geometry};
use firstlight_protocol::Number;
use firstlight_protocol::operator::OperatorKind;

use crate::cause::compute::{OperatorCrc, OperatorSlow};
use crate::dma::{Buffer, Loan};
use crate::drivers::npu::{NPU, Npu};
use crate::hal::JobCounts;
use crate::prelude::*;
use crate::time::Duration;
use crate::{CRC, Stop};

pub(super) const NEEDS: &[&str] =
    &["npu.bursts", "npu.faults", "npu.padding", "matmul.npu_extremes", "matmul.npu_requant"];
const TIME: Duration = Duration::from_secs(20);
const SOAK_RUNS: u32 = 10_000;

/// What the log calls an operator.
fn kind_of(operator: &Operator) -> OperatorKind {
    match *operator {
        Operator::Convolution(Convolution { kind: Kind::Depthwise(_), .. }) => {
            OperatorKind::Depthwise
        }
        Operator::Convolution(Convolution { y, x, .. }) if y.taps * x.taps > 1 => {
            OperatorKind::Convolution
        }
        Operator::Convolution(Convolution { output, .. }) => match output {
            Output::Sums => OperatorKind::GemmInt32,
            Output::Int8 { zero, min, .. } if min == zero => OperatorKind::GemmRelu,
            Output::Int8 { .. } => OperatorKind::GemmInt8,
        },
        Operator::Pool(pool) if pool.average => OperatorKind::AveragePool,
        Operator::Pool(_) => OperatorKind::MaxPool,
        Operator::Add(_) => OperatorKind::Add,
        Operator::Lookup(_) => OperatorKind::Lookup,
        Operator::Layout(layout) if layout.to_blocks => OperatorKind::ToBlocks,
        Operator::Layout(_) => OperatorKind::FromBlocks,
    }
}

/// A case with its program, and its operands in DRAM.
struct Prepared<'t> {
    crc: u32,
    program: Program,
    input: Buffer<'t, i8>,
    second: Buffer<'t, i8>,
    output: Buffer<'t, i8>,
    channels: Buffer<'t, i8>,
}

impl<'t> Prepared<'t> {
    fn new(t: &'t Context<'_>, case: &Case, geometry: Geometry) -> Result<Self, Stop> {
        t.info(format_args!("{}", kind_of(&case.operator).info()));
        let [input, second, output, channels] =
            case.operator.sizes()?.map(|size| t.buffer(size as usize));
        let (mut input, mut second, mut channels) = (input?, second?, channels?);
        case.fill(&mut input, &mut second, &mut channels);
        let program = case.operator.compile_for(geometry)?;
        Ok(Self { crc: case.crc, program, input, second, output: output?, channels })
    }

    /// The program, and its regions on loan to the device.
    fn lend(&mut self) -> (&Program, [Loan<'_>; 4]) {
        let Self { program, input, second, output, channels, .. } = self;
        let loans =
            [input.lend_input(), second.lend_input(), output.lend_output(), channels.lend_input()];
        (program, loans)
    }

    fn run(&mut self, npu: &mut Npu) -> Result<JobCounts, Stop> {
        let (program, loans) = self.lend();
        Ok(npu.run(program, loans)?)
    }

    fn check(&self) -> Outcome {
        self.output.check_output()?;
        let crc = CRC.checksum(self.output.bytes());
        ensure!(crc == self.crc, OperatorCrc { crc, expected: self.crc });
        Ok(())
    }
}

/// Logs the cycles for which the matrix engine has waited, by their cause.
pub(super) fn log_stalls(t: &Context<'_>, counts: &JobCounts) {
    for (name, cycles) in ["dma_stall", "bank_stall", "sync_stall"].into_iter().zip(counts.stalls) {
        t.metric(name, cycles, "");
    }
}

/// Runs the cases one after another, and judges their counts together.
fn operators(t: &Context<'_>, benchmark: Benchmark) -> Outcome {
    let mut npu = t.engine_as::<Npu>()?;
    let mut prepared = benchmark
        .cases
        .iter()
        .map(|case| Prepared::new(t, case, npu.geometry()))
        .collect::<Result<alloc::vec::Vec<_>, _>>()?;
    let counts = t.timed(|| {
        prepared.iter_mut().try_fold(JobCounts::default(), |sum, one| {
            one.run(&mut npu).map(|counts| sum.then(counts))
        })
    })?;
    t.job_metrics(counts);
    let (moved, movable) = (10 * counts.ddr_bytes, DDR_BYTES_IN_TEN_CYCLES * counts.cycles);
    Number::ratio(100 * moved, movable, 2).inspect(|&percent| t.metric("bandwidth", percent, "%"));
    log_stalls(t, &counts);
    prepared.iter().try_for_each(Prepared::check)?;
    let budget = benchmark.budget(counts.macs, counts.ddr_bytes, npu.geometry());
    ensure!(counts.cycles <= budget, OperatorSlow { cycles: counts.cycles, budget });
    Ok(())
}

macro_rules! operator_tests {
    ($($name:literal, $about:literal, $benchmark:ident;)*) => {$(
        register_test!(
            Test::new($name, |t| operators(t, benchmarks::$benchmark)).about($about).on(&[NPU]).needs(NEEDS).limit(TIME)
        );
    )*};
}

operator_tests! {
    "op.gemm_qkv", "512x768 by 768x2304, with INT8 results", GEMM_QKV;
    "op.conv3x3", "A 3x3 convolution of 64x64x64, padded, with a ReLU", CONV3X3;
    "op.add", "The sum of two tensors of 4 MiB", ADD;
    "op.layout", "4 MiB into the channel-blocked layout, and 4 MiB out of it", LAYOUT;
    "op.depthwise", "A strided depthwise convolution", DEPTHWISE;
    "op.pool", "Maximum and average pooling, with padding", POOL;
    "op.lookup", "A table look-up", LOOKUP;
}

register_test!(
    Test::new("op.soak", soak)
        .about("A small product 100 times, or with --full 10,000 times")
        .on(&[NPU])
        .needs(NEEDS)
);

fn soak(t: &Context<'_>) -> Outcome {
    // The result is INT32, because requantising would hide an error in a sum's low bits.
    let mut npu = t.engine_as::<Npu>()?;
    let mut prepared = Prepared::new(t, &cases::SMALL_SUMS, npu.geometry())?;
    let runs = if t.options().full { SOAK_RUNS } else { SOAK_RUNS / 100 };
    for run in 1..=runs {
        t.allow(Duration::from_secs(1));
        prepared.output.poison();
        prepared
            .run(&mut npu)
            .and_then(|_| prepared.check())
            .inspect_err(|_| t.info(format_args!("in run {run}:")))?;
        if run % 1000 == 0 {
            t.progress(format_args!("{run} of {runs} runs"));
        }
    }
    t.metric("runs", runs, "");
    Ok(())
}
