//! Products through any accelerator's driver.

use alloc::vec;

use firstlight_gemm::compare;

use super::vectors;
use crate::Stop;
use crate::cause::compute::NarrowAccumulators;
use crate::hal::{MatmulEngine, Shape};
use crate::prelude::*;

register_test!(
    Test::new("matmul.engine", engine)
        .about(
            "A product of awkward shape, and one with long sums, through any accelerator's driver"
        )
        .on(&[Part::MatmulEngine, Part::Dram])
        .needs(&["npu.power_on", "ddr.addr_bus"])
);

fn engine(t: &Context<'_>) -> Outcome {
    let (case, (a, b)) = (&vectors::AWKWARD, vectors::AWKWARD.operands());
    let (a, b, mut c) =
        (t.buffer_of(&a)?, t.buffer_of(&b)?, t.buffer(case.shape.m * case.shape.n)?);
    let mut engine = t.engine()?;
    t.job_metrics(
        t.timed(|| engine.multiply(case.shape, a.lend_input(), b.lend_input(), c.lend_output()))?,
    );
    c.check_output()?;
    case.check(&a, &b, &c, engine.tile())?;
    match long_sums(t, &mut *engine) {
        Err(Stop::Skip(why)) => t.info(format_args!("long sums are not tested: {why}")),
        result => result?,
    }
    Ok(())
}

/// Sums that need 30 bits, from every pairing of -128 and 127.
fn long_sums(t: &Context<'_>, engine: &mut dyn MatmulEngine) -> Outcome {
    const K: u16 = 1 << 14;
    const ENDS: [i8; 2] = [-128, 127];
    let shape = Shape { m: 2, n: 2, k: K.into() };
    let (a, b) = (ENDS.map(|end| vec![end; shape.k]).concat(), ENDS.repeat(shape.k));
    let (a, b, mut c) = (t.buffer_of(&a)?, t.buffer_of(&b)?, t.buffer(4)?);
    engine.multiply(shape, a.lend_input(), b.lend_input(), c.lend_output())?;
    c.check_output()?;
    let expected = ENDS.map(|a| ENDS.map(|b| i32::from(K) * i32::from(a) * i32::from(b)));
    compare(&c, expected.as_flattened(), shape.n, None)
        .map_err(|mismatch| NarrowAccumulators { terms: K, mismatch }.into())
}
