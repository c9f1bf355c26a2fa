//! NPU: switch it on, then test outwards from its registers to its memories, DMA and interrupt.

use alloc::vec::Vec;

use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::registers::npu::{Geometry, Interrupts, Version};
use firstlight_hsi::{ICCM_BYTES, SRAM_BANKS, SRAM_BYTES, TILE, TILES_PER_CYCLE};
use firstlight_logic::memtest::{self, Errors};
use tock_registers::interfaces::{Readable, Writeable};

use super::program;
use crate::drivers::npu::{JobError, NPU, Npu, Terms};
use crate::interrupts::Listener;
use crate::memory::Memory;
use crate::prelude::*;
use crate::time::{Duration, wait_until};

const PATIENCE: Duration = Duration::from_millis(5);
/// What `round_trip.npu` moves, and where it puts it in SRAM.
const TRIP_BYTES: usize = 4096;
const TRIP_SRAM: u64 = 0x1_0000;

register_test!(
    Test::new("npu.power_on", power_on)
        .about("Applies power, then the clock, then releases isolation and reset")
        .on(&[Part::MatmulEngine])
        .needs(&["power.rails", "clock.plls"])
);

fn power_on(t: &Context<'_>) -> Outcome {
    t.switch_on(t.engine_node()?)?;
    Ok(())
}

register_test!(
    Test::new("npu.identity", identity)
        .about("Checks the ID, the HSI version and the geometry")
        .on(&[NPU])
        .needs(&["npu.power_on"])
);

fn identity(t: &Context<'_>) -> Outcome {
    let registers = t.engine_as::<Npu>()?.registers;
    let (version, geometry) = (registers.VERSION.extract(), registers.GEOMETRY.extract());
    t.info(format_args!("HSI {}.{}", version.read(Version::MAJOR), version.read(Version::MINOR)));
    for (name, found, expected) in [
        ("GEOMETRY.TILE", geometry.read(Geometry::TILE), TILE),
        ("GEOMETRY.TILES_PER_CYCLE", geometry.read(Geometry::TILES_PER_CYCLE), TILES_PER_CYCLE),
        ("GEOMETRY.SRAM_BANKS", geometry.read(Geometry::SRAM_BANKS), SRAM_BANKS),
        ("ICCM_BYTES", registers.ICCM_BYTES.get(), ICCM_BYTES),
        ("SRAM_BYTES", registers.SRAM_BYTES.get(), SRAM_BYTES),
    ] {
        ensure!(found == expected, "{name} reads {found}, expected {expected}");
    }
    Ok(())
}

register_test!(
    Test::new("npu.registers", registers)
        .about("Walks a one and a zero through the writable registers")
        .on(&[NPU])
        .needs(&["npu.identity"])
);

fn registers(t: &Context<'_>) -> Outcome {
    let registers = t.engine_as::<Npu>()?.registers;
    loop_back(format_args!("SCRATCH"), &registers.SCRATCH)?;
    loop_back(format_args!("PROGRAM_START"), &registers.PROGRAM_START)?;
    loop_back(format_args!("PROGRAM_LENGTH"), &registers.PROGRAM_LENGTH)?;
    for (index, region) in registers.REGION.iter().enumerate() {
        loop_back(format_args!("REGION[{index}].BASE"), &region.BASE)?;
        loop_back(format_args!("REGION[{index}].SIZE"), &region.SIZE)?;
    }
    Ok(())
}

fn loop_back<T>(
    name: core::fmt::Arguments<'_>,
    register: &(impl Readable<T = T> + Writeable<T = T>),
) -> Outcome
where
    T: tock_registers::UIntLike + From<u8> + Into<u64>,
{
    for one in (0..8 * size_of::<T>()).map(|bit| T::from(1) << bit) {
        for pattern in [one, !one] {
            register.set(pattern);
            let (wrote, read): (u64, u64) = (pattern.into(), register.get().into());
            let bit = (wrote ^ read).trailing_zeros();
            ensure!(read == wrote, "{name} bit {bit} is wrong: wrote {wrote:#x}, read {read:#x}");
        }
    }
    register.set(T::zero());
    Ok(())
}

register_test!(
    Test::new("npu.iccm", iccm)
        .about("Runs March C- over ICCM")
        .on(&[NPU])
        .needs(&["npu.registers"])
);

fn iccm(t: &Context<'_>) -> Outcome {
    let (mut npu, mut errors) = (t.engine_as::<Npu>()?, Errors::default());
    let range = npu.iccm.range();
    memtest::march(&mut npu.iccm, range, 0, &mut errors);
    if let Some(first) = errors.examples().first() {
        t.error(format_args!("ICCM: {first} ({} wrong reads)", errors.count()));
    }
    Ok(())
}

register_test!(
    Test::new("npu.sram", sram)
        .about("Runs March C- over SRAM")
        .on(&[NPU])
        .needs(&["npu.registers"])
);

