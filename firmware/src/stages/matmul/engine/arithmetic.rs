//! Any accelerator's arithmetic: each MAC, each pair of operands, odd shapes, and overflow.

use alloc::vec;
use alloc::vec::Vec;

use firstlight_gemm::{compare, diagnosis};

use super::{HARDWARE, Inputs, first_job, unless_unsupported};
use crate::Stop;
use crate::cause::compute as cause;
use crate::hal::{Capabilities, Overflow, Shape};
use crate::prelude::*;
use crate::stages::accelerator::Accelerator;

/// The side of the largest array whose cells are told apart. Its results have to fit the heap.
const MAX_TILE: usize = 512;

// These two do not need `matmul.engine`, so they still run if that fails, and say why it did.
register_test!(
    Test::new("matmul.engine_macs", macs)
        .about("Uses every cell of the array many times, and names each bad one by row and column")
        .on(HARDWARE)
        .needs(&["npu.power_on", "ddr.addr_bus"])
);

fn macs(t: &Context<'_>) -> Outcome {
    const ROUNDS: u32 = 16;
    const EXTREMES: [[i8; 2]; 4] = [[-128, -128], [-128, 127], [127, -128], [127, 127]];
    let mut accelerator = Accelerator::new(t)?;
    let Some(side) = accelerator.tile.filter(|&side| side <= MAX_TILE) else {
        skip!("its driver gives no side for its array, of up to {MAX_TILE}");
    };
    let depths = (1..=accelerator.capabilities.exact_terms().min(16)).rev();
    let mut shapes = depths.map(|k| Shape { m: side, n: side, k });
    let Some(shape) = shapes.find(|&shape| accelerator.capabilities.takes(shape)) else {
        skip!("it takes no job that fills its array");
    };
    let (mut wrong, mut first) = (vec![0; side * side], None);
    for round in 0..ROUNDS {
        let mut inputs = Inputs::random(shape, round);
        if let Some(&[a, b]) = EXTREMES.get(round as usize) {
            inputs.a.fill(a);
            inputs.b.fill(b);
        }
        let (found, expected) = (inputs.one_job(t, &mut accelerator)?, inputs.expected());
        for (at, count) in wrong.iter_mut().enumerate() {
            *count += u32::from(found[at] != expected[at]);
        }
        first = first.or(compare(&found, &expected, side, None).err());
    }
    t.metric("cells", side * side, "");
    let Some(mismatch) = first else { return Ok(()) };
    diagnosis::bad_macs(&wrong, side).into_iter().for_each(|cause| t.report(cause));
    Err(mismatch.into())
}

register_test!(
    Test::new("matmul.engine_extremes", extremes)
        .about("Multiplies each of the 256 operands by each, from -128 to 127")
        .on(HARDWARE)
        .needs(&["npu.power_on", "ddr.addr_bus"])
);

fn extremes(t: &Context<'_>) -> Outcome {
    let values = Vec::from_iter(i8::MIN..=i8::MAX);
    let shape = Shape { m: values.len(), n: values.len(), k: 1 };
    let inputs = Inputs { shape, a: values.clone(), b: values };
    let mut accelerator = Accelerator::new(t)?;
    let found = inputs.multiply(t, &mut accelerator)?;
    match compare(&found, &inputs.expected(), shape.n, accelerator.tile) {
        Err(mismatch) if mismatch.mac.is_none() => {
            Err(diagnosis::bad_multiplication(&inputs.a, &found, mismatch).into())
        }
        result => Ok(result?),
    }
}

register_test!(
    Test::new("matmul.engine_shapes", shapes)
        .about("Products with sides around the array's, and with the longest sides that it takes")
        .on(HARDWARE)
        .needs(&["matmul.engine_guard"])
);

