//! Keeps any accelerator multiplying, and checks each result.

use firstlight_gemm::compare;

use super::{HARDWARE, Inputs, first_job};
use crate::cause::compute::WrongUnderLoad;
use crate::cause::power::TooHot;
use crate::hal::{Shape, Temperature};
use crate::prelude::*;
use crate::stages::accelerator::Accelerator;
use crate::stages::matmul::sustained::{PROGRESS, duration};
use crate::time::Instant;

/// The jobs of a run that is given no time.
const MIN_JOBS: u64 = 32;

register_test!(
    Test::new("matmul.engine_sustained", sustained)
        .about("Runs one job after another, and checks each result; for 30 s with --full")
        .on(HARDWARE)
        .needs(&["matmul.engine_guard", "matmul.engine_macs"])
);

fn sustained(t: &Context<'_>) -> Outcome {
    let (mut accelerator, duration) = (Accelerator::new(t)?, duration(t));
    // In a long run, long sums keep the array busy for more of the time than the CPU takes to check.
    let k = if duration.is_zero() { 64 } else { 1024 };
    let shape = first_job(&accelerator, Shape { m: 32, n: 32, k });
    // Two products take turns, so that a job which leaves the last results in place is wrong.
    let inputs = [1, 2].map(|seed| Inputs::random(shape, seed));
    let expected = inputs.each_ref().map(Inputs::expected);
    let (start, end) = (Instant::now(), Instant::after(duration));
    let (mut products, mut wrong_products) = (0, 0_u64);
    let (mut hottest, mut next_progress) = (None, Instant::after(PROGRESS));
    while products < MIN_JOBS || Instant::now() < end {
        let turn = usize::from(products % 2 == 1);
        let found = inputs[turn].one_job(t, &mut accelerator)?;
        products += 1;
        if let Err(mismatch) = compare(&found, &expected[turn], shape.n, accelerator.tile) {
            wrong_products += 1;
            if wrong_products == 1 {
                // It is logged now, since a chip that is wrong under load may hang next.
                t.report(WrongUnderLoad { product: products, mismatch });
            }
        }
        if products % MIN_JOBS == 0
            && let Ok(Temperature { celsius, limit }) =
                t.power().and_then(|mut it| it.temperature())
        {
            hottest = hottest.max(Some(celsius));
            if celsius >= limit && !duration.is_zero() {
                t.report(TooHot { celsius, limit });
                break;
            }
        }
        if Instant::now() >= next_progress {
            let share = crate::stages::soak::share(start, duration);
            t.progress(format_args!("{share}, {products} products, {wrong_products} wrong"));
            next_progress = Instant::after(PROGRESS);
        }
    }
    t.metric("products", products, "");
    t.metric("wrong_products", wrong_products, "");
    t.metric("duration", start.elapsed_nanos() / 1_000_000, "ms");
    hottest.inspect(|&celsius| t.metric("hottest", celsius, "C"));
    Ok(())
}