fn sram(t: &Context<'_>) -> Outcome {
    let (mut npu, mut errors) = (t.engine_as::<Npu>()?, Errors::default());
    let range = npu.sram.range();
    memtest::march(&mut npu.sram, range.clone(), 0, &mut errors);
    if let Some(first) = errors.examples().first() {
        let bank = (first.reading.address - range.start) / u64::from(SRAM_BYTES / SRAM_BANKS);
        t.error(format_args!("SRAM bank {bank}: {first} ({} wrong reads)", errors.count()));
    }
    Ok(())
}

register_test!(
    Test::new("npu.dma", dma)
        .about("Moves a buffer from DDR to SRAM and back, checking it in both places")
        .on(&[NPU])
        .needs(&["npu.iccm", "npu.sram", "ddr.addr_bus"])
);

fn dma(t: &Context<'_>) -> Outcome {
    let mut random = fastrand::Rng::with_seed(1);
    let words: Vec<_> = (0..TRIP_BYTES / 8).map(|_| random.u64(..)).collect();
    let (source, mut target) = (t.buffer_of(&words)?, t.buffer::<u64>(words.len())?);
    let mut npu = t.engine_as::<Npu>()?;
    let counts = t.timed(|| {
        npu.start(program!("round_trip"), [source.lend_input(), target.lend_output()])?.wait()
    })?;
    t.job_metrics(counts);

    let in_sram = npu.sram.range().start + TRIP_SRAM;
    for (offset, sent) in (0..).step_by(8).zip(&words) {
        let loaded = npu.sram.read(in_sram + offset);
        ensure!(
            loaded == *sent,
            "the load is wrong at byte {offset}: DDR has {sent:#018x}, SRAM got {loaded:#018x}"
        );
    }
    target.check_output()?;
    for (offset, (sent, stored)) in (0..).step_by(8).zip(words.iter().zip(target.iter())) {
        ensure!(
            stored == sent,
            "the store is wrong at byte {offset}: SRAM has {sent:#018x}, DDR got {stored:#018x}"
        );
    }
    Ok(())
}

register_test!(
    Test::new("npu.faults", faults)
        .about("Checks that the NPU refuses a transfer that leaves its region")
        .on(&[NPU])
        .needs(&["npu.dma"])
);

fn faults(t: &Context<'_>) -> Outcome {
    let (source, mut one_short) = (t.buffer::<u8>(TRIP_BYTES)?, t.buffer::<u8>(TRIP_BYTES - 1)?);
    let mut npu = t.engine_as::<Npu>()?;
    let regions = [source.lend_input(), one_short.lend_output()];
    let past_the_end = regions[1].address_for(&npu.node)?.0 + regions[1].bytes() as u64;
    match npu.start(program!("round_trip"), regions)?.wait() {
        Err(JobError::Fault { code, index: 1, address })
            if code == FaultCode::RegionRange as u32 && address == past_the_end =>
        {
            Ok(())
        }
        Err(other) => Err(alloc::format!(
            "expected a range fault at instruction 1, address {past_the_end:#x}: {other}"
        )
        .into()),
        Ok(_) => Err("a store past the end of its region was not refused".into()),
    }
}

register_test!(
    Test::new("npu.interrupt", interrupt)
        .about("Takes the interrupt at the end of a job, and clears it")
        .on(&[NPU, Part::Gic])
        .needs(&["npu.dma", "cpu.interrupt"])
);

fn interrupt(t: &Context<'_>) -> Outcome {
    let mut npu = t.engine_as::<Npu>()?;
    let (registers, Some(line)) = (npu.registers, npu.interrupt) else {
        skip!("the device tree gives the NPU no interrupt on the GIC");
    };
    let expect_quiet = |when: &str| -> Outcome {
        // The read pushes out a posted write, which may be the one that lowers the line.
        let status = registers.IRQ_STATUS.get();
        let listener = Listener::new(line)?;
        let raised = wait_until(Duration::from_micros(20), || listener.has_arrived());
        ensure!(!raised, "INTID {} is raised {when}: IRQ_STATUS reads {status:#x}", line.id);
        Ok(())
    };
    registers.IRQ_STATUS.set(!0);
    registers.IRQ_ENABLE.write(Interrupts::DONE::SET);
    expect_quiet("before any job has finished")?;

    let listener = Listener::new(line)?;
    let (source, mut target) = (t.buffer::<u8>(TRIP_BYTES)?, t.buffer::<u8>(TRIP_BYTES)?);
    let job = npu.start(program!("round_trip"), [source.lend_input(), target.lend_output()])?;
    let arrived = wait_until(PATIENCE, || listener.has_arrived());
    job.wait()?;
    let status = registers.IRQ_STATUS.get();
    ensure!(
        arrived,
        "job finished but its interrupt never arrived: INTID {}, IRQ_STATUS {status:#x}",
        line.id
    );
    drop(listener);

    registers.IRQ_STATUS.write(Interrupts::DONE::SET);
    expect_quiet("after its cause was cleared")?;
    registers.IRQ_ENABLE.set(0);

    let regions = [source.lend_input(), target.lend_output()];
    npu.start_with(program!("round_trip"), regions, Terms::INTERRUPT.within(PATIENCE))?.wait()?;
    expect_quiet("after the driver has taken it")
}