fn shapes(t: &Context<'_>) -> Outcome {
    /// A longer side is tried only up to this.
    const LONGEST: usize = 1 << 16;
    let mut accelerator = Accelerator::new(t)?;
    let (capabilities, side) = (accelerator.capabilities, accelerator.tile.unwrap_or(8).min(64));
    let sides = [1, 2, (side - 1).max(1), side, side + 1, 2 * side + 1, 3 * side + 2];
    // Each two dimensions meet at every pair of these sides.
    let pairs = (0..sides.len()).flat_map(|m| (0..sides.len()).map(move |n| (m, n)));
    let around =
        pairs.map(|(m, n)| Shape { m: sides[m], n: sides[n], k: sides[(m + n) % sides.len()] });
    let mut shapes = Vec::from_iter(around.map(|shape| first_job(&accelerator, shape)));
    let (one, Capabilities { max, multiple_of, .. }) = (Shape { m: 1, n: 1, k: 1 }, capabilities);
    let longest = max.zip_with(multiple_of, |max, step| max.min(LONGEST) / step * step);
    let Shape { m, n, k } = Shape { k: longest.k.min(capabilities.exact_terms()), ..longest };
    let long = [Shape { m, ..one }, Shape { n, ..one }, Shape { k, ..one }];
    shapes.extend(long.into_iter().filter(|&shape| capabilities.takes(shape)));

    let mut tested = 0_u32;
    for (seed, shape) in (0..).zip(shapes) {
        let inputs = Inputs::random(shape, seed);
        let mut check = || -> Outcome {
            compare(&inputs.one_job(t, &mut accelerator)?, &inputs.expected(), shape.n, None)?;
            tested += 1;
            Ok(())
        };
        if let Err(Stop::Fail(why)) = unless_unsupported(t, format_args!("{shape} is"), check()) {
            return Err(cause::WithShape { shape: &shape, cause: &why }.into());
        }
    }
    if tested == 0 {
        skip!("its driver takes none of these shapes");
    }
    t.metric("shapes", tested, "");
    Ok(())
}

register_test!(
    Test::new("matmul.engine_saturate", saturate)
        .about("Sums that pass both limits of the accumulators, and saturate or wrap as promised")
        .on(HARDWARE)
        .needs(&["matmul.engine_guard", "matmul.engine_extremes"])
);

fn saturate(t: &Context<'_>) -> Outcome {
    const ROWS: [i8; 2] = [-128, 127];
    let mut accelerator = Accelerator::new(t)?;
    let capabilities @ Capabilities { accumulator_bits: bits, overflow, .. } =
        accelerator.capabilities;
    // The first column passes both limits. The second stops just short of them.
    let (k, exact) = ((1 << (bits - 1)) / (127 * 128) + 2, capabilities.exact_terms());
    let shape = Shape { m: 2, n: 2, k };
    if overflow == Overflow::Unspecified {
        skip!("its driver does not say what becomes of a sum that overflows");
    } else if !capabilities.takes(shape) {
        skip!("it takes no job with the {k} terms that make a sum overflow");
    }
    let mut b = vec![-128; 2 * k];
    b[2 * exact..].iter_mut().skip(1).step_by(2).for_each(|operand| *operand = 0);
    let inputs = Inputs { shape, a: ROWS.map(|a| vec![a; k]).concat(), b };
    let found = inputs.one_job(t, &mut accelerator)?;
    let terms = [i64::try_from(k)?, i64::try_from(exact)?];
    let sums = ROWS.map(|a| terms.map(|terms| terms * i64::from(a) * -128));
    let expected = |overflow| {
        Vec::from_iter(
            sums.as_flattened().iter().map(|&sum| diagnosis::overflowed(sum, bits, overflow)),
        )
    };
    compare(&found, &expected(overflow), shape.n, None).map_err(|mismatch| match () {
        _ if found == expected(Overflow::Wraps) => cause::SumsWrap { mismatch }.into(),
        _ if found == expected(Overflow::Saturates) => cause::SumsSaturate { mismatch }.into(),
        _ => cause::WrongOverflow { bits, mismatch }.into(),
    })
}
