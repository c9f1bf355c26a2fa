//! The RK3588's own tests: its sensors, and then its NPU from the rail inwards. Other chips do not have
//! them in their plans. Each step that could hang the chip is logged before it is taken.

mod cores;
mod products;

use alloc::format;
use alloc::vec::Vec;
use core::any::Any;

use crate::cause::power::{RailHigh, RailLow, TooHot};
use crate::cause::rk3588::AtSensor;
use crate::drivers::rk3588::cru::{self, Cru};
use crate::drivers::rk3588::npu::{self, on_core};
use crate::drivers::rk3588::npu_core::numbers_in;
use crate::drivers::rk3588::pmu::Pmu;
use crate::drivers::rk3588::rail::NpuRail;
use crate::drivers::rk3588::tsadc::{self, Tsadc};
use crate::hal::{Device, Result, Unsupported};
use crate::prelude::*;

const CHIP: &[Part] = &[Part::Compatible(cru::COMPATIBLE)];

const fn test(name: &'static str, run: fn(&Context<'_>) -> Outcome) -> Test {
    Test::new(name, run).on(CHIP).only_if_present()
}

/// The NPU's nodes that are enabled, of which there is at least one.
fn npu_nodes(t: &Context<'_>) -> Result<Vec<Device<'static>>> {
    let mut nodes = Vec::new();
    t.board().for_each(|node| {
        nodes.extend(npu::COMPATIBLE.iter().any(|it| node.is_compatible(it)).then(|| node.clone()))
    });
    if nodes.is_empty() {
        return Err(Unsupported("the NPU's node is missing or disabled in the device tree").into());
    }
    Ok(nodes)
}

fn core_numbers(t: &Context<'_>) -> Result<Vec<usize>> {
    Ok(npu_nodes(t)?.iter().flat_map(numbers_in).collect())
}

register_test!(
    Test::new("power.rk3588_sensors", sensors)
        .about("Reads each of the RK3588's seven temperatures")
        .on(&[Part::Compatible(tsadc::COMPATIBLE)])
        .only_if_present()
);

fn sensors(t: &Context<'_>) -> Outcome {
    let power = t.power()?;
    let Some(tsadc) = (&*power as &dyn Any).downcast_ref::<Tsadc>() else {
        skip!("the thermometer has another driver");
    };
    for (number, sensor) in tsadc::SENSORS.into_iter().enumerate() {
        match tsadc.celsius(number).inspect(|&celsius| t.metric(sensor, celsius, "C")) {
            Ok(..tsadc::LIMIT) => {}
            Ok(celsius) => {
                t.report(AtSensor { sensor, cause: &TooHot { celsius, limit: tsadc::LIMIT } })
            }
            Err(why) => t.report(why),
        }
    }
    Ok(())
}

register_test!(
    test("npu.rk3588_rail", rail).about("Reads the set point of the NPU's rail over I2C")
);

fn rail(t: &Context<'_>) -> Outcome {
    let nodes = npu_nodes(t)?;
    t.info(
        "the driver for the RK3588's NPU has not yet run on silicon; docs/rk3588.md says what to send back",
    );
    let unread = |_: &_| t.info("the rail is not checked, and is taken to be on");
    let supply = NpuRail::of(t.board(), &nodes[0]).inspect_err(unread)?;
    let (rail, min_mv, max_mv) = (supply.name, *supply.limits.start(), *supply.limits.end());
    t.info(format_args!("reading {rail} at {:#x} on {}", supply.address, supply.bus.name()));
    let mv = supply.set_point(t.board())?;
    t.metric("set_point", mv, "mV");
    ensure!(mv >= min_mv, RailLow { rail, mv, min_mv, max_mv });
    ensure!(mv <= max_mv, RailHigh { rail, mv, min_mv, max_mv });
    Ok(())
}

register_test!(
    test("npu.rk3588_domains", domains)
        .about("Switches the NPU's power domains on, and releases their idle requests")
        .needs(&["npu.rk3588_rail"])
);

fn domains(t: &Context<'_>) -> Outcome {
    let (cores, cru, pmu) = (core_numbers(t)?, Cru::of(t.board())?, Pmu::of(t.board())?);
    // A domain is switched only with its root clocks running, and never at a fast rate.
    t.info("starting the root clocks, and switching on the domain NPU");
    cru.choose_safe_clock()?;
    cru.open_roots()?;
    let mut were_on = u32::from(pmu.power_npu()?);
    // The other cores' domains are inside that of core 0.
    for core in (0..3).filter(|core| *core == 0 || cores.contains(core)) {
        t.info(format_args!("switching on the domain {}", ["NPUTOP", "NPU1", "NPU2"][core]));
        were_on += u32::from(pmu.power_core(core)?);
        pmu.release_idle(core)?;
    }
    t.metric("already_on", were_on, "");
    Ok(())
}

register_test!(
    test("npu.rk3588_clocks", clocks)
        .about("Clocks each core of the NPU at 198 MHz, and resets it")
        .needs(&["npu.rk3588_domains"])
);

fn clocks(t: &Context<'_>) -> Outcome {
    let (cores, cru) = (core_numbers(t)?, Cru::of(t.board())?);
    t.metric("set_rate", cru.choose_safe_clock()?, "Hz");
    for core in cores {
        t.info(format_args!("clocking and resetting core {core}"));
        on_core(core, cru.open_core(core).and_then(|()| cru.reset_core(core)))?;
    }
    Ok(())
}

/// The name of one core's metric.
fn of_core(number: usize, name: &str) -> alloc::string::String {
    format!("core{number}_{name}")
}
