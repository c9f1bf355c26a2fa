//! Runs the program of the bundle, for `firstlight exec`, and logs what it wrote.

use alloc::format;
use alloc::vec::Vec;

use firstlight_hsi::REGIONS;
use firstlight_protocol::bundle::{self, Section};

use crate::drivers::npu::{NPU, Npu, Terms};
use crate::prelude::*;

register_test!(
    Test::new("op.exec", exec)
        .about("Runs the program of the bundle")
        .on(&[NPU])
        .needs(&["npu.dma"])
        .only_by_name()
);

fn exec(t: &Context<'_>) -> Outcome {
    let Some(initrd) = t.initrd()? else { skip!("the loader passed no bundle as the initrd") };
    let (mut program, mut buffers) = (&[][..], Vec::new());
    for section in bundle::read(initrd)? {
        match section {
            Section::Program(bytes) => program = bytes.as_chunks().0,
            Section::Input(bytes) => buffers.push((t.buffer_of(bytes)?, false)),
            Section::Output(size) => buffers.push((t.buffer(size as usize)?, true)),
            Section::Model(_) => return Err("the bundle has a model, not a program".into()),
        }
    }
    ensure!(
        buffers.len() <= REGIONS,
        "the bundle has {} buffers, and the NPU has {REGIONS} regions",
        buffers.len()
    );
    let (mut npu, empty) = (t.engine_as::<Npu>()?, t.buffer::<u8>(0)?);
    let counts = t.timed(|| {
        let mut loans = buffers.iter_mut().map(|(buffer, is_output)| {
            if *is_output { buffer.lend_output() } else { buffer.lend_input() }
        });
        let regions: [_; REGIONS] =
            core::array::from_fn(|_| loans.next().unwrap_or_else(|| empty.lend_input()));
        let terms = Terms { privileged: t.options().privileged, ..Terms::POLLED };
        npu.start_with(program, regions, terms)?.wait()
    })?;
    t.job_metrics(counts);
    t.metric("saturations", counts.saturations, "");
    for extension in npu.extensions()? {
        crate::stages::ext::log_counts(t, &extension, npu.counts_of(&extension));
    }
    for (region, (buffer, _)) in buffers.iter().enumerate().filter(|(_, (_, is_output))| *is_output)
    {
        if let Err(misuse) = buffer.check_output() {
            t.info(format_args!("region {region}: {misuse}"));
        }
        t.data(&format!("region{region}"), buffer);
    }
    Ok(())
}
