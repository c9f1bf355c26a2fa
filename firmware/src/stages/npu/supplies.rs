//! The NPU's clock and its rails, while it works.

use alloc::format;

use firstlight_hsi::Geometry;
use tock_registers::interfaces::Readable;

use super::assembled;
use crate::cause::npu::{ClockMisstated, WrongClock};
use crate::cause::power::RailSags;
use crate::drivers::npu::{NPU, Npu};
use crate::hal::Rail;
use crate::prelude::*;
use crate::stages::{deviates, each_supported};
use crate::time::Instant;

register_test!(
    Test::new("npu.clock", clock)
        .about("Times a job's cycles by the generic timer")
        .on(&[NPU, Part::Clocks])
        .needs(&["npu.counters", "clock.rates", "clock.reference"])
);

fn clock(t: &Context<'_>) -> Outcome {
    let output = t.engine_node()?.cells("clocks").nth(1).unwrap_or(0) as usize;
    let Some(clock) = t.clocks()?.outputs().get(output).copied() else {
        skip!("the device tree gives the NPU no clock");
    };
    let (mut npu, expected) = (t.engine_as::<Npu>()?, clock.hz);
    // The same work on any NPU, in as many pieces as its SRAM needs.
    let count = (npu.geometry().sram_bytes() as usize / 2).min(1 << 20);
    let lookup = format!("lookup from=0 to=0 table=0 count={count}\n");
    let program = assembled(&lookup.repeat((6 << 20) / count))?;
    let (job, start) = (npu.start(&program, [])?, Instant::now());
    while !job.is_due() {}
    let nanos = start.elapsed_nanos().max(1);
    let measured = job.wait()?.cycles.saturating_mul(1_000_000_000) / nanos;
    t.metric("measured", measured, "Hz");
    ensure!(!deviates(measured, expected, 100), WrongClock { hz: measured, expected_hz: expected });
    let stated = npu.registers.CLOCK_HZ.get();
    ensure!(!deviates(stated, expected, 10), ClockMisstated { stated_hz: stated, hz: expected });
    Ok(())
}

register_test!(
    Test::new("npu.load", load)
        .about("Measures each rail while the array multiplies")
        .on(&[NPU, Part::Power])
        .needs(&["npu.engines", "power.voltages"])
);

fn load(t: &Context<'_>) -> Outcome {
    let (mut npu, mut power) = (t.engine_as::<Npu>()?, t.power()?);
    let (geometry, sram) = (npu.geometry(), npu.geometry().sram_bytes());
    let (b, c, n) = (sram / 2, sram / 4 * 3, (sram / 2048).min(256));
    let product = format!(
        "matmul a=0 b={b} c={c} m=128 n={n} k=512 a_stride=512 b_stride={n} c_stride={}\n",
        4 * n
    );
    // A faster array gets more work, so that the rails can be read while it is busy.
    let speed = (geometry.peak_macs() * (256 / n)).div_ceil(Geometry::DEFAULT.peak_macs());
    let products = speed as usize * if t.options().full { 256 } else { 8 };
    let program = assembled(&product.repeat(products.min(geometry.iccm_instructions())))?;
    each_supported(0..power.rails().len(), |index| {
        let at_rest = power.millivolts(index)?;
        let job = npu.start(&program, [])?;
        let mut lowest = power.millivolts(index)?;
        while !job.is_due() {
            lowest = lowest.min(power.millivolts(index)?);
        }
        job.wait()?;
        let Rail { name, millivolts } = &power.rails()[index];
        t.metric(name, lowest, "mV");
        if lowest < *millivolts.start() {
            t.report(RailSags {
                rail: name,
                idle_mv: at_rest,
                mv: lowest,
                min_mv: *millivolts.start(),
            });
        }
        Ok(())
    })
}
