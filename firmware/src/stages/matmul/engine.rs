//! The tests that any accelerator gets, through its driver's [`MatmulEngine`](crate::hal::MatmulEngine).

mod arithmetic;
mod dma;
mod interrupt;
mod load;

use alloc::vec;
use alloc::vec::Vec;

use firstlight_gemm::{Block, Operands, Product, compare, operands, scalar};

use super::vectors;
use crate::Stop;
use crate::cause::compute::NarrowAccumulators;
use crate::hal::{JobCounts, Result, Shape};
use crate::prelude::*;
use crate::stages::accelerator::Accelerator;
use crate::time::Duration;

const HARDWARE: &[Part] = &[Part::MatmulEngine, Part::Dram];
const TIME_FOR_A_JOB: Duration = Duration::from_secs(2);

/// Dense operands.
struct Inputs {
    shape: Shape,
    a: Vec<i8>,
    b: Vec<i8>,
}

impl Inputs {
    fn random(shape: Shape, seed: u32) -> Self {
        let (Shape { m, n, k }, mut values) = (shape, operands(seed));
        Self { shape, a: values.by_ref().take(m * k).collect(), b: values.take(k * n).collect() }
    }

    /// The product by the scalar reference.
    fn expected(&self) -> Vec<i32> {
        let mut c = vec![0; self.shape.m * self.shape.n];
        scalar(self.shape, &self.a, &self.b, &mut c);
        c
    }

    /// The product by the accelerator, in as many jobs as that takes.
    fn multiply(&self, t: &Context<'_>, accelerator: &mut Accelerator<'_>) -> Result<Vec<i32>> {
        let mut c = vec![0; self.shape.m * self.shape.n];
        let product = Product::dense(self.shape, &self.a, &self.b, &mut c)?;
        accelerator.multiply(product, &|| t.allow(TIME_FOR_A_JOB))?;
        Ok(c)
    }

    /// The product by the accelerator as one job, whose shape it has to take.
    fn one_job(&self, t: &Context<'_>, accelerator: &mut Accelerator<'_>) -> Result<Vec<i32>> {
        let Self { shape: shape @ Shape { m, n, k }, ref a, ref b } = *self;
        let mut c = vec![0; m * n];
        let mut operands = Operands { shape, a, b, c: &mut c, strides: shape.dense() };
        t.allow(TIME_FOR_A_JOB);
        accelerator.add_block(&mut operands, &Block { rows: 0..m, columns: 0..n, terms: 0..k })?;
        Ok(c)
    }
}

/// The first job of a product of this shape, which is the whole of it if the accelerator takes that.
fn first_job(accelerator: &Accelerator<'_>, shape: Shape) -> Shape {
    accelerator.capabilities.blocks(shape).next().expect("no side is 0").shape()
}

/// Goes on with the test if the driver has said that it cannot do `what`.
fn unless_unsupported(t: &Context<'_>, what: impl core::fmt::Display, outcome: Outcome) -> Outcome {
    if let Err(Stop::Skip(why)) = &outcome {
        t.info(format_args!("{what} not tested: {why}"));
        return Ok(());
    }
    outcome
}

register_test!(
    Test::new("matmul.engine", engine)
        .about(
            "A product of awkward shape, and one with long sums, through any accelerator's driver"
        )
        .on(HARDWARE)
        .needs(&["npu.power_on", "ddr.addr_bus"])
);

fn engine(t: &Context<'_>) -> Outcome {
    let (case, (a, b)) = (&vectors::AWKWARD, vectors::AWKWARD.operands());
    let (shape, mut accelerator) = (case.shape, Accelerator::new(t)?);
    let is_one_job =
        first_job(&accelerator, shape) == shape && accelerator.capabilities.padded(shape) == shape;
    if is_one_job {
        let (a, b, mut c) = (t.buffer_of(&a)?, t.buffer_of(&b)?, t.buffer(shape.m * shape.n)?);
        let engine = &mut *accelerator.engine;
        t.job_metrics(
            t.timed(|| engine.multiply(shape, a.lend_input(), b.lend_input(), c.lend_output()))?,
        );
        c.check_output()?;
        case.check(&a, &b, &c, accelerator.tile)?;
    } else {
        let mut c = vec![0; shape.m * shape.n];
        let product = Product::dense(shape, &a, &b, &mut c)?;
        let counts: JobCounts =
            t.timed(|| accelerator.multiply(product, &|| t.allow(TIME_FOR_A_JOB)))?;
        t.job_metrics(counts);
        // Each job starts again at the array's first cell, so `matmul.engine_macs` has to name one.
        case.check(&a, &b, &c, None)?;
    }
    unless_unsupported(t, "long sums are", long_sums(t, &mut accelerator))
}

/// Sums that need up to 30 bits, from every pairing of -128 and 127.
fn long_sums(t: &Context<'_>, accelerator: &mut Accelerator<'_>) -> Outcome {
    const ENDS: [i8; 2] = [-128, 127];
    let capabilities = accelerator.capabilities;
    let lengths = (0..=14).rev().map(|bits| capabilities.exact_terms().min(1 << bits));
    let shape = lengths.map(|k| Shape { m: 2, n: 2, k }).find(|&shape| capabilities.takes(shape));
    let Some(shape @ Shape { k, .. }) = shape else { skip!("it takes no job of 2 by 2 results") };
    let inputs = Inputs { shape, a: ENDS.map(|end| vec![end; k]).concat(), b: ENDS.repeat(k) };
    let (c, terms) = (inputs.one_job(t, accelerator)?, u16::try_from(k)?);
    let expected = ENDS.map(|a| ENDS.map(|b| i32::from(terms) * i32::from(a) * i32::from(b)));
    compare(&c, expected.as_flattened(), shape.n, None)
        .map_err(|mismatch| NarrowAccumulators { terms, mismatch }.into())
}
