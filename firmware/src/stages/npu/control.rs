//! How the NPU stops a job: for a fault in its program, and for a debugger.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::instruction::{Encoded, Engine};
use firstlight_hsi::registers::npu::{self as hsi, Breakpoint, Command, Interrupts, Status};
use tock_registers::interfaces::{Readable, Writeable};

use super::{TIMEOUT, assembled};
use crate::cause::npu::{self as cause, BadProgram};
use crate::drivers::npu::evidence;
use crate::drivers::npu::{NPU, Npu};
use crate::prelude::*;
use crate::time::{Timeout, wait_for};

/// An instruction that does no harm. A run of them moves the next to an index with other bits.
const IDLE: &str = "lookup from=0 to=0 table=0 count=1";
/// An address in SRAM that it does not use.
const CLEAR: u32 = 0x1000;

/// What the NPU has to report about a bad program.
struct Report {
    code: FaultCode,
    /// The index of the bad instruction.
    index: usize,
    address: u64,
}

impl Report {
    fn at(self, address: u64) -> Self {
        Self { address, ..self }
    }
}

register_test!(
    Test::new("npu.faults", faults)
        .about("Checks that the NPU refuses each kind of bad program, and says where")
        .on(&[NPU])
        .needs(&["npu.engines"])
);

fn faults(t: &Context<'_>) -> Outcome {
    const BYTES: u32 = 1365;
    let (input, mut output) = (t.buffer::<u8>(BYTES as usize)?, t.buffer::<u8>(BYTES as usize)?);
    let mut npu = t.engine_as::<Npu>()?;
    let (registers, idle) = (npu.registers, assembled(IDLE)?[0]);
    let (sram_bytes, last) = (npu.geometry().sram_bytes(), npu.geometry().iccm_instructions() - 1);
    let [start, output_start] =
        [&input, &output].map(|buffer| buffer.lend_input().address_for(&npu.node));
    let (start, end) = (start?.0, output_start?.0 + u64::from(BYTES));
    let store = |operands: &str| assembled(&format!("store sram={CLEAR} {operands}"));
    let beyond = assembled(&format!("load region=0 sram={} bytes=2", sram_bytes - 1))?;
    let twice = assembled(&format!("{IDLE} signal=1\n{IDLE} signal=1"))?;
    let race = assembled("load region=0 sram=0 bytes=1")?;
    let unknown = alloc::vec![[0xff; _]];
    let mut check = |bad: BadProgram, mut program: Vec<Encoded>, expected: Report| -> Outcome {
        let Report { index, code, address } = expected;
        program.splice(..0, core::iter::repeat_n(idle, index + 1 - program.len()));
        let refusal = npu.start(&program, [input.lend_input(), output.lend_output()])?.wait().err();
        let refusal = &refusal.ok_or(cause::NotRefused { program: bad })?;
        let other = if code == FaultCode::Hazard { index - 1 } else { 0 };
        for (register, read, expected) in [
            ("FAULT_CODE", registers.FAULT_CODE.get().into(), code as u64),
            ("FAULT_INDEX", registers.FAULT_INDEX.get().into(), index as u64),
            ("FAULT_ADDRESS", registers.FAULT_ADDRESS.get(), address),
            ("FAULT_OTHER", registers.FAULT_OTHER.get().into(), other as u64),
            ("IRQ_STATUS", registers.IRQ_STATUS.get().into(), Interrupts::FAULT::SET.value.into()),
        ] {
            ensure!(
                read == expected,
                cause::WrongFaultRegister { program: bad, register, read, expected, refusal }
            );
        }
        Ok(())
    };
    let fault = |code, index| Report { code, index, address: 0 };
    let past_region = store(&format!("region=1 offset=1 bytes={BYTES}"))?;
    check(BadProgram::StorePastRegion, past_region, fault(FaultCode::RegionRange, 1).at(end))?;
    let read_only = store("region=0 bytes=1")?;
    check(BadProgram::StoreToReadOnly, read_only, fault(FaultCode::ReadOnly, 2).at(start))?;
    check(BadProgram::LoadPastSram, beyond, fault(FaultCode::SramRange, 4).at(sram_bytes.into()))?;
    let padded = store("region=1 bytes=1 tail=1")?;
    check(BadProgram::PaddedStore, padded, fault(FaultCode::Operand, 8))?;
    check(BadProgram::UnknownOpcode, unknown, fault(FaultCode::Opcode, 16))?;
    check(BadProgram::EventReused, twice, fault(FaultCode::EventReused, 32))?;
    check(BadProgram::Deadlock, store("region=1 bytes=1 wait=1")?, fault(FaultCode::Deadlock, 64))?;
    check(BadProgram::Race, race.clone(), fault(FaultCode::Hazard, 0x155 & last))?;
    check(BadProgram::Race, race, fault(FaultCode::Hazard, 0x2ab & last))?;
    Ok(())
}

