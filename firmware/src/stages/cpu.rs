//! CPU: what it is, and that its exceptions, timer and interrupts work.

mod timer;
#[cfg(not(feature = "first-silicon"))]
mod watchdog;

use alloc::vec::Vec;
use core::arch::asm;
use core::fmt;

use aarch64_cpu::registers::{
    ID_AA64ISAR0_EL1, ID_AA64ISAR1_EL1, ID_AA64PFR0_EL1, MIDR_EL1, Readable,
};
use firstlight_boot::abort::Abort;
use firstlight_boot::layout;
use firstlight_boot::recovery::{abort, catch};
use firstlight_protocol::syndrome::Syndrome;

use tock_registers::LocalRegisterCopy;

use super::on_each_core;
use crate::cause::harness::OnCore;
use crate::cause::{Cause, cpu as cause};
use crate::prelude::*;

/// The SVC whose handler overwrites every SIMD register.
const SCRAMBLE: u16 = 0x51d;

/// A core's MIDR_EL1.
pub(super) struct Model(pub LocalRegisterCopy<u64, MIDR_EL1::Register>);

impl Model {
    fn here() -> Self {
        Self(MIDR_EL1.extract())
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let midr = self.0;
        let name = match (midr.read(MIDR_EL1::Implementer), midr.read(MIDR_EL1::PartNum)) {
            (0x41, 0xd03) => "Cortex-A53",
            (0x41, 0xd04) => "Cortex-A35",
            (0x41, 0xd05) => "Cortex-A55",
            (0x41, 0xd07) => "Cortex-A57",
            (0x41, 0xd08) => "Cortex-A72",
            (0x41, 0xd09) => "Cortex-A73",
            (0x41, 0xd0b) => "Cortex-A76",
            (0x41, 0xd0c) => "Neoverse N1",
            (0x00, 0x051) => "QEMU max",
            _ => "unlisted core",
        };
        let (variant, revision) = (midr.read(MIDR_EL1::Variant), midr.read(MIDR_EL1::Revision));
        write!(f, "{name} r{variant}p{revision}, MIDR_EL1 {:#010x}", midr.get())
    }
}

register_test!(
    Test::new("cpu.identity", identity)
        .about("Names the core and its features, and finds it in the device tree")
);

fn identity(t: &Context<'_>) -> Outcome {
    t.info(Model::here());

    let field = |register: u64, shift: u32| register >> shift & 0xf;
    let features = [
        ("neon", field(ID_AA64PFR0_EL1.get(), 20) != 0xf),
        ("lse", field(ID_AA64ISAR0_EL1.get(), 20) != 0),
        ("dotprod", field(ID_AA64ISAR0_EL1.get(), 44) != 0),
        ("i8mm", field(ID_AA64ISAR1_EL1.get(), 52) != 0),
        ("sve", field(ID_AA64PFR0_EL1.get(), 32) != 0),
    ];
    let present: Vec<_> = features.iter().filter(|(_, has)| *has).map(|(name, _)| *name).collect();
    t.info(format_args!("features: {}", present.join(" ")));

    let affinity = firstlight_boot::this_core::affinity();
    let listed = t.board().cores().iter().any(|core| core.affinity == affinity);
    ensure!(listed, cause::CoreUnlisted { mpidr: affinity });
    Ok(())
}

register_test!(
    Test::new("cpu.exceptions", exceptions)
        .about("Provokes exceptions, and checks their syndromes")
);

fn exceptions(_: &Context<'_>) -> Outcome {
    let (unmapped, code) = (layout::stack_guard().start, layout::text().start);
    // SAFETY: none of these completes, or if the MMU fails them, the store puts back what is there.
    unsafe {
        provoke("BRK", Syndrome::BRK, None, || asm!("brk #0"))?;
        provoke("UDF", Syndrome::UNDEFINED, None, || asm!("udf #0"))?;
        provoke("a load from the stack's guard", Syndrome::DATA_ABORT, Some(unmapped), || {
            asm!("ldr xzr, [{}]", in(reg) unmapped);
        })?;
        provoke("a store to code", Syndrome::DATA_ABORT, Some(code), || {
            asm!("ldr {word}, [{at}]", "str {word}, [{at}]", at = in(reg) code, word = out(reg) _);
        })
    }
}

/// Runs `code`, which has to raise an exception of this `class`, at this `address` if it has one.
fn provoke(
    trigger: &str,
    class: u64,
    address: Option<usize>,
    code: impl FnOnce() + Copy,
) -> Outcome {
    // SAFETY: a `Copy` closure owns nothing that has a destructor.
    let exception = match unsafe { catch(code) } {
        Ok(()) => return Err(cause::NoException { trigger }.into()),
        Err(Abort::Exception(exception)) => exception,
        Err(other) => abort(other),
    };
    let (syndrome, far) = (Syndrome(exception.esr), exception.far);
    ensure!(syndrome.class() == class, cause::WrongException { trigger, syndrome: &syndrome });
    ensure!(
        address.is_none_or(|address| address as u64 == far),
        cause::WrongFaultAddress { trigger, far }
    );
    Ok(())
}

register_test!(
    Test::new("cpu.simd", simd).about("Checks that the SIMD registers survive an exception")
);

fn simd(_: &Context<'_>) -> Outcome {
    Ok(simd_survives()?)
}

register_test!(
    Test::new("cpu.cores", cores)
        .about("Starts every core, and has each use SIMD and take an exception")
        .needs(&["cpu.simd"])
);

fn cores(t: &Context<'_>) -> Outcome {
    let (mut running, listed) = (0, t.board().cores().len().max(1));
    if let Some(expected) = t.options().expect_cores.filter(|&expected| listed < expected as usize)
    {
        t.report(cause::TooFewCores { cores: listed, expected });
    }
    let outcome = on_each_core(
        t,
        true,
        || (Model::here(), simd_survives()),
        |core, (model, simd)| {
            running += 1;
            t.info(format_args!("core {core}: {model}"));
            simd.unwrap_or_else(|why| t.report(OnCore { core, cause: &why }));
            Ok(())
        },
    );
    t.metric("cores", running, "");
    outcome
}

fn simd_survives() -> Result<(), Cause> {
    let before: [u128; 32] =
        core::array::from_fn(|n| 0x0123_4567_89ab_cdef_0f1e_2d3c_4b5a_6978 * (n as u128 + 1));
    let mut after = [0_u128; 32];
    // SAFETY: reads `before`, fills `after`, and declares every SIMD register as changed.
    unsafe {
        asm!(
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
            "ldr q\\n, [x0, #16 * \\n]",
            ".endr",
            "svc #{call}",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
            "str q\\n, [x1, #16 * \\n]",
            ".endr",
            call = const SCRAMBLE,
            in("x0") before.as_ptr(),
            in("x1") after.as_mut_ptr(),
            clobber_abi("C"),
            options(nostack),
        );
    }
    for (register, (before, after)) in before.iter().zip(after).enumerate() {
        ensure!(
            *before == after,
            cause::SimdCorrupted {
                register,
                before: &format_args!("{before:#034x}"),
                after: &format_args!("{after:#034x}")
            }
        );
    }
    Ok(())
}

/// Handles the SVC of `cpu.simd`.
pub(crate) fn supervisor_call(number: u16) -> bool {
    if number == SCRAMBLE {
        // SAFETY: declares every SIMD register as changed.
        unsafe {
            asm!(
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
                "movi v\\n\\().16b, #0xee",
                ".endr",
                clobber_abi("C"),
                options(nomem, nostack),
            );
        }
    }
    number == SCRAMBLE
}
