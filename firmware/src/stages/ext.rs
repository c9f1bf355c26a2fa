//! Extensions: find the NPU's custom instructions, and run the self-tests that each brings along.

use alloc::{format, vec};

use firstlight_hsi::SRAM_BYTES;
use firstlight_hsi::extension::{Access, BUFFERS, Call, MAX_EXTENSIONS, Vector};
use firstlight_hsi::fault::FaultCode;

use super::npu::dma::{read_sram, write_sram};
use crate::Stop;
use crate::dma::POISON;
use crate::drivers::npu::{Extension, JobError, NPU, Npu, Terms};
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
pub(super) fn log_counts(t: &Context<'_>, extension: &Extension, (runs, cycles): (u64, u64)) {
    t.metric(&format!("ext.{}.runs", extension.name), runs, "");
    t.metric(&format!("ext.{}.cycles", extension.name), cycles, "");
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
        let (call, name) = (extension.call([(0, 0); _], [0; _]), &extension.name);
        let code = fault_of(npu, Call { tag: !call.tag, ..call }, true)?;
        ensure!(
            code == FaultCode::Opcode as u32,
            "{name} with another UUID's tag ended with code {code}"
        );
        if extension.privileged {
            let code = fault_of(npu, call, false)?;
            ensure!(
                code == FaultCode::Privileged as u32,
                "{name} is privileged, and in an ordinary job it ended with code {code}"
            );
        }
    }
    if let Some(slot) = u8::try_from(extensions.len()).ok().filter(|&slot| slot < MAX_EXTENSIONS) {
        let call = Call {
            slot,
            tag: 0,
            buffers: [(0, 0); _],
            parameters: [0; _],
            events: Default::default(),
        };
        let code = fault_of(npu, call, true)?;
        ensure!(code == FaultCode::Opcode as u32, "the first free opcode ended with code {code}");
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
            let vector = Vector::read(&mut rest)
                .ok_or_else(|| format!("the vectors of {name} are damaged"))?;
            if let Err(Stop::Fail(why)) = try_vector(npu, extension, &vector, &mut tally) {
                t.error(format_args!("{name}, vector '{}': {why}", vector.name));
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
    counts: (u64, u64),
    without_cpu_half: bool,
}

fn try_vector(
    npu: &mut Npu,
    extension: &Extension,
    vector: &Vector<'_>,
    tally: &mut Tally,
) -> Outcome {
    let (mut places, mut end) = ([(0, 0_u32); BUFFERS], MARGIN);
    let used = || (0..BUFFERS).filter(|&index| extension.access[index] != Access::Unused);
    for index in used() {
        places[index] = (end, vector.buffers[index].len().try_into()?);
        end += places[index].1.next_multiple_of(MARGIN) + MARGIN;
    }
    ensure!(end <= SRAM_BYTES, "its buffers do not fit SRAM");
    // All of that part of SRAM, as it is before the instruction and as it should be after it.
    let mut expected = vec![POISON; end as usize];
    let put = |sram: &mut [u8], contents: [&[u8]; BUFFERS], wanted: Access| {
        for index in used().filter(|&index| extension.access[index] == wanted) {
            sram[places[index].0 as usize..][..contents[index].len()]
                .copy_from_slice(contents[index]);
        }
    };
    put(&mut expected, vector.buffers, Access::Read);
    put(&mut expected, vector.initial, Access::Write);
    put(&mut expected, vector.initial, Access::CpuWrite);
    write_sram(npu, 0, &expected);

    let (code, whole) =
        match fault_of(npu, extension.call(places, vector.parameters), extension.privileged) {
            Err(Stop::Fail(why)) if matches!(why.downcast_ref(), Some(JobError::NoCpuHalf(..))) => {
                (0, false)
            }
            other => (other?, true),
        };
    let outcome = |code| {
        FaultCode::from_register(code)
            .map_or("success".into(), |fault| format!("fault {code} ({fault})"))
    };
    ensure!(code == vector.code, "expected {}, got {}", outcome(vector.code), outcome(code));
    if code == 0 {
        put(&mut expected, vector.buffers, Access::Write);
        if whole {
            put(&mut expected, vector.buffers, Access::CpuWrite);
        }
    }
    let found = read_sram(npu, 0, expected.len());
    if let Some(at) = (0..found.len()).find(|&at| found[at] != expected[at]) {
        let index = used().rfind(|&index| places[index].0 as usize <= at).unwrap_or(0);
        let offset = at.cast_signed() - (places[index].0 as usize).cast_signed();
        return Err(format!(
            "byte {offset} of buffer {index} is {:#04x}, expected {:#04x}",
            found[at], expected[at]
        )
        .into());
    }
    let (runs, cycles) = npu.counts_of(extension);
    ensure!(runs == u64::from(code == 0), "its counter RUNS reads {runs}");
    *if code == 0 { &mut tally.good } else { &mut tally.bad } += 1;
    tally.counts = (tally.counts.0 + runs, tally.counts.1 + cycles);
    tally.without_cpu_half |= !whole;
    Ok(())
}
