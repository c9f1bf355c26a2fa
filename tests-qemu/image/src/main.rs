//! The built-in suite, and tests that go wrong in every way that the harness has to survive.

#![no_std]
#![no_main]

extern crate alloc;

use alloc::vec;
use alloc::vec::Vec;
use core::arch::asm;
use core::hint::black_box;

use firstlight_boot::{layout, mmu};
use firstlight_firmware::cores;
use firstlight_firmware::drivers::npu::{NPU, Npu};
use firstlight_firmware::prelude::*;
use firstlight_firmware::time::{Duration, wait_for};
use firstlight_hsi::assembler::assemble;
use firstlight_hsi::registers::npu::{Command, Status};
use tock_registers::interfaces::{Readable, Writeable};

mod accelerator;
mod causes;
mod ddr;
mod driver;
mod geometry;
mod hybrid;
mod kernels;
mod pmu;
mod software_matmul;
mod soundness;

/// More than half of the tests' heap.
const BALLAST: usize = 3 << 20;

fn registers_of(npu: &Npu) -> &'static firstlight_hsi::registers::npu::Npu {
    // SAFETY: where these tests send DMA astray, it is on purpose, to bytes that nothing relies on.
    unsafe { npu.registers() }
}

register_test!(Test::new("ext.abort.fault", |_| {
    // SAFETY: nothing is mapped there, so the store never completes.
    unsafe { asm!("str xzr, [{}]", in(reg) 0xdead_0000_u64) };
    Ok(())
}));

register_test!(Test::new("ext.abort.format", |t| {
    t.info(core::fmt::from_fn(|f| f.write_str("half a line").map(|()| panic!("in Display"))));
    Ok(())
}));

register_test!(Test::new("ext.abort.memory", |_| {
    black_box(vec![1_u8; 2 * BALLAST]);
    Ok(())
}));

register_test!(Test::new("ext.abort.overrun", |_| spin()).limit(Duration::from_millis(2)));

register_test!(Test::new("ext.abort.panic", |_| {
    let ballast = black_box(vec![1_u8; BALLAST]);
    panic!("holding {} bytes\nok 99 ext.forged", ballast.len())
}));

register_test!(Test::new("ext.abort.stack", |_| Err(alloc::format!("{}", recurse(0)).into())));

register_test!(Test::new("ext.abort.then_dependant", |_| Ok(())).needs(&["ext.abort.panic"]));

register_test!(Test::new("ext.abort.then_healthy", |t| {
    t.metric("bytes", black_box(vec![1_u8; BALLAST]).len(), "");
    Ok(())
}));

register_test!(Test::new("ext.trap.hvc", |_| {
    // SAFETY: it aborts the test.
    unsafe { asm!("hvc #7") };
    Ok(())
}));

register_test!(Test::new("ext.trap.smc", |_| {
    // SAFETY: after entry at EL3, it aborts the test.
    unsafe { asm!("smc #7") };
    Ok(())
}));

register_test!(Test::new("ext.dma.abandon", abandon_job).on(&[NPU]).needs(&["npu.power_on"]));

fn abandon_job(t: &Context<'_>) -> Outcome {
    let slow =
        "matmul a=0 b=0 c=0x100000 m=512 n=512 k=512 a_stride=512 b_stride=512 c_stride=2048\n";
    let program: Vec<_> = assemble(&slow.repeat(1000)).flatten().collect();
    let mut npu = t.engine_as::<Npu>()?;
    let _job = npu.start(&program, [])?;
    panic!("with a job running")
}

register_test!(Test::new("ext.dma.stopped", job_is_stopped).on(&[NPU]).needs(&["npu.power_on"]));

fn job_is_stopped(t: &Context<'_>) -> Outcome {
    let registers = registers_of(&*t.engine_as::<Npu>()?);
    ensure!(registers.PROGRAM_LENGTH.get() == 1000, "the job was never started");
    ensure!(!registers.STATUS.matches_any(&[Status::BUSY::SET, Status::DONE::SET]), "it ran on");
    Ok(())
}

