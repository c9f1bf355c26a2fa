//! The counters of every core, one core after another.

use alloc::format;

use super::{count_loop, counting_pmu, instructions};
use crate::pmu::Pmu;
use crate::prelude::*;
use crate::stages::on_each_core;

register_test!(
    Test::new("pmu.cores", cores)
        .about("Counts a loop of known length on every core")
        .needs(&["pmu.count"])
);

fn cores(t: &Context<'_>) -> Outcome {
    counting_pmu()?;
    let count = || Pmu::detect().map(|pmu| count_loop::<1000>(&pmu).instructions());
    on_each_core(t, false, count, |core, counted| {
        match counted.map_err(|why| format!("core {core}: {why}"))? {
            Ok(counted) if counted == instructions(1000) => {
                t.metric(&format!("core{core}"), counted, "")
            }
            Ok(counted) => t.error(format_args!(
                "core {core} counted a loop of {} instructions as {counted}",
                instructions(1000)
            )),
            Err(why) => t.error(format_args!("core {core}: {why}")),
        }
        Ok(())
    })
}
