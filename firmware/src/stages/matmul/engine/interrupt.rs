//! Any accelerator's interrupt: that it comes at the end of each job, and only then.

use firstlight_gemm::compare;

use super::{Inputs, first_job};
use crate::cause::compute::{NotTaken, RaisedWhileIdle};
use crate::hal::{Shape, Unsupported};
use crate::interrupts::Listener;
use crate::prelude::*;
use crate::stages::accelerator::Accelerator;

register_test!(
    Test::new("matmul.engine_interrupt", interrupt)
        .about("Takes the interrupt at the end of jobs of many lengths, and none in between")
        .on(&[Part::MatmulEngine, Part::Dram, Part::Gic])
        .needs(&["matmul.engine_guard", "cpu.interrupt"])
);

fn interrupt(t: &Context<'_>) -> Outcome {
    let Some(line) = t.board().interrupt(t.engine_node()?, 0) else {
        skip!("the device tree gives the accelerator no interrupt on the GIC");
    };
    let mut accelerator = Accelerator::new(t)?;
    accelerator.method = |engine, shape, a, b, c| engine.multiply_with_interrupt(shape, a, b, c);
    let jobs = if t.options().full { 1024 } else { 32_u32 };
    for job in 0..jobs {
        let shape = Shape { m: 4, n: 4, k: 1 + job as usize % 32 * 8 };
        let inputs = Inputs::random(first_job(&accelerator, shape), job);
        // The core notes the interrupt for every listener, so this one sees what the driver takes.
        let witness = Listener::new(line)?;
        let found = inputs.one_job(t, &mut accelerator);
        let has_arrived = witness.has_arrived();
        // A stuck line ends the job early, so that comes ahead of what is wrong with the job.
        if !found.as_ref().is_err_and(|why| why.is::<Unsupported>()) {
            ensure!(Listener::is_quiet(line)?, RaisedWhileIdle { intid: line.id });
        }
        let found = found?;
        ensure!(has_arrived, NotTaken { job, intid: line.id });
        compare(&found, &inputs.expected(), inputs.shape.n, None)?;
    }
    t.metric("jobs", jobs, "");
    Ok(())
}
