//! The CPU's kernels: each one on every core, counted on the boot core; then all cores at once.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_gemm::{compare, scalar};

use super::{LargeCase, sustained, vectors};
use crate::Stop;
use crate::cause::Cause;
use crate::cause::compute::{KernelWrong, ScalarWrong};
use crate::cause::harness::OnCore;
use crate::kernels::trials::{self, POISON};
use crate::kernels::{self, Kernel, Product, Shape};
use crate::prelude::*;
use crate::stages::on_each_core;
use crate::time::Duration;

/// Enough for twenty scalar products of 384x384x384 on a slow core.
const TIME: Duration = Duration::from_secs(60);

macro_rules! kernel_test {
    ($name:literal, $kernel:ident, $about:literal) => {
        register_test!(
            Test::new($name, |t| test(t, &kernels::$kernel, || stored_cases(&kernels::$kernel)))
                .about($about)
                .limit(TIME)
        );
    };
}

kernel_test!("matmul.cpu_scalar", SCALAR, "The scalar kernel, counted at 128x128x128");
kernel_test!("matmul.cpu_neon", NEON, "The kernel in base NEON, counted at 384x384x384");
kernel_test!("matmul.cpu_sdot", SDOT, "The SDOT kernel, counted at 384x384x384");
kernel_test!("matmul.cpu_smmla", SMMLA, "The SMMLA kernel, counted at 384x384x384");

/// What is wrong with a core's results, or `None` if it lacks the kernel.
type Finding = Option<Result<(), Cause>>;

fn stored_cases(kernel: &Kernel) -> Finding {
    (kernel.usable)().ok()?;
    let cases = [&vectors::SMALL, &vectors::TILE, &vectors::EXTREMES, &vectors::RAGGED];
    Some(cases.into_iter().try_for_each(|case| {
        let (shape, mut c) = (case.shape, vec![POISON; case.c.len()]);
        let product = Product::dense(shape, case.a, case.b, &mut c);
        (kernel.run)(product.expect("a stored case holds its shape"));
        compare(&c, case.c, shape.n, None)
            .map_err(|mismatch| KernelWrong { operands: &shape, mismatch }.into())
    }))
}

fn test(t: &Context<'_>, kernel: &Kernel, on_a_core: fn() -> Finding) -> Outcome {
    let (mut able, mut lacking) = (0, Vec::new());
    on_each_core(t, false, on_a_core, |core, finding| {
        able += usize::from(finding.is_some());
        match finding {
            Some(found) => found.unwrap_or_else(|why| t.report(OnCore { core, cause: &why })),
            None => lacking.push(core),
        }
        Ok(())
    })?;
    let here = (kernel.usable)();
    if able == 0 {
        here?;
    }
    t.metric("cores", able, "");
    if !lacking.is_empty() {
        t.info(format_args!("cores {lacking:?} lack it"));
    }
    if here.is_err() {
        t.info("it is not counted, since the boot core lacks it");
        return Ok(());
    }

    t.allow(TIME);
    trials::all(kernel)?;
    let full = t.options().full;
    if full {
        trials::lowest(kernel, Shape { m: 9, n: 9, k: Shape::MAX_K })?;
    }
    let small = kernel.name == kernels::SCALAR.name && !full;
    count(t, kernel, if small { &vectors::CUBE } else { &vectors::LARGE_CUBE })
}

fn count(t: &Context<'_>, kernel: &Kernel, case: &LargeCase) -> Outcome {
    let (shape, (a, b)) = (case.shape, case.operands());
    let mut c = vec![POISON; shape.m * shape.n];
    let mut result = Ok(());
    t.benchmark(|| {
        let multiply = |product| Ok::<_, Stop>(kernel.multiply(product)?);
        result = Product::dense(shape, &a, &b, &mut c).map_err(Stop::from).and_then(multiply);
    });
    result?;
    t.metric("macs", shape.macs(), "");
    t.allow(TIME);
    // Only a wrong product is worth the time that it takes to find the wrong element.
    if LargeCase::crc_of(&c) == case.crc { Ok(()) } else { case.check(&a, &b, &c, None) }
}

register_test!(
    Test::new("matmul.sustained", all_cores).about(
        "Runs the kernels on all cores at once, and checks each result; for 30 s with --full"
    )
);

fn all_cores(t: &Context<'_>) -> Outcome {
    let (case, (a, b)) = (&vectors::AWKWARD, vectors::AWKWARD.operands());
    let mut expected = vec![0; case.shape.m * case.shape.n];
    scalar(case.shape, &a, &b, &mut expected);
    ensure!(LargeCase::crc_of(&expected) == case.crc, ScalarWrong {});
    let load = sustained::Load { kernels: &kernels::LADDER, shape: case.shape, a, b, expected };
    sustained::run(t, load, sustained::duration(t))
}
