//! DDR: train each lane, then test the size, the data lines, the address lines, the byte masks and
//! the cells, in that order, so that each test can trust the ones before it. The files of the tests
//! that first silicon has no room for register those themselves.

#[cfg(not(feature = "first-silicon"))]
mod bandwidth;
mod cells;
mod diagnosis;
#[cfg(not(feature = "first-silicon"))]
mod ecc;
#[cfg(not(feature = "first-silicon"))]
mod hammer;
mod mirrors;
#[cfg(not(feature = "first-silicon"))]
mod patterns;
mod retention;
#[cfg(not(feature = "first-silicon"))]
mod signals;
#[cfg(not(feature = "first-silicon"))]
mod stress;
mod sweep;
mod training;
#[cfg(not(feature = "first-silicon"))]
mod widths;

use firstlight_memtest as memtest;
use firstlight_protocol::Size;

use crate::cause::ddr::{TooSmall, WordWrong};
use crate::config::{FULL_DIAGNOSIS, restoring};
use crate::memory::Dram;
use crate::prelude::*;

register_test!(
    Test::new("ddr.train", training::train)
        .about("Sweeps each lane's delay many times, and sets it to the centre of its window")
        .on(&[Part::DdrController])
        .needs(&["power.rails", "clock.plls", "clock.gates"])
);

register_test!(
    Test::new("ddr.margins", training::margins)
        .about("Plots each lane's narrowest window, and checks that it is wide enough")
        .on(&[Part::DdrController])
        .needs(&["ddr.train"])
);

register_test!(
    Test::new("ddr.size", size)
        .about(
            "Checks that there is memory all the way through, and that the image is in it only once"
        )
        .for_each(Part::DdrController)
        .needs(&["ddr.train"])
);

fn size(t: &Context<'_>) -> Outcome {
    if let (Some(expected), Some(present)) = (t.options().expect_memory, t.total_dram_size()?)
        && present < expected
    {
        t.report(TooSmall { bytes: Size(present), expected: Size(expected) });
    }
    #[cfg(not(feature = "first-silicon"))]
    report_what_uefi_found(t);
    if t.dram_size()? == 0 {
        skip!("the device tree has no memory");
    }
    let mut dram = t.dram()?;
    mirrors::of_the_firmware(t, &mut dram)?;
    for range in dram.ranges() {
        t.allow(sweep::TIME_FOR_A_PIECE);
        if let Some(hole) = memtest::hole(&mut restoring(&mut dram), range) {
            t.report(hole);
        }
    }
    Ok(())
}

/// UEFI tests memory too, and keeps from us what has failed.
#[cfg(not(feature = "first-silicon"))]
fn report_what_uefi_found(t: &Context<'_>) {
    use firstlight_platform::bytes_in;
    let (all, faulty) = (bytes_in(&t.board().memory()), t.board().faulty_memory());
    for range in &faulty {
        t.info(format_args!("UEFI has found errors in {:#x} to {:#x}", range.start, range.end - 1));
    }
    if !faulty.is_empty() {
        let bytes = Size(all.saturating_sub(bytes_in(&faulty)));
        t.report(TooSmall { bytes, expected: Size(all) });
    }
}

register_test!(
    Test::new("ddr.data_bus", data_bus)
        .about("Walks a one and a zero across the data lines")
        .on(&[Part::Dram])
        .needs(&["ddr.size"])
);

fn data_bus(t: &Context<'_>) -> Outcome {
    let mut dram = t.dram()?;
    let ranges = dram.ranges();
    let places = [ranges[0].start, ranges[ranges.len() - 1].end - 128];
    let mut faults = memtest::data_bus(&mut restoring(&mut dram), places, 1);
    if let Some(fault) = faults.iter().find(|fault| FULL_DIAGNOSIS && !fault.is_steady()) {
        // At once, since bad memory may hang the board during the diagnosis.
        t.report(WordWrong { reading: fault.evidence });
        // A line that fails only on these patterns, and not every time, soon does so at both places.
        let again = memtest::data_bus(&mut restoring(&mut dram), places, 64);
        if diagnosis::blames_the_bus(t, &mut dram, |_| again.iter().any(|it| !it.is_whole_words()))
        {
            return Ok(());
        }
        faults = if again.is_empty() { faults } else { again };
    }
    faults.iter().for_each(|fault| t.report(fault.cause(dram.pins)));
    if faults.iter().any(|fault| fault.is_whole_words()) {
        return address_bus(t);
    }
    Ok(())
}

register_test!(
    Test::new("ddr.addr_bus", address_bus)
        .about("Flips each address line, and looks for aliases and mirrors")
        .on(&[Part::Dram])
        .needs(&["ddr.data_bus"])
);

fn address_bus(t: &Context<'_>) -> Outcome {
    let mut dram = t.dram()?;
    let ranges = dram.ranges();
    let memtest::AddressBus { lines, faults } =
        memtest::address_bus(&mut restoring(&mut dram), &ranges);
    t.metric("lines", lines.count_ones(), "");
    // The diagnosis tries the address lines again by itself.
    if !faults.is_empty() && diagnosis::blames_the_bus(t, &mut dram, |_| false) {
        return Ok(());
    }
    faults.iter().for_each(|fault| t.report(fault.cause(dram.pins)));
    if faults.is_empty() {
        mirrors::in_free_memory(t, &mut dram);
    }
    Ok(())
}

register_test!(
    Test::new("ddr.controllers", mirrors::across_controllers)
        .about("Looks for mirrors across the controllers")
        .across_controllers()
        .needs(&["ddr.addr_bus"])
);

register_test!(
    Test::new("ddr.byte_mask", byte_mask)
        .about("Writes each byte of a word alone")
        .on(&[Part::Dram])
        .needs(&["ddr.addr_bus"])
);

fn byte_mask(t: &Context<'_>) -> Outcome {
    let mut dram = t.dram()?;
    let (pins, address) = (dram.pins, dram.ranges()[0].start);
    let causes = memtest::byte_masks(&mut dram, pins, address, Dram::write_byte);
    let sees_again =
        |dram: &mut Dram<'_>| memtest::byte_masks(dram, pins, address, Dram::write_byte) == causes;
    if causes.is_empty() || !diagnosis::blames_the_bus(t, &mut dram, sees_again) {
        causes.into_iter().for_each(|cause| t.report(cause));
    }
    Ok(())
}

register_test!(
    Test::new("ddr.cells", cells::cells)
        .about("Runs March C- over every free byte, a piece at a time, on all cores")
        .on(&[Part::Dram])
        .needs(&["ddr.byte_mask"])
);

register_test!(
    Test::new("ddr.retention", retention::retention)
        .about(
            "Runs moving inversions over all those cells at once, with pauses for them to leak in"
        )
        .on(&[Part::Dram])
        .needs(&["ddr.cells"])
);
