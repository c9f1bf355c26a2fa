//! The step after a product: its sums are scaled to INT8, in both of LiteRT's ways to round.

#[rustfmt::skip]
mod vectors;

use firstlight_gemm::arithmetic;
use vectors::{CHANNELS, LOWERED, ONCE, SUMS, TWICE};

use crate::drivers::npu::{NPU, Npu};
use crate::prelude::*;
use crate::stages::npu::{assembled_for, program};

register_test!(
    Test::new("matmul.npu_requant", requant)
        .about("Ties, double rounding, and sums at both extremes with a zero point")
        .on(&[NPU])
        .needs(&["npu.events"])
);

fn requant(t: &Context<'_>) -> Outcome {
    let expected = [TWICE, ONCE, LOWERED].concat();
    let (sums, channels) = (t.buffer_of(SUMS)?, t.buffer_of(CHANNELS)?);
    let (mut results, mut npu) = (t.buffer::<i8>(expected.len())?, t.engine_as::<Npu>()?);
    let program = assembled_for(npu.geometry(), program!("requant"))?;
    t.job_metrics(t.timed(|| {
        let regions = [sums.lend_input(), channels.lend_input(), results.lend_output()];
        npu.start(&program, regions)?.wait()
    })?);
    results.check_output()?;
    Ok(arithmetic::check_requantised(&results, &expected, TWICE.len())?)
}
