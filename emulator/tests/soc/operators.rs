//! What each instruction computes. `cases.txt` is from NumPy, by `scripts/vectors.py`.

use firstlight_emulator::map::{self, NPU_ID};
use firstlight_emulator::testbench::{Testbench, npu_register};
use firstlight_hsi::registers::npu::Npu;

use crate::bench::running;
use crate::npu::{DONE, encode, start, start_encoded};

fn bytes(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

fn sram(bench: &mut Testbench, start: u64, length: usize) -> Vec<u8> {
    (map::SRAM.start + start..).take(length).map(|at| bench.read(at, 1).to_le_bytes()[0]).collect()
}

#[test]
fn each_instruction_gives_numpys_result_and_nothing_more() {
    let cases = include_str!("cases.txt");
    for case in cases.lines() {
        let [source, given, expected] = Vec::from_iter(case.split(" | "))[..] else {
            panic!("{case}")
        };
        let mut bench = running("", NPU_ID);
        (map::SRAM.start..)
            .zip(bytes(given))
            .for_each(|(at, byte)| bench.write(at, 1, byte.into()));
        start_encoded(&mut bench, &encode(source));
        bench.wait(10_000);
        assert_eq!(bench.read(npu_register(Npu::STATUS), 4), DONE, "{source}");
        let expected = [bytes(expected), vec![0; 8]].concat();
        assert_eq!(sram(&mut bench, 0x10000, expected.len()), expected, "{source}");
    }
    // The published example of double rounding: 7984 becomes 12.
    assert!(cases.lines().next().unwrap().ends_with("| 0c"));
}

#[test]
fn a_load_pads_around_its_runs_and_after_each() {
    let padded = "load region=0 sram=0 bytes=1 x=2 y=2 ddr_x=1 ddr_y=2 sram_x=2 sram_y=6 pad=-1 tail=1 before_x=1 after_y=1";
    let mut bench = start(padded);
    bench.wait(1000);
    let rows = [[255, 255, 2, 255, 3, 255], [255, 255, 5, 255, 0xf9, 255], [255; 6], [0; 6]];
    assert_eq!(sram(&mut bench, 0, 24), rows.concat());
    assert_eq!(bench.read(npu_register(Npu::LOADED_BYTES), 8), 4);
}
