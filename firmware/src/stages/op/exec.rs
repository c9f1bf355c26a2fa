//! Runs the program of the bundle, for `firstlight exec`, and logs what it wrote.

use alloc::format;
use alloc::vec::Vec;

use firstlight_hsi::REGIONS;
use firstlight_hsi::instruction::{EXTENSION_OPCODES, Encoded};
use firstlight_protocol::bundle::{self, ExpectedOutput, Payload, Section};

use crate::cause::compute::RegionDiffers;
use crate::dma::Buffer;
use crate::drivers::npu::{NPU, Npu, Terms};
use crate::prelude::*;
use crate::time::Duration;

/// The timeout for an extension's instruction, which may take up to 2^32 cycles.
const EXTENSION_TIME: Duration = Duration::from_secs(5);
/// The timeout for each of these: reading the bundle, one instruction, and comparing an output.
const TIME: Duration = Duration::from_secs(20);

register_test!(
    Test::new("op.exec", exec)
        .about("Runs the program of the bundle")
        .on(&[NPU])
        .needs(&["npu.dma"])
        .only_by_name()
        .limit(TIME)
);

/// One of the program's buffers.
struct Region<'a> {
    buffer: Buffer<'a, u8>,
    is_output: bool,
    expected: Option<ExpectedOutput<'a>>,
}

/// A program has no loops, so it may run for as long as its instructions keep finishing.
fn terms(t: &Context<'_>, program: &[Encoded]) -> Terms {
    let terms = Terms { privileged: t.options().privileged, ..Terms::POLLED };
    let is_extended = program.iter().any(|it| EXTENSION_OPCODES.contains(&it[0]));
    if is_extended { terms.within(EXTENSION_TIME) } else { terms }.while_progressing()
}

fn compare(t: &Context<'_>, region: usize, found: &[u8], expected: &ExpectedOutput<'_>) {
    let ExpectedOutput { ty, bytes } = expected;
    if found == &bytes[..] {
        return;
    }
    let values = |index| [found, bytes].map(|bytes| ty.element.get(bytes, index));
    let mut wrong = (0..ty.count() as usize).filter(|&it| values(it)[0] != values(it)[1]);
    if let Some(first) = wrong.next() {
        let ([has, wanted], count) = (values(first), 1 + wrong.count());
        t.report(RegionDiffers {
            region,
            got: &has,
            position: &format_args!("{:?}", ty.coordinates(first)),
            expected: &wanted,
            wrong: count,
            total: ty.count() as usize,
        });
    }
}

fn exec(t: &Context<'_>) -> Outcome {
    let Some(initrd) = t.initrd()? else { skip!("the loader passed no bundle as the initrd") };
    let (mut program, mut regions) = (&[][..], Vec::new());
    let region = |buffer, is_output| Region { buffer, is_output, expected: None };
    for section in bundle::read(initrd)? {
        match section {
            Section::Program(bytes) => program = bytes.as_chunks().0,
            Section::Input(bytes) => regions.push(region(t.buffer_of(bytes)?, false)),
            Section::Output(size) => regions.push(region(t.buffer(size as usize)?, true)),
            Section::Expected(bytes) => match (regions.last_mut(), ExpectedOutput::decode(bytes)) {
                (Some(last), Ok(it))
                    if [it.bytes.len(), it.ty.bytes() as usize] == [last.buffer.len(); 2] =>
                {
                    last.expected = Some(it);
                }
                _ => return Err("the bundle's expected values do not fit their output".into()),
            },
            Section::Model(_) | Section::Graph(_) | Section::Checksums(_) | Section::Version4 => {
                return Err("the bundle has a model, not a program".into());
            }
        }
    }
    ensure!(
        regions.len() <= REGIONS,
        "the bundle has {} buffers, and the NPU has {REGIONS} regions",
        regions.len()
    );
    let (mut npu, empty) = (t.engine_as::<Npu>()?, t.buffer::<u8>(0)?);
    let terms = terms(t, program);
    let counts = t.timed(|| {
        let mut loans = regions.iter_mut().map(|Region { buffer, is_output, .. }| {
            if *is_output { buffer.lend_output() } else { buffer.lend_input() }
        });
        let loans: [_; REGIONS] =
            core::array::from_fn(|_| loans.next().unwrap_or_else(|| empty.lend_input()));
        npu.start_with(program, loans, terms)?.wait_watched(|instruction| {
            t.allow(TIME);
            t.progress(format_args!("at instruction {instruction} of {}", program.len()));
        })
    })?;
    t.job_metrics(counts);
    t.metric("saturations", counts.saturations, "");
    for extension in npu.extensions()? {
        crate::stages::ext::log_counts(t, &extension, npu.counts_of(&extension));
    }
    for (number, Region { buffer, expected, .. }) in regions.iter().enumerate() {
        t.allow(TIME);
        expected.iter().for_each(|expected| compare(t, number, buffer, expected));
    }
    if let compared @ 1.. = regions.iter().filter(|it| it.expected.is_some()).count() {
        t.metric("compared_outputs", compared, "");
    }
    for (region, Region { buffer, .. }) in regions.iter().enumerate().filter(|(_, it)| it.is_output)
    {
        if let Err(misuse) = buffer.check_output() {
            t.info(format_args!("region {region}: {misuse}"));
        }
        t.data(&format!("region{region}"), buffer);
    }
    Ok(())
}
