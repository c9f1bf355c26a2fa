//! A CPU half for `fakes/extension.c`, when that is built as a hybrid.

use firstlight_firmware::drivers::npu::{Handover, NPU, Npu, Terms};
use firstlight_firmware::hal::Result;
use firstlight_firmware::memory::Memory;
use firstlight_firmware::prelude::*;
use firstlight_firmware::register_cpu_half;

register_cpu_half!(0x01_0203 << 104, reverse);

/// Reverses the NPU's result where it lies. Two values of `add` make it reach where it may not.
fn reverse(handover: Handover<'_>) -> Result<()> {
    let [mut from, mut to, ..] = handover.buffers;
    match handover.parameters[0] {
        11 => from.set(0, 0_u8),
        12 => to.set(4, 0_u8),
        _ => {
            let bytes =
                alloc::vec::Vec::from_iter((0..).map_while(|index| to.get::<u8>(index).ok()));
            bytes.into_iter().rev().enumerate().try_for_each(|(index, byte)| to.set(index, byte))
        }
    }
}

register_test!(
    Test::new("ext.hybrid", interrupt_driven).on(&[NPU]).needs(&["npu.interrupt"]).only_by_name()
);

/// Three handovers in one interrupt-driven job.
fn interrupt_driven(t: &Context<'_>) -> Outcome {
    let mut npu = t.engine_as::<Npu>()?;
    let (plus, sram) = (npu.extensions()?.remove(0), npu.sram.range().start);
    let buffers =
        [8, 8, 0, 0].map(|size| firstlight_hsi::extension::SramBuffer { address: 0, size });
    let call = plus.call(buffers, [1, 0, 0, 0, 0, 0, 0]).encode()?;
    npu.sram.write(sram, 0x0102_0304_0506_0708);
    npu.start_with(&[call; 3], [], Terms::INTERRUPT)?.wait()?;
    let word = npu.sram.read(sram);
    ensure!(word == 0x0b0a_0908_0706_0504, "SRAM has {word:#x}");
    t.metric("runs", npu.counts_of(&plus).runs, "");
    Ok(())
}
