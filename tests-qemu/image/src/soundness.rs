//! Safe code that tries to corrupt memory, each with a later test that looks for the damage.

use alloc::vec;
use alloc::vec::Vec;
use core::hint::black_box;

use firstlight_firmware::cores;
use firstlight_firmware::drivers::npu::{NPU, Npu};
use firstlight_firmware::hal::prelude::*;
use firstlight_firmware::prelude::*;
use firstlight_firmware::time::sleep;
use firstlight_hsi::assembler::assemble;
use firstlight_hsi::instruction::Encoded;
use firstlight_hsi::registers::npu::{self as hsi, Command};
use spin::Once;

use crate::BALLAST;

const BYTES: usize = 4096;
/// Longer than the late store takes.
const LATER: Duration = Duration::from_millis(20);
/// A device that the test's device tree adds. It has the NPU's registers, and no driver.
const COPIER: &str = "test,copier";

macro_rules! npu_test {
    ($name:literal, $run:expr) => {
        register_test!(Test::new($name, $run).on(&[NPU]).needs(&["npu.power_on", "ddr.train"]));
    };
}

/// It reads region 0 for about 10 ms, and then writes to it.
fn late_store() -> Vec<Encoded> {
    let source = format!(
        "load region=0 sram=0 bytes={BYTES} x=256
        load region=0 sram=0 bytes={BYTES} signal=1
        store region=0 sram=0x100000 bytes={BYTES} wait=1"
    );
    let steps = Vec::from_iter(assemble(&source).map(|line| line.expect("it assembles")));
    [&steps[..1].repeat(500), &steps[1..]].concat()
}

/// The first buffer of a test is where that of the test before it was, unless that is withheld.
fn stays_untouched(t: &Context<'_>) -> Outcome {
    let mut buffer = t.buffer_of(&[7_u8; BYTES])?;
    t.metric("address", buffer.as_ptr().addr(), "");
    buffer.flush();
    sleep(LATER);
    buffer.flush();
    ensure!(*buffer == [7; BYTES], "an earlier test's DMA wrote to this test's buffer");
    Ok(())
}

npu_test!("ext.forget.job", |t| {
    let (mut target, mut npu) = (t.buffer::<u8>(BYTES)?, t.engine_as::<Npu>()?);
    core::mem::forget(npu.start(&late_store(), [target.lend_output()])?);
    Ok(())
});
npu_test!("ext.forget.next_test", stays_untouched);

npu_test!("ext.forget.then_read", |t| {
    let (mut target, mut npu) = (t.buffer::<u8>(BYTES)?, t.engine_as::<Npu>()?);
    core::mem::forget(npu.start(&late_store(), [target.lend_output()])?);
    t.info(target[0]);
    Ok(())
});

npu_test!("ext.forget.then_start", |t| {
    let (mut first, mut second) = (t.buffer::<u8>(BYTES)?, t.buffer::<u8>(BYTES)?);
    let (mut npu, program) = (t.engine_as::<Npu>()?, late_store());
    core::mem::forget(npu.start(&program, [first.lend_output()])?);
    npu.start(&program, [second.lend_output()])?.wait()?;
    Ok(second.check_output()?)
});

// These two are not on the NPU, or they would run for a copier that has its `compatible` string too.
register_test!(Test::new("ext.other_dma.abandon", abandon_other_dma).needs(&["npu.dma"]));
register_test!(Test::new("ext.other_dma.next_test", stays_untouched).needs(&["npu.dma"]));

fn abandon_other_dma(t: &Context<'_>) -> Outcome {
    let node = t.board().find(|node| node.is_compatible(COPIER)).ok_or("there is no copier")?;
    t.switch_on(t.engine_node()?)?;
    let (device, mut target, program) = (t.switch_on(&node)?, t.buffer::<u8>(BYTES)?, late_store());
    t.metric("address", target.as_ptr().addr(), "");
    // SAFETY: the node has the NPU's registers, and then its ICCM.
    let (registers, iccm): (&hsi::Npu, &[ReadWrite<u64>; 8192]) =
        unsafe { (device.registers(0)?, device.registers(1)?) };
    for (word, bytes) in iccm.iter().zip(program.as_flattened().as_chunks().0) {
        word.set(u64::from_le_bytes(*bytes));
    }
    let loan = target.lend_output();
    registers.REGION[0].BASE.set(loan.address_for(&node)?.0);
    registers.REGION[0].SIZE.set(BYTES.try_into()?);
    registers.REGION[0].FLAGS.set(1);
    registers.PROGRAM_LENGTH.set(program.len().try_into()?);
    registers.COMMAND.write(Command::START::SET);
    ensure!(node.bytes("test,gives-up").is_none(), "the driver gives up, and drops its loan");
    panic!("with a transfer to come")
}

static KEPT: Once<Vec<u8>> = Once::new();

register_test!(Test::new("ext.static.abandon", |_| {
    KEPT.call_once(|| vec![7; BYTES]);
    panic!("with an allocation in a static")
}));

register_test!(Test::new("ext.static.next_test", |_| {
    let other = black_box(vec![9_u8; 4 * BYTES]);
    let kept = KEPT.get().ok_or("nothing was kept")?;
    ensure!(**kept == [7; BYTES], "the static's memory was given to {:p}", other.as_ptr());
    Ok(())
}));

// The harness's own records of a core's work must not keep the heap from being freed.
register_test!(Test::new("ext.heap.abandon", |_| {
    let ballast = black_box(vec![1_u8; BALLAST]);
    let core = cores::others().first().ok_or("it needs two cores")?;
    core.spawn(move || core::mem::forget(ballast))?.join(LATER)?;
    panic!("after work on another core")
}));

register_test!(Test::new("ext.heap.next_test", |_| {
    black_box(vec![1_u8; BALLAST]);
    Ok(())
}));
