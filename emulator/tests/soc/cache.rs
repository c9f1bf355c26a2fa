//! The cache between the CPU and DRAM, which the NPU's DMA does not see.

use firstlight_emulator::Maintenance::{self, Clean, CleanInvalidate, Invalidate};
use firstlight_emulator::map::{self, DDR_ID, NPU_ID};
use firstlight_emulator::testbench::{Region, Testbench, at};
use firstlight_hsi::registers::ddr::{Ddr, LANES};

use crate::bench::running;
use crate::npu::encode;

const INPUT: u64 = map::DDR.start;
const OUTPUT: u64 = map::DDR.start + 64;
const DATA: u64 = 0x1122_3344_5566_7788;
const POISON: u64 = 0xa5a5;

/// With DDR trained and the NPU running.
fn bench(options: &str) -> Testbench {
    let mut bench = running(options, DDR_ID);
    bench.start_block(NPU_ID);
    bench.write_and_settle(at(map::DDR_CONTROLLER, Ddr::CONTROL), 0b11);
    for lane in 0..LANES {
        let trained = (0..64).any(|tap| {
            bench.write(at(map::DDR_CONTROLLER, Ddr::LANE + 4 * lane), 4, tap);
            (0..8).all(|_| bench.read(INPUT + lane as u64, 1) == 0)
        });
        assert!(trained);
    }
    bench.write_and_settle(at(map::DDR_CONTROLLER, Ddr::CONTROL), 0b01);
    bench
}

/// What the CPU reads after the NPU has copied a word, with this maintenance of the input, and of the
/// output before the job and after it.
fn copy(options: &str, steps: [Option<Maintenance>; 3]) -> u64 {
    let mut bench = bench(options);
    let maintain = |bench: &mut Testbench, index: usize, line| {
        steps[index].inspect(|&step| bench.soc.maintain(&mut bench.machine, step, line, 64));
    };
    bench.write(INPUT, 8, DATA);
    bench.write(OUTPUT, 8, POISON);
    maintain(&mut bench, 0, INPUT);
    maintain(&mut bench, 1, OUTPUT);
    let program = encode(
        "load region=0 sram=0 bytes=8 signal=1\nstore region=0 offset=64 sram=0 bytes=8 wait=1",
    );
    bench
        .start_job(&program, &[Region { base: map::DDR_FOR_DMA.start, size: 128, writable: true }]);
    bench.wait(1000);
    maintain(&mut bench, 2, OUTPUT);
    bench.read(OUTPUT, 8)
}

#[test]
fn every_right_sequence_of_maintenance_works() {
    for input in [Clean, CleanInvalidate] {
        for before in [Clean, CleanInvalidate, Invalidate] {
            for after in [CleanInvalidate, Invalidate] {
                assert_eq!(copy("", [input, before, after].map(Some)), DATA);
            }
        }
    }
}

#[test]
fn each_step_that_is_missing_or_wrong_does_its_own_harm() {
    let [clean, both, invalidate] = [Clean, CleanInvalidate, Invalidate].map(Some);
    assert_eq!(copy("", [None, both, invalidate]), 0);
    assert_eq!(copy("", [invalidate, both, invalidate]), 0);
    assert_eq!(copy("", [clean, None, invalidate]), POISON);
    assert_eq!(copy("", [clean, None, both]), POISON);
    assert_eq!(copy("", [clean, both, None]), POISON);
    assert_eq!(copy("", [clean, both, clean]), POISON);
    assert_eq!(copy("coherent", [None; 3]), DATA);
}
