//! Matmul: INT8 products on the CPU and on the accelerator, compared bit for bit, and timed.

mod cpu;
mod requant;
#[rustfmt::skip]
mod vectors;

use alloc::vec;
use alloc::vec::Vec;

use firstlight_gemm::arithmetic;
use firstlight_gemm::{compare, operands, scalar};
use firstlight_hsi::instruction::Encoded;
use firstlight_hsi::registers::npu::Status;
use tock_registers::interfaces::Readable;

use super::program;
use crate::Stop;
use crate::drivers::npu::{NPU, Npu};
use crate::hal::{MatmulEngine, Shape};
use crate::prelude::*;

/// Operands, and their product as NumPy computed it.
struct Case {
    shape: Shape,
    a: &'static [i8],
    b: &'static [i8],
    c: &'static [i32],
    /// How many sums leave the range of 32 bits.
    saturations: u64,
}

/// A product too large to store: the seed of its operands, and NumPy's CRC-32 of the result.
struct LargeCase {
    shape: Shape,
    seed: u32,
    crc: u32,
}

impl LargeCase {
    fn operands(&self) -> (Vec<i8>, Vec<i8>) {
        let (Shape { m, n, k }, mut values) = (self.shape, operands(self.seed));
        (values.by_ref().take(m * k).collect(), values.take(k * n).collect())
    }

    fn crc_of(c: &[i32]) -> u32 {
        let mut digest = crate::CRC.digest();
        c.iter().for_each(|element| digest.update(&element.to_le_bytes()));
        digest.finalize()
    }

    /// Compares with the scalar product, which can say where a difference is, and then with NumPy.
    fn check(&self, a: &[i8], b: &[i8], c: &[i32], tile: Option<usize>) -> Outcome {
        let mut expected = vec![0; c.len()];
        scalar(self.shape, a, b, &mut expected);
        compare(c, &expected, self.shape.n, tile)?;
        let (crc, shape) = (Self::crc_of(c), self.shape);
        ensure!(
            crc == self.crc,
            "the product {shape} has the CRC {crc:#010x}, and NumPy's has {:#010x}",
            self.crc
        );
        Ok(())
    }
}

/// Runs a hand-written program, which finds A, B and C in regions 0, 1 and 2.
fn on_npu(t: &Context<'_>, program: &[Encoded], case: &Case) -> Outcome {
    let (a, b, mut c) = (t.buffer_of(case.a)?, t.buffer_of(case.b)?, t.buffer(case.c.len())?);
    let mut npu = t.engine_as::<Npu>()?;
    let counts =
        t.timed(|| npu.start(program, [a.lend_input(), b.lend_input(), c.lend_output()])?.wait())?;
    t.job_metrics(counts);
    c.check_output()?;
    if let Err(mismatch) = compare(&c, case.c, case.shape.n, npu.tile()) {
        let (Shape { m, n, .. }, wrong) =
            (case.shape, || (0..c.len()).filter(|&at| c[at] != case.c[at]));
        // In one tile, each result comes from a cell of its own.
        if Some(m.max(n)) <= npu.tile() && (2..=(m * n / 16).min(8)).contains(&wrong().count()) {
            wrong().for_each(|at| {
                t.error(format_args!(
                    "MAC row {}, column {}, or the memory that holds its result",
                    at / n,
                    at % n
                ))
            });
        }
        return Err(match arithmetic::of_product(program, [case.a, case.b], &c) {
            Some(mistake) => alloc::format!("{mistake}: {mismatch}").into(),
            None => mismatch.into(),
        });
    }
    let (counted, flag) = (counts.saturations, npu.registers.STATUS.is_set(Status::SATURATED));
    ensure!(
        (counted, flag) == (case.saturations, case.saturations != 0),
        "{} sums saturate, but SATURATIONS reads {counted} and STATUS.SATURATED is {flag}",
        case.saturations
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
    Test::new("matmul.npu_tile", |t| on_npu(t, program!("tile"), &vectors::TILE))
        .about("One full tile, which uses every cell of the array")
        .on(&[NPU])
        .needs(&["matmul.npu_3x3"])
);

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
);

register_test!(
    Test::new("matmul.engine", engine)
        .about(
            "A product of awkward shape, and one with long sums, through any accelerator's driver"
        )
        .on(&[Part::MatmulEngine, Part::Dram])
        .needs(&["npu.power_on", "ddr.addr_bus", "matmul.npu_extremes"])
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
    match deep(t, &mut *engine) {
        Err(Stop::Skip(why)) => t.info(format_args!("long sums are not tested: {why}")),
        result => result?,
    }
    Ok(())
}

/// Sums that need 30 bits, from every pairing of -128 and 127.
fn deep(t: &Context<'_>, engine: &mut dyn MatmulEngine) -> Outcome {
    const K: u16 = 1 << 14;
    const ENDS: [i8; 2] = [-128, 127];
    let shape = Shape { m: 2, n: 2, k: K.into() };
    let (a, b) = (ENDS.map(|end| vec![end; shape.k]).concat(), ENDS.repeat(shape.k));
    let (a, b, mut c) = (t.buffer_of(&a)?, t.buffer_of(&b)?, t.buffer(4)?);
    engine.multiply(shape, a.lend_input(), b.lend_input(), c.lend_output())?;
    c.check_output()?;
    let expected = ENDS.map(|a| ENDS.map(|b| i32::from(K) * i32::from(a) * i32::from(b)));
    compare(&c, expected.as_flattened(), shape.n, None).map_err(|why| {
        alloc::format!(
            "with sums of {K} extreme products, so the accumulators may be too narrow: {why}"
        )
        .into()
    })
}
