//! Hand-written programs on firstlight's own NPU.

use alloc::vec::Vec;

use firstlight_gemm::{arithmetic, compare};
use firstlight_hsi::registers::npu::Status;
use tock_registers::interfaces::Readable;

use super::{Case, vectors};
use crate::cause::compute::{Alternative, MacCell};
use crate::cause::npu::SaturationsWrong;
use crate::drivers::npu::{NPU, Npu};
use crate::hal::{MatmulEngine, Shape};
use crate::prelude::*;
use crate::stages::npu::{assembled_for, program};

/// Runs a hand-written program, which finds A, B and C in regions 0, 1 and 2.
fn on_npu(t: &Context<'_>, source: &'static str, case: &Case<'_>) -> Outcome {
    let (a, b, mut c) = (t.buffer_of(case.a)?, t.buffer_of(case.b)?, t.buffer(case.c.len())?);
    let mut npu = t.engine_as::<Npu>()?;
    let program = &assembled_for(npu.geometry(), source)?;
    let counts =
        t.timed(|| npu.start(program, [a.lend_input(), b.lend_input(), c.lend_output()])?.wait())?;
    t.job_metrics(counts);
    c.check_output()?;
    if let Err(mismatch) = compare(&c, case.c, case.shape.n, npu.tile()) {
        let (Shape { m, n, .. }, wrong) =
            (case.shape, || (0..c.len()).filter(|&at| c[at] != case.c[at]));
        // In one tile, each result comes from a cell of its own.
        if Some(m.max(n)) <= npu.tile() && (2..=(m * n / 16).min(8)).contains(&wrong().count()) {
            for at in wrong() {
                t.report(MacCell {
                    mac_row: at / n,
                    mac_column: at % n,
                    or: Some(Alternative::Memory),
                });
            }
        }
        return Err(arithmetic::diagnose_product(
            program,
            npu.geometry(),
            [case.a, case.b],
            &c,
            mismatch,
        )
        .into());
    }
    let (counted, flag) = (counts.saturations, npu.registers.STATUS.is_set(Status::SATURATED));
    ensure!(
        (counted, flag) == (case.saturations, case.saturations != 0),
        SaturationsWrong { expected: case.saturations, read: counted, flag }
    );
    Ok(())
}

register_test!(
    Test::new("matmul.npu_3x3", |t| on_npu(t, program!("3x3"), &vectors::SMALL))
        .about("The smallest hand-written product")
        .on(&[NPU])
        .needs(&["npu.events"])
);

register_test!(
    Test::new("matmul.npu_tile", tile)
        .about("One full tile, which uses every cell of the array")
        .on(&[NPU])
        .needs(&["matmul.npu_3x3"])
);

/// NumPy's square product, with its rows and columns cut off or repeated to match the array's.
fn tile(t: &Context<'_>) -> Outcome {
    let side = t.engine_as::<Npu>()?.geometry().tile() as usize;
    let Case { shape: Shape { m, n, k }, a, b, c, saturations } = vectors::TILE;
    let places = |rows, columns| (0..rows).flat_map(move |i| (0..columns).map(move |j| (i, j)));
    let a = &Vec::from_iter(places(side, k).map(|(i, term)| a[i % m * k + term]));
    let b = &Vec::from_iter(places(k, side).map(|(term, j)| b[term * n + j % n]));
    let c = &Vec::from_iter(places(side, side).map(|(i, j)| c[i % m * n + j % n]));
    on_npu(
        t,
        program!("tile"),
        &Case { shape: Shape { m: side, n: side, k }, a, b, c, saturations },
    )
}

register_test!(
    Test::new("matmul.npu_transpose", |t| on_npu(t, program!("transpose"), &vectors::TRANSPOSE))
        .about("A stored transposed")
        .on(&[NPU])
        .needs(&["matmul.npu_tile"])
);

register_test!(
    Test::new("matmul.npu_extremes", |t| on_npu(t, program!("extremes"), &vectors::EXTREMES))
        .about("Every pairing of -128 and 127")
        .on(&[NPU])
        .needs(&["matmul.npu_tile"])
        .needed_by(&["matmul.engine", "matmul.engine_macs", "matmul.engine_extremes"])
);

register_test!(
    Test::new("matmul.npu_immediate", |t| on_npu(t, program!("immediate"), &vectors::IMMEDIATE))
        .about("Sums that start from an immediate whose bytes all differ")
        .on(&[NPU])
        .needs(&["matmul.npu_tile"])
);

register_test!(
    Test::new("matmul.npu_saturate", |t| on_npu(t, program!("saturate"), &vectors::SATURATE))
        .about("Sums that saturate at both ends, and sums that only pass an end on their way")
        .on(&[NPU])
        .needs(&["matmul.npu_immediate"])
        .needed_by(&["matmul.engine_saturate"])
);
