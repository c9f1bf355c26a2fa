//! The timing model, against cycles worked out by hand from `docs/hsi.md`.

use firstlight_emulator::map::NPU_ID;
use firstlight_emulator::testbench::{Testbench, npu_register};
use firstlight_hsi::registers::npu::{Engine, Npu};

use crate::bench::running;
use crate::npu::{DONE, encode, start_encoded};

fn finish(options: &str, source: &str) -> Testbench {
    let mut bench = running(options, NPU_ID);
    start_encoded(&mut bench, &encode(source));
    bench.wait(1_000_000);
    assert_eq!(bench.read(npu_register(Npu::STATUS), 4), DONE, "{source}");
    bench
}

fn cycles(source: &str) -> u64 {
    finish("", source).read(npu_register(Npu::CYCLES), 8)
}

#[test]
fn the_manuals_example_takes_the_cycles_that_it_says() {
    let manual = std::fs::read_to_string("../docs/hsi.md").unwrap();
    let mut bench = finish(
        "",
        manual
            .split("```")
            .find_map(|block| block.strip_prefix("\n; Worked"))
            .unwrap()
            .split_once('\n')
            .unwrap()
            .1,
    );
    assert_eq!(bench.read(npu_register(Npu::CYCLES), 8), 490);
    // For each engine: busy, and stalled for DMA, for a bank and for an event.
    let expected = [[180, 100, 0, 0], [48, 260, 0, 0], [68, 280, 0, 28], [14, 100, 0, 376]];
    for (engine, expected) in expected.into_iter().enumerate() {
        let first = Npu::ENGINE + engine * size_of::<Engine>() + Engine::BUSY_CYCLES;
        assert_eq!(
            [0, 8, 16, 24].map(|offset| bench.read(npu_register(first + offset), 8)),
            expected,
            "{engine}"
        );
    }
}

#[test]
fn a_row_that_starts_off_a_boundary_moves_at_30_percent() {
    assert_eq!(cycles("load region=0 sram=0 bytes=15360"), 100 + 300);
    assert_eq!(cycles("load region=0 sram=0 bytes=15360 offset=1"), 100 + 1000);
    // Runs that follow each other in DDR are one row, whatever they do in SRAM.
    assert_eq!(cycles("load region=0 sram=1 bytes=16 x=960 ddr_x=16 sram_x=37"), 100 + 300);
    // Every second row is misaligned.
    assert_eq!(cycles("load region=0 sram=0 bytes=64 x=240 ddr_x=96 sram_x=64"), 100 + 150 + 500);
}

#[test]
fn queued_transfers_share_their_latency_and_loads_and_stores_share_the_bus() {
    let load = "load region=0 sram=0 bytes=5120\n";
    assert_eq!(cycles(&load.repeat(3)), 100 + 3 * 100);
    assert_eq!(
        cycles(&format!("{load}store region=0 offset=8192 sram=0x20000 bytes=5120")),
        100 + 2 * 100
    );
}

#[test]
fn the_array_and_the_banks_are_those_of_the_geometry() {
    let on = |npu, source: &str| {
        finish(&format!("npu={npu}"), source).read(npu_register(Npu::CYCLES), 8)
    };
    let product = "matmul a=0 b=0 c=0x1000 m=17 n=32 k=400 a_stride=1 b_stride=1 c_stride=128";
    assert_eq!(on("default", product), 16 + 2 * 2 * 25 / 2);
    assert_eq!(on("small", product), 16 + 3 * 4 * 50);
    // The small NPU's second bank starts at 8 KiB, and the last of 32 has the mask's highest bit.
    let beside = |sram| format!("{product}\nload region=0 sram={sram} bytes=512");
    assert_eq!(on("small", &beside(0x2000)), 616);
    assert_eq!(on("small", &beside(0x1e00)), 616 + 10);
    assert_eq!(on("small,banks=32", &beside(0x1_fe00)), 616);
}

const PRODUCT: &str = "m=64 n=64 k=160 a_stride=160 b_stride=64 c_stride=256 b=0x100000 c=0x120000";

#[test]
fn two_engines_on_one_bank_take_turns() {
    let long =
        "matmul a=0 m=128 n=128 k=160 a_stride=160 b_stride=128 c_stride=512 b=0x100000 c=0x120000";
    let beside = |sram| format!("{long}\nload region=0 sram={sram} bytes=5120");
    assert_eq!(cycles(&beside("0x20000")), 16 + 320);
    let mut shared = finish("", &beside("0x10000"));
    assert_eq!(shared.read(npu_register(Npu::CYCLES), 8), 16 + 320 + 100);
    assert_eq!(shared.read(npu_register(Npu::ENGINE + Engine::BANK_STALL), 8), 336 - 100);
}

/// Loads and multiplies four tiles of A, in this many buffers. A load takes 200 cycles, and a product 96.
fn pipeline(buffers: u32) -> String {
    let step = |tile: u32| {
        let (at, free) =
            (tile % buffers * 0x20000, tile.checked_sub(buffers).map_or(0, |last| 10 + last));
        format!(
            "load region=0 sram={at} bytes=10240 wait={free} signal={0}\nmatmul a={at} {PRODUCT} wait={0} signal={1}\n",
            tile + 1,
            10 + tile
        )
    };
    (0..4).map(step).collect()
}

#[test]
fn double_buffering_hides_what_single_buffering_pays() {
    assert_eq!(cycles(&pipeline(1)), 4 * (100 + 200 + 96));
    assert_eq!(cycles(&pipeline(2)), 100 + 4 * 200 + 96);
}

#[test]
fn jitter_follows_the_seed_and_stays_within_its_bound() {
    let with = |seed| {
        finish(&format!("seed={seed} jitter=50"), &pipeline(1)).read(npu_register(Npu::CYCLES), 8)
    };
    let all = Vec::from_iter((0..10).map(with));
    assert!(all.iter().all(|cycles| (1584..=1584 + 4 * 50).contains(cycles)));
    assert!(all.iter().any(|&cycles| cycles != all[0]) && with(3) == all[3]);
}
