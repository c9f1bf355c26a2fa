//! Extensions: find the NPU's custom instructions, and run the self-tests that each brings along.

use alloc::{format, vec};

use firstlight_hsi::extension::{Access, BUFFERS, Call, MAX_EXTENSIONS, SramBuffer, Vector};
use firstlight_hsi::fault::FaultCode;

use super::npu::dma::{read_sram, write_sram};
use crate::Stop;
use crate::cause::{Describe, Writer, npu as cause};
use crate::dma::POISON;
use crate::drivers::npu::{Extension, ExtensionCounts, JobError, NPU, Npu, Terms};
use crate::prelude::*;
use crate::time::Duration;

/// Enough for the most cycles that an extension can declare.
const TERMS: Terms = Terms::POLLED.within(Duration::from_secs(5));
/// The poison on each side of a vector's buffer, and its alignment.
const MARGIN: u32 = 64;

/// Runs one instruction, and gives its fault code, or 0.
fn fault_of(npu: &mut Npu, call: Call, privileged: bool) -> Result<u32, Stop> {
    match npu.start_with(&[call.encode()?], [], Terms { privileged, ..TERMS })?.wait() {
        Ok(_) => Ok(0),
        Err(JobError::Fault { code, .. }) => Ok(code),
        Err(other) => Err(other.into()),
    }
}

/// Logs the counters of an extension under its name.
pub(super) fn log_counts(t: &Context<'_>, extension: &Extension, counts: ExtensionCounts) {
    t.metric(&format!("ext.{}.runs", extension.name), counts.runs, "");
    t.metric(&format!("ext.{}.cycles", extension.name), counts.cycles, "");
}

register_test!(
    Test::new("ext.instructions", instructions)
        .about("Lists the NPU's extensions, checks who may use each opcode, and runs their vectors")
        .on(&[NPU])
        .needs(&["npu.faults"])
);

fn instructions(t: &Context<'_>) -> Outcome {
    let mut npu = t.engine_as::<Npu>()?;
    let extensions = npu.extensions()?;
    t.metric("extensions", extensions.len(), "");
    extensions.iter().for_each(|extension| t.info(extension));
    opcodes(&mut npu, &extensions)?;
    vectors(t, &mut npu, &extensions)
}

/// Checks that the NPU refuses each use of an opcode that is not its extension's to make.
fn opcodes(npu: &mut Npu, extensions: &[Extension]) -> Outcome {
    for extension in extensions {
        let (call, name) = (extension.call(Default::default(), [0; _]), &extension.name);
        let code = fault_of(npu, Call { tag: !call.tag, ..call }, true)?;
        ensure!(
            code == FaultCode::Opcode as u32,
            cause::WrongTagAccepted { extension: name, code }
        );
        if extension.privileged {
            let code = fault_of(npu, call, false)?;
            ensure!(
                code == FaultCode::Privileged as u32,
                cause::PrivilegeIgnored { extension: name, code }
            );
        }
    }
    if let Some(slot) = u8::try_from(extensions.len()).ok().filter(|&slot| slot < MAX_EXTENSIONS) {
        let call = Call {
            slot,
            tag: 0,
            buffers: Default::default(),
            parameters: [0; _],
            events: Default::default(),
        };
        let code = fault_of(npu, call, true)?;
        ensure!(code == FaultCode::Opcode as u32, cause::FreeOpcodeAccepted { code });
    }
    Ok(())
}

