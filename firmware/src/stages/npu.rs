//! NPU: switch it on, then test outwards from its registers to its memories, DMA, engines and
//! interrupt.

mod control;
pub(super) mod dma;
mod engines;
mod interrupt;
mod supplies;

use alloc::string::ToString;
use alloc::vec::Vec;

use firstlight_hsi::assembler::{assemble, assemble_for};
use firstlight_hsi::geometry::{Geometry, PARAMETERS};
use firstlight_hsi::instruction::Encoded;
use firstlight_hsi::registers::npu::{Breakpoint, Interrupts, RegionFlags, Version};
use firstlight_memtest::{self as memtest, Errors};
use tock_registers::interfaces::{Readable, Writeable};

use crate::cause::npu as cause;
use crate::drivers::npu::{NPU, Npu};
use crate::hal::Result;
use crate::prelude::*;
use crate::time::Duration;

const TIMEOUT: Duration = Duration::from_millis(5);

/// The assembly in `programs/NAME.npu`.
macro_rules! program {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/programs/", $name, ".npu"))
    };
}
pub(super) use program;

/// One of those programs, with its buffers in the banks of this geometry.
pub(super) fn assembled_for(geometry: Geometry, text: &'static str) -> Result<Vec<Encoded>> {
    Ok(assemble_for(text, &[], geometry).collect::<core::result::Result<_, _>>()?)
}

/// A program whose operands are known only now. It may break the rules.
fn assembled(text: &str) -> Result<Vec<Encoded>> {
    assemble(text).map(|line| line.map_err(|why| why.to_string().into())).collect()
}

register_test!(
    Test::new("npu.power_on", power_on)
        .about("Applies power, then the clock, then releases isolation and reset")
        .on(&[Part::MatmulEngine])
        .needs(&["power.rails", "clock.plls", "clock.gates"])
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
    let npu = t.engine_as::<Npu>()?;
    let (version, geometry) = (npu.registers.VERSION.extract(), npu.geometry());
    t.info(format_args!("HSI {}.{}", version.read(Version::MAJOR), version.read(Version::MINOR)));
    t.info(format_args!("geometry: {geometry}"));
    let values = geometry.values().into_iter().zip(npu.promised_geometry()?.values());
    for (parameter, (read, expected)) in PARAMETERS.iter().zip(values) {
        if read < expected {
            t.report(cause::WrongGeometry { register: parameter.register, read, expected });
        }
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
    let interrupts = Interrupts::DONE::SET
        + Interrupts::FAULT::SET
        + Interrupts::HALTED::SET
        + Interrupts::HANDOVER::SET;
    let breakpoint = Breakpoint::INDEX::SET + Breakpoint::ENABLE::SET;
    loop_back(format_args!("SCRATCH"), &registers.SCRATCH, !0)?;
    loop_back(format_args!("IRQ_ENABLE"), &registers.IRQ_ENABLE, interrupts.value)?;
    loop_back(format_args!("PROGRAM_START"), &registers.PROGRAM_START, !0)?;
    loop_back(format_args!("PROGRAM_LENGTH"), &registers.PROGRAM_LENGTH, !0)?;
    loop_back(format_args!("BREAKPOINT"), &registers.BREAKPOINT, breakpoint.value)?;
    for (index, region) in registers.REGION.iter().enumerate() {
        loop_back(format_args!("REGION[{index}].BASE"), &region.BASE, !0)?;
        loop_back(format_args!("REGION[{index}].SIZE"), &region.SIZE, !0)?;
        loop_back(
            format_args!("REGION[{index}].FLAGS"),
            &region.FLAGS,
            RegionFlags::WRITABLE::SET.value,
        )?;
    }
    Ok(())
}

/// Walks a one and a zero through the bits of `mask`.
fn loop_back<T>(
    name: core::fmt::Arguments<'_>,
    register: &(impl Readable<T = T> + Writeable<T = T>),
    mask: T,
) -> Outcome
where
    T: tock_registers::UIntLike + From<u8> + Into<u64>,
{
    for one in (0..8 * size_of::<T>()).map(|bit| T::from(1) << bit) {
        for pattern in [one & mask, !one & mask] {
            register.set(pattern);
            let (wrote, read): (u64, u64) = (pattern.into(), register.get().into());
            let bit = (wrote ^ read).trailing_zeros();
            ensure!(
                read == wrote,
                cause::RegisterStuck { register: &name, bit, level: read >> bit & 1, wrote, read }
            );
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
    if let Some(&first) = errors.examples().first() {
        t.report(cause::BadIccm { word: first.into(), count: errors.count() });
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
    let mut banks = Vec::new();
    for &bad in errors.examples() {
        let bank = (bad.reading.address - range.start) / u64::from(npu.geometry().bank_bytes());
        if !banks.contains(&bank) {
            t.report(cause::BadSram { bank, word: bad.into(), count: errors.count() });
        }
        banks.push(bank);
    }
    Ok(())
}
