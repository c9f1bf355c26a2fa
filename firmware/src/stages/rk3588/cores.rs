//! Each core of the RK3588's NPU: its identity, its interrupt, its recovery, and its faster clocks.

use firstlight_gemm::compare;
use firstlight_rk3588_task::Kind;

use super::products::{Operands, SHAPE};
use super::{npu_nodes, of_core, test};
use crate::cause::Cause;
use crate::cause::clock::{ClockRate, PllWrongRate};
use crate::cause::compute::RaisedWhileIdle;
use crate::cause::rk3588::{NotRecovered, NotRk3588, RailTooLowForClock, WrongWhenFast};
use crate::drivers::rk3588::job::Job;
use crate::drivers::rk3588::npu::{Npu, on_core};
use crate::drivers::rk3588::npu_core::Core;
use crate::drivers::rk3588::rail::NpuRail;
use crate::hal::{Result, Unsupported};
use crate::interrupts::Listener;
use crate::prelude::*;
use crate::time::Duration;

/// "FIRE".
const VERSION: u32 = 0x4649_5245;

/// A test for each of the NPU's nodes.
pub(super) const fn of_each_node(name: &'static str, run: fn(&Context<'_>) -> Outcome) -> Test {
    test(name, run).for_each(Part::MatmulEngine).limit(Duration::from_secs(10))
}

/// Runs `check` on each core of the test's node. One core's failure does not keep it from the others.
pub(super) fn each_core(
    t: &Context<'_>,
    doing: &str,
    mut check: impl FnMut(&Core) -> Result<()>,
) -> Outcome {
    npu_nodes(t)?;
    for core in &t.engine_as::<Npu>()?.cores {
        t.info(format_args!("core {}: {doing}", core.number));
        match on_core(core.number, check(core)) {
            Err(why) if !why.is::<Unsupported>() => t.report(why),
            other => other?,
        }
    }
    Ok(())
}

register_test!(
    of_each_node("npu.rk3588_identity", identity)
        .about("Reads each core's version once it is seen to be up, and switches its IOMMU off")
        .needs(&["npu.rk3588_clocks"])
        .needed_by(&["npu.power_on"])
);

fn identity(t: &Context<'_>) -> Outcome {
    each_core(t, "the first access, if the PMU and the CRU say that it is up", |core| {
        let version = core.version()?;
        ensure!(version == VERSION, NotRk3588 { version });
        t.info(format_args!(
            "core {}: its version is {version:#x}; next is its IOMMU",
            core.number
        ));
        t.metric(&of_core(core.number, "was_paging"), u32::from(core.switch_iommus_off()?), "");
        Ok(())
    })
}

register_test!(
    of_each_node("npu.rk3588_interrupt", interrupt)
        .about("Takes each core's interrupt at the end of a job, and at no other time")
        .needs(&["npu.power_on", "cpu.interrupt"])
        .needed_by(&["matmul.engine_interrupt"])
);

fn interrupt(t: &Context<'_>) -> Outcome {
    each_core(t, "its first jobs", |core| {
        let line = core
            .interrupt
            .ok_or(Unsupported("the device tree gives it no interrupt on the GIC"))?;
        // The two banks of registers take turns, and each has an interrupt bit of its own.
        for seed in 0..2 {
            ensure!(Listener::is_quiet(line)?, RaisedWhileIdle { intid: line.id });
            let Operands { a, b } = Operands::sparse(seed);
            core.multiply(SHAPE, &a, &b, Some(&Listener::new(line)?))?;
        }
        ensure!(Listener::is_quiet(line)?, RaisedWhileIdle { intid: line.id });
        Ok(())
    })
}

register_test!(
    of_each_node("npu.rk3588_recovery", recovery)
        .about("Stalls each core, resets it, and checks that it multiplies again")
        .needs(&["npu.rk3588_macs"])
);

fn recovery(t: &Context<'_>) -> Outcome {
    each_core(t, "a job that is meant to stall, and then a reset", |core| {
        let operands = Operands::dense(1);
        let stalled = core.in_heap(SHAPE, |space| {
            let mut job = Job::new(space, SHAPE, &operands.a, &operands.b);
            job.kind = Kind::Stall;
            core.run(&mut job, None)
        });
        match stalled.map_err(Cause::from) {
            Ok(()) => t.info(format_args!("core {}: the job ended all the same", core.number)),
            Err(why) if why.kind() != "never_ends" => return Err(why.into()),
            Err(_) => {}
        }
        let again = operands
            .multiply(core)
            .and_then(|c| Ok(compare(&c, &operands.expected(), SHAPE.n, None)?));
        again.map_err(|why| NotRecovered { reason: &why }.into())
    })
}

register_test!(
    of_each_node("npu.rk3588_speed", speed)
        .about("With --npu-mhz: raises the clock if the rail allows it, and checks the products")
        .needs(&["npu.rk3588_macs"])
        .only_by_name()
);

/// The least voltage for a rate, by the strictest of the vendor's tables that has it or a faster one.
fn millivolts_for(mhz: u32) -> u32 {
    match mhz {
        ..=800 => 750,
        801..=900 => 838,
        _ => 850,
    }
}

fn speed(t: &Context<'_>) -> Outcome {
    const PRODUCTS: u32 = 16;
    let Some(mhz) = t.options().npu_mhz else { skip!("the npu_mhz option gives no rate") };
    let mv = NpuRail::of(t.board(), &npu_nodes(t)?[0])?.set_point(t.board())?;
    ensure!(mv >= millivolts_for(mhz), RailTooLowForClock { mv, mhz, min_mv: millivolts_for(mhz) });
    each_core(t, "asking TF-A for the faster clock", |core| {
        core.try_clock(mhz, |hz| {
            let (hz, expected_hz) = (hz.into(), u64::from(mhz) * 1_000_000);
            t.metric(&of_core(core.number, "rate"), hz, "Hz");
            // A ring oscillator follows the voltage and the silicon, so its rate is only roughly known.
            let is_plausible = (expected_hz / 2..2 * expected_hz).contains(&hz);
            ensure!(
                is_plausible,
                PllWrongRate { rate: ClockRate { clock: "npu", hz, expected_hz } }
            );
            for operands in (0..PRODUCTS).map(Operands::dense) {
                compare(&operands.multiply(core)?, &operands.expected(), SHAPE.n, None)
                    .map_err(|mismatch| WrongWhenFast { mhz, mismatch })?;
            }
            Ok(())
        })
    })
}