fn vectors(t: &Context<'_>, npu: &mut Npu, extensions: &[Extension]) -> Outcome {
    for extension in extensions {
        t.allow(TERMS.limit);
        let (name, bytes) = (&extension.name, npu.vectors_of(extension)?);
        let (mut rest, mut tally) = (&bytes[..], Tally::default());
        while !rest.is_empty() {
            t.allow(2 * TERMS.limit);
            let vector =
                Vector::read(&mut rest).ok_or(cause::DamagedVectors { extension: name })?;
            if let Err(Stop::Fail(why)) = try_vector(npu, extension, &vector, &mut tally) {
                t.report(cause::InVector { extension: name, vector: vector.name, cause: &why });
            }
        }
        if tally.without_cpu_half {
            t.info(format_args!(
                "{name}: only the NPU's half is tested, since this image lacks the CPU's"
            ));
        }
        t.metric(&format!("ext.{name}.good"), tally.good, "");
        t.metric(&format!("ext.{name}.bad"), tally.bad, "");
        log_counts(t, extension, tally.counts);
    }
    Ok(())
}

/// The vectors that did as they should, and what they counted.
#[derive(Default)]
struct Tally {
    good: u32,
    bad: u32,
    counts: ExtensionCounts,
    without_cpu_half: bool,
}

/// An instruction's fault code, or 0 for success, as evidence.
struct Code(u32);

impl Describe for Code {
    fn describe(&self, writer: &mut Writer<'_>) {
        let code = format_args!("{}", self.0);
        match FaultCode::from_register(self.0) {
            Some(fault) => writer.value(code, format_args!("fault {code} ({fault})")),
            None => writer.value(code, format_args!("success")),
        }
    }
}

fn try_vector(
    npu: &mut Npu,
    extension: &Extension,
    vector: &Vector<'_>,
    tally: &mut Tally,
) -> Outcome {
    let (mut places, mut end) = ([SramBuffer::default(); BUFFERS], MARGIN);
    let used = || (0..BUFFERS).filter(|&index| extension.access[index] != Access::Unused);
    for index in used() {
        places[index] = SramBuffer { address: end, size: vector.buffers[index].len().try_into()? };
        end += places[index].size.next_multiple_of(MARGIN) + MARGIN;
    }
    let has = npu.geometry().sram_bytes();
    ensure!(end <= has, cause::VectorTooLarge { needs: end, has });
    // All of that part of SRAM, as it is before the instruction and as it should be after it.
    let mut expected = vec![POISON; end as usize];
    let put = |sram: &mut [u8], contents: [&[u8]; BUFFERS], wanted: Access| {
        for index in used().filter(|&index| extension.access[index] == wanted) {
            sram[places[index].address as usize..][..contents[index].len()]
                .copy_from_slice(contents[index]);
        }
    };
    put(&mut expected, vector.buffers, Access::Read);
    put(&mut expected, vector.initial, Access::Write);
    put(&mut expected, vector.initial, Access::CpuWrite);
    write_sram(npu, 0, &expected);

    let (code, whole) =
        match fault_of(npu, extension.call(places, vector.parameters), extension.privileged) {
            Err(Stop::Fail(why))
                if matches!(why.downcast_ref(), Some(JobError::NoCpuHalf { .. })) =>
            {
                (0, false)
            }
            other => (other?, true),
        };
    ensure!(
        code == vector.code,
        cause::WrongOutcome { expected: &Code(vector.code), code: &Code(code) }
    );
    if code == 0 {
        put(&mut expected, vector.buffers, Access::Write);
        if whole {
            put(&mut expected, vector.buffers, Access::CpuWrite);
        }
    }
    let found = read_sram(npu, 0, expected.len());
    if let Some(at) = (0..found.len()).find(|&at| found[at] != expected[at]) {
        let index = used().rfind(|&index| places[index].address as usize <= at).unwrap_or(0);
        let offset = at.cast_signed() - (places[index].address as usize).cast_signed();
        return Err(cause::WrongByte {
            offset,
            buffer: index,
            got: found[at],
            expected: expected[at],
        }
        .into());
    }
    let ExtensionCounts { runs, cycles } = npu.counts_of(extension);
    ensure!(runs == u64::from(code == 0), cause::WrongRuns { read: runs });
    *if code == 0 { &mut tally.good } else { &mut tally.bad } += 1;
    tally.counts.runs += runs;
    tally.counts.cycles += cycles;
    tally.without_cpu_half |= !whole;
    Ok(())
}