register_test!(Test::new("ext.cores.abandon", |_| {
    let core = cores::others().first().ok_or("it needs two cores")?;
    core.spawn(|| while !cores::recalled() {})?;
    panic!("with another core at work")
}));

register_test!(Test::new("ext.cores.overflow", |_| {
    let core = cores::others().first().ok_or("it needs two cores")?;
    Ok(core.spawn(|| _ = recurse(0))?.join(Duration::from_millis(100))?)
}));

register_test!(Test::new("ext.map.reserved", |t| {
    let _dram = t.dram()?;
    // SAFETY: the test's device tree reserves this address, so the load never completes.
    unsafe { asm!("ldr xzr, [{}]", in(reg) 0x4100_0000_u64) };
    Ok(())
}));

register_test!(Test::new("ext.map.uncached", |t| {
    for range in t.dram()?.ranges() {
        let kind = mmu::kind_at(range.start.try_into()?);
        ensure!(kind == Some(mmu::Kind::Device), "{range:#x?} is {kind:?}");
    }
    Ok(())
}));

// Into the unused end of the image's slot for options.
register_test!(
    Test::new("ddr.a_stray_dma", |t| damage(t, layout::text().start + 0x400))
        .on(&[NPU])
        .needs(&["clock.plls"])
);

register_test!(
    Test::new("ext.stray_dma", |t| damage(t, t.board().bootargs().as_ptr().addr()))
        .on(&[NPU])
        .needs(&["clock.plls"])
);

/// Has the NPU store a byte at `address`.
fn damage(t: &Context<'_>, address: usize) -> Outcome {
    let source = "matmul a=0 b=0 c=64 m=1 n=1 k=1 a_stride=1 b_stride=1 c_stride=4 init=1 signal=1
        store region=0 sram=64 bytes=1 wait=1";
    let mut npu = t.engine_as::<Npu>()?;
    let registers = registers_of(&npu);
    // It has no region, and faults, but it leaves the program in ICCM.
    let _ = npu.start(&Vec::from_iter(assemble(source).flatten()), [])?.wait();
    registers.REGION[0].BASE.set(address as u64);
    registers.REGION[0].SIZE.set(0x1000);
    registers.REGION[0].FLAGS.set(1);
    registers.COMMAND.write(Command::START::SET);
    Ok(wait_for("STATUS", &registers.STATUS, Status::DONE::SET, Duration::from_millis(1))?)
}

register_test!(Test::new("ext.stop.hang", |_| {
    // SAFETY: masks interrupts, so that not even the time limit ends the test.
    unsafe { asm!("msr daifset, #2") };
    spin()
}));

register_test!(
    Test::new("ext.hang", |_| loop {
        // SAFETY: with the timer off, nothing wakes the core, and QEMU skips to a watchdog's deadline.
        unsafe { asm!("msr daifset, #2", "msr cntv_ctl_el0, xzr", "wfi") };
    })
    .only_by_name()
);

register_test!(Test::new("ext.later", |t| Ok(t.check_image()?)).only_by_name());

register_test!(Test::new("ext.stop.reset", |_| {
    const PSCI_SYSTEM_RESET: u64 = 0x8400_0009;
    // SAFETY: after entry at EL2, it does not return.
    unsafe { asm!("smc #0", in("x0") PSCI_SYSTEM_RESET, clobber_abi("C")) };
    Ok(())
}));

fn spin() -> ! {
    loop {
        black_box(());
    }
}

fn recurse(depth: u64) -> u64 {
    match black_box([depth; 64]) {
        [u64::MAX, ..] => 0,
        frame => recurse(depth + 1) ^ black_box(frame)[63],
    }
}

register_test!(Test::new("ext.early_access", early_access).needs(&["power.rails"]));

/// Reads the NPU's ID before anything has switched it on.
fn early_access(t: &Context<'_>) -> Outcome {
    let start = usize::try_from(t.engine_node()?.reg(0).ok_or("the NPU has no reg")?.start)?;
    mmu::map(start..start + 4, mmu::Kind::Device)?;
    // SAFETY: it is mapped, and reading it has no effect.
    t.info(unsafe { core::ptr::with_exposed_provenance::<u32>(start).read_volatile() });
    Ok(())
}
