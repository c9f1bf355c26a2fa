//! Runs the program of the bundle, for `firstlight exec`, and logs what it wrote.

use alloc::format;
use alloc::vec::Vec;

use firstlight_hsi::REGIONS;
use firstlight_hsi::instruction::{EXTENSION_OPCODES, Encoded};
use firstlight_protocol::bundle::{self, ExpectedOutput, Payload, Section};

use crate::drivers::npu::{NPU, Npu, Terms};
use crate::prelude::*;
use crate::time::Duration;

/// For an extension's instruction, which may take up to 2^32 cycles.
const EXTENSION_TIME: Duration = Duration::from_secs(5);
/// For the bundle to be checked and copied, or an output to be compared, or an instruction to end.
const TIME: Duration = Duration::from_secs(20);

register_test!(
    Test::new("op.exec", exec)
        .about("Runs the program of the bundle")
        .on(&[NPU])
        .needs(&["npu.dma"])
        .only_by_name()
        .limit(TIME)
);

/// A program has no loops, so it may run for as long as its instructions keep finishing.
fn terms(t: &Context<'_>, program: &[Encoded]) -> Terms {
    let terms = Terms { privileged: t.options().privileged, ..Terms::POLLED };
    let is_extended = program.iter().any(|it| EXTENSION_OPCODES.contains(&it[0]));
    if is_extended { terms.within(EXTENSION_TIME) } else { terms }.while_progressing()
}

fn compare(
    t: &Context<'_>,
    region: usize,
    found: &[u8],
    ExpectedOutput { ty, bytes }: &ExpectedOutput<'_>,
) {
    if found == &bytes[..] {
        return;
    }
    let values = |index| [found, bytes].map(|bytes| ty.element.get(bytes, index));
    let mut wrong = (0..ty.count() as usize).filter(|&it| values(it)[0] != values(it)[1]);
    if let Some(first) = wrong.next() {
        let ([has, wanted], count) = (values(first), 1 + wrong.count());
        t.error(format_args!(
            "region {region} has {has} at {:?}, expected {wanted}; {count} of its {} values differ",
            ty.coordinates(first),
            ty.count()
        ));
    }
}

fn exec(t: &Context<'_>) -> Outcome {
    let Some(initrd) = t.initrd()? else { skip!("the loader passed no bundle as the initrd") };
    let (mut program, mut buffers, mut expected) = (&[][..], Vec::new(), Vec::new());
    for section in bundle::read(initrd)? {
        match section {
            Section::Program(bytes) => program = bytes.as_chunks().0,
            Section::Input(bytes) => buffers.push((t.buffer_of(bytes)?, false)),
            Section::Output(size) => buffers.push((t.buffer(size as usize)?, true)),
            Section::Expected(bytes) => {
                let region = buffers.len().checked_sub(1);
                let fits = |(region, it): &(usize, ExpectedOutput<'_>)| {
                    [it.bytes.len(), it.ty.bytes() as usize] == [buffers[*region].0.len(); 2]
                };
                let entry = region.zip(ExpectedOutput::decode(bytes).ok()).filter(fits);
                expected.push(entry.ok_or("the bundle's expected values do not fit their output")?);
            }
            Section::Model(_) | Section::Checksums(_) => {
                return Err("the bundle has a model, not a program".into());
            }
        }
    }
    ensure!(
        buffers.len() <= REGIONS,
        "the bundle has {} buffers, and the NPU has {REGIONS} regions",
        buffers.len()
    );
    let (mut npu, empty) = (t.engine_as::<Npu>()?, t.buffer::<u8>(0)?);
    let terms = terms(t, program);
    let counts = t.timed(|| {
        let mut loans = buffers.iter_mut().map(|(buffer, is_output)| {
            if *is_output { buffer.lend_output() } else { buffer.lend_input() }
        });
        let regions: [_; REGIONS] =
            core::array::from_fn(|_| loans.next().unwrap_or_else(|| empty.lend_input()));
        npu.start_with(program, regions, terms)?.wait_watched(|instruction| {
            t.allow(TIME);
            t.progress(format_args!("at instruction {instruction} of {}", program.len()));
        })
    })?;
    t.job_metrics(counts);
    t.metric("saturations", counts.saturations, "");
    for extension in npu.extensions()? {
        crate::stages::ext::log_counts(t, &extension, npu.counts_of(&extension));
    }
    for (region, expected) in &expected {
        t.allow(TIME);
        compare(t, *region, &buffers[*region].0, expected);
    }
    if !expected.is_empty() {
        t.metric("compared_outputs", expected.len(), "");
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
