//! DDR: train each lane, then test the data lines, the address lines and the cells, in that order,
//! so that each test can trust the ones before it.

mod cells;

use alloc::{format, vec};

use firstlight_logic::memtest::{self, Memory};
use firstlight_logic::training;

use crate::prelude::*;

register_test!(
    Test::new("ddr.train", train)
        .about("Sweeps each lane's delay, and sets it to the centre of its window")
        .on(&[Part::DdrController])
        .needs(&["power.rails", "clock.plls"])
);

fn train(t: &Context<'_>) -> Outcome {
    let mut dram = t.dram()?;
    let mut controller = t.ddr_controller()?;
    let (address, lanes) = (dram.ranges()[0].start, controller.lanes());
    controller.begin_training()?;

    let mut sweeps = vec![vec![0; controller.taps() as usize]; lanes];
    for tap in 0..controller.taps() {
        (0..lanes).for_each(|lane| controller.set_delay(lane, tap));
        let wrong = training::PATTERNS
            .iter()
            .fold(0, |wrong, &word| wrong | dram.echo(address, word).wrong_bits());
        for (byte, bits) in wrong.to_le_bytes().into_iter().enumerate() {
            sweeps[byte % lanes][tap as usize] |= bits;
        }
    }
    t.metric("lanes", lanes, "");
    t.metric("taps", controller.taps(), "");
    for (lane, sweep) in sweeps.iter().enumerate() {
        let Some(window) = training::window(sweep) else {
            t.error(format_args!(
                "lane {lane} has no window: it reads wrong at all {} delays",
                sweep.len()
            ));
            continue;
        };
        let centre = window.start().midpoint(*window.end());
        controller.set_delay(lane, centre);
        t.metric(&format!("lane{lane}_centre"), centre, "taps");
        t.metric(&format!("lane{lane}_width"), window.count(), "taps");
    }
    Ok(controller.end_training()?)
}

register_test!(
    Test::new("ddr.data_bus", data_bus)
        .about("Walks a one and a zero across the data lines")
        .on(&[Part::Dram])
        .needs(&["ddr.train"])
);

fn data_bus(t: &Context<'_>) -> Outcome {
    let mut dram = t.dram()?;
    let ranges = dram.ranges();
    for fault in memtest::data_bus(&mut dram, [ranges[0].start, ranges[ranges.len() - 1].end - 128])
    {
        t.error(fault.describe(dram.pins));
    }
    Ok(())
}

register_test!(
    Test::new("ddr.addr_bus", address_bus)
        .about("Flips each address line, and looks for aliases")
        .on(&[Part::Dram])
        .needs(&["ddr.data_bus"])
);

fn address_bus(t: &Context<'_>) -> Outcome {
    let mut dram = t.dram()?;
    let ranges = dram.ranges();
    let (lines, faults) = memtest::address_bus(&mut dram, &ranges);
    t.metric("lines", lines.count_ones(), "");
    for fault in faults {
        t.error(fault.describe(dram.pins));
    }
    Ok(())
}

register_test!(
    Test::new("ddr.cells", cells::cells)
        .about("Runs March C- over 8 MiB spread across DRAM, or with --full over all of it")
        .on(&[Part::Dram])
        .needs(&["ddr.addr_bus"])
);
