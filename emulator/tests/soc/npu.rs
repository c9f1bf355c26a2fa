//! Jobs: their timing, their events and their faults.

use firstlight_emulator::map::{self, NPU_ID};
use firstlight_emulator::testbench::{RAM, Region, Testbench, npu_register};
use firstlight_hsi::assembler::assemble;
use firstlight_hsi::fault::FaultCode;
use firstlight_hsi::instruction::Encoded;
use firstlight_hsi::registers::npu::Npu;
use proptest::prelude::*;

use crate::bench::running;

const BUSY: u64 = 1;
pub const DONE: u64 = 2;

/// Starts a program. Region 0 is the machine's RAM, 1 the same but read-only, and 2 is nowhere.
pub fn start_encoded(bench: &mut Testbench, program: &[Encoded]) {
    let region = |base, writable| Region { base, size: 1 << 16, writable };
    bench.start_job(program, &[region(RAM, true), region(RAM, false), region(0x1000, true)]);
}

pub fn encode(source: &str) -> Vec<Encoded> {
    assemble(source).map(Result::unwrap).collect()
}

pub fn start(source: &str) -> Testbench {
    let mut bench = running("", NPU_ID);
    bench.machine.ram[..4].copy_from_slice(&[2, 3, 5, 0xf9]);
    start_encoded(&mut bench, &encode(source));
    bench
}

pub const DOT_PRODUCT: &str = "
    load region=0 sram=0 bytes=4 signal=1
    matmul a=0 b=2 c=8 m=1 n=1 k=2 a_stride=2 b_stride=1 c_stride=4 wait=1 signal=2
    store region=0 offset=16 sram=8 bytes=4 wait=2";

#[test]
fn the_result_and_the_interrupt_come_in_the_jobs_last_cycle() {
    let mut bench = start(DOT_PRODUCT);
    bench.wait(101 + 17 + 101 - 1);
    assert_eq!((bench.machine.irq, &bench.machine.ram[16..20]), (false, &[0; 4][..]));
    assert_eq!(bench.read(npu_register(Npu::STATUS), 4), BUSY);
    bench.wait(1);
    assert_eq!(
        (bench.machine.irq, &bench.machine.ram[16..20]),
        (true, &(-11_i32).to_le_bytes()[..])
    );
    bench.wait(1000);
    assert_eq!(bench.read(npu_register(Npu::CYCLES), 8), 219);
    bench.write(npu_register(Npu::IRQ_STATUS), 4, 1);
    assert!(!bench.machine.irq);
}

#[test]
fn stop_abandons_the_job() {
    let mut bench = start(DOT_PRODUCT);
    bench.wait(200);
    bench.write_and_settle(npu_register(Npu::COMMAND), 2);
    assert_eq!((bench.read(npu_register(Npu::STATUS), 4), bench.machine.irq), (0, false));
    assert_eq!(bench.machine.ram[16..20], [0; 4]);
}

#[test]
fn strides_differ_between_the_two_sides_of_a_transfer() {
    let mut bench = start("load region=0 sram=0 bytes=1 x=2 z=2 ddr_x=1 ddr_z=2 sram_x=4 sram_z=1");
    bench.wait(1000);
    assert_eq!(bench.read(map::SRAM.start, 8).to_le_bytes(), [2, 5, 0, 0, 3, 0xf9, 0, 0]);
}

#[test]
fn a_fault_latches_its_code_index_and_address() {
    let first = "load region=0 sram=0 bytes=4 signal=1\n";
    let matmul = "matmul a=0 b=0 m=2 n=2 k=2 a_stride=2 b_stride=2";
    for (second, code, address) in [
        ("load region=0 sram=0x1fffff bytes=2", FaultCode::SramRange, 0x20_0000),
        ("load region=0 sram=0 bytes=1 y=2 ddr_y=0x10000", FaultCode::RegionRange, RAM + 0x1_0000),
        ("store region=1 offset=8 sram=0 bytes=1", FaultCode::ReadOnly, RAM + 8),
        ("store region=2 offset=8 sram=0 bytes=1 wait=1", FaultCode::Bus, 0x1008),
        ("store region=0 sram=0 bytes=1 tail=1 wait=1", FaultCode::Operand, 0),
        ("pool from=0 to=0 channels=65535 taps_x=65535", FaultCode::Operand, 0),
        ("store region=0 sram=0 bytes=1 signal=1", FaultCode::EventReused, 0),
        ("store region=0 sram=0 bytes=1 wait=1 wait3=9", FaultCode::Deadlock, 0),
        ("load region=0 sram=0 bytes=1 x=65535 y=65535", FaultCode::Operand, 0),
        (&format!("{matmul} c=2 c_stride=8"), FaultCode::Operand, 0),
        (&format!("{matmul} c=0 c_stride=4"), FaultCode::Operand, 0),
    ] {
        let mut bench = start(&format!("{first}{second}"));
        bench.wait(1000);
        let latched = [(Npu::FAULT_CODE, 4), (Npu::FAULT_INDEX, 4), (Npu::FAULT_ADDRESS, 8)];
        assert_eq!(
            latched.map(|(offset, size)| bench.read(npu_register(offset), size)),
            [code as u64, 1, address],
            "{second}"
        );
        assert!(bench.machine.irq);

        start_encoded(&mut bench, &encode(DOT_PRODUCT));
        bench.wait(1000);
        assert_eq!(bench.read(npu_register(Npu::STATUS), 4), DONE);
    }
    assert_eq!(start("").read(npu_register(Npu::FAULT_CODE), 4), FaultCode::Program as u64);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1500))]

    #[test]
    fn a_damaged_program_ends_or_faults(
        case in prop::sample::select(Vec::from_iter(include_str!("cases.txt").lines())),
        damage in prop::collection::vec((0..4 * 64_usize, any::<u8>()), 1..4),
    ) {
        let source = format!("{} wait=3\n{DOT_PRODUCT} signal=3", case.split(" | ").next().unwrap());
        let (mut bench, mut program) = (running("", NPU_ID), encode(&source));
        for (at, byte) in damage {
            program.as_flattened_mut()[at] = byte;
        }
        start_encoded(&mut bench, &program);
        bench.wait(1_000_000_000);
        prop_assert_eq!(bench.read(npu_register(Npu::STATUS), 4) & BUSY, 0);
    }

    #[test]
    fn after_any_register_writes_a_reset_leaves_nothing_running(
        writes in prop::collection::vec((0..4_usize, 0..0x68_u64, any::<bool>(), any::<u64>(), 0..64_u32), 1..40)
    ) {
        let mut bench = start(DOT_PRODUCT);
        for (block, word, wide, value, shift) in writes {
            let window = &[map::POWER, map::CLOCKS, map::DDR_CONTROLLER, map::NPU][block];
            bench.soc.write(&mut bench.machine, window.start + 4 * word, if wide { 8 } else { 4 }, value >> shift);
            bench.wait(50);
        }
        bench.soc.reset(&mut bench.machine);
        prop_assert!(!bench.machine.irq && bench.machine.deadline.is_none() && bench.machine.untrapped.is_empty());
    }
}