register_test!(
    Test::new("npu.debug", debug)
        .about("Halts a job at a breakpoint, steps it, lets it go on, and stops it")
        .on(&[NPU])
        .needs(&["npu.events"])
);

fn debug(t: &Context<'_>) -> Outcome {
    let mut npu = t.engine_as::<Npu>()?;
    let registers = npu.registers;
    let (input, mut output) = (t.buffer::<u8>(1)?, t.buffer::<u8>(1)?);
    let idle = assembled(IDLE)?[0];
    let last = u32::try_from(npu.geometry().iccm_instructions() - 1)?;
    for (at, event) in [(0x155 & last, 0x2aa), (0x2aa & last, 0x155)] {
        // The vector engine works up to an event that the three others wait for.
        let tail = [
            format!("{IDLE} signal={event}"),
            format!("load region=0 sram={CLEAR} bytes=1 wait={event}"),
            format!("matmul a=8 b=8 c=8 m=1 n=1 k=1 a_stride=1 b_stride=1 c_stride=4 wait={event}"),
            format!("store region=1 sram=0 bytes=1 wait={event}"),
        ];
        let mut program = alloc::vec![idle; at as usize + 2];
        program.extend(assembled(&String::from_iter(tail.map(|line| line + "\n")))?);
        let halted_at = |index: u32| {
            expect_halt(registers, [(at + 3, event), (at + 4, event), (index, 0), (at + 5, event)])
        };

        registers.BREAKPOINT.write(Breakpoint::ENABLE::SET + Breakpoint::INDEX.val(at));
        let job = npu.start(&program, [input.lend_input(), output.lend_output()])?;
        let walked = halted_at(at).and_then(|()| {
            registers.COMMAND.write(Command::STEP::SET);
            halted_at(at + 1)?;
            registers.BREAKPOINT.write(Breakpoint::ENABLE::SET + Breakpoint::INDEX.val(at + 2));
            registers.COMMAND.write(Command::CONTINUE::SET);
            halted_at(at + 2)
        });
        registers.BREAKPOINT.set(0);
        if walked.is_err() && !registers.STATUS.is_set(Status::HALTED) {
            // It may never have come to the breakpoint, and then the driver says why.
            return job.wait().map_err(Into::into).and(walked);
        }
        walked?;
        drop(job);
        let status = registers.STATUS.get();
        ensure!(status == 0, cause::NotStopped { status });
    }
    Ok(())
}

/// Waits for a halt, at which each engine has this instruction and waits for this event.
fn expect_halt(registers: &hsi::Npu, expected: [(u32, u32); 4]) -> Outcome {
    wait_for("STATUS", &registers.STATUS, Status::HALTED::SET, TIMEOUT)
        .map_err(|Timeout(wait)| cause::NoHalt { wait })?;
    let irq_status = registers.IRQ_STATUS.get();
    ensure!(
        irq_status == Interrupts::HALTED::SET.value,
        cause::WrongHaltInterrupt { read: irq_status }
    );
    registers.IRQ_STATUS.set(irq_status);
    for ((engine, state), (expected_index, expected_waiting)) in
        Engine::ALL.into_iter().zip(&registers.ENGINE).zip(expected)
    {
        let (engine, index, waiting) = (evidence(engine), state.INDEX.get(), state.WAITING.get());
        ensure!(
            index == expected_index && waiting == expected_waiting,
            cause::WrongHaltState { engine, index, waiting, expected_index, expected_waiting }
        );
    }
    Ok(())
}
