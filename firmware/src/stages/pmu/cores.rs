//! The counters of every core, one core after another.

use alloc::format;

use super::{count_loop, counting_pmu, instructions};
use crate::cause::Cause;
use crate::cause::harness::OnCore;
use crate::cause::pmu::CoreMiscount;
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
        let expected = instructions(1000);
        match counted.map_err(|why| Cause::from(OnCore { core, cause: &why }))? {
            Ok(count) if count == expected => t.metric(&format!("core{core}"), count, ""),
            Ok(count) => t.report(CoreMiscount { core, expected, count }),
            Err(why) => t.report(OnCore { core, cause: &why }),
        }
        Ok(())
    })
}
