//! Each injected fault fails the test that is there to find it, and no other.

use firstlight_emulator::faults::CATALOGUE;

use crate::support::{assert_has, firstlight, run, succeed};

/// A fault, the one test that fails, what that says, and a test that is skipped for it.
const CASES: &[(&str, &str, &str, Option<&str>)] = &[
    ("power.rail_dead:rail=vdd_ddr", "power.rails", "rail vdd_ddr is at 0 mV", Some("ddr.cells")),
    ("power.rail_low:rail=vdd_npu,percent=8", "power.voltages", "rail vdd_npu is low", None),
    ("power.rail_slow", "power.rails", "read 0x0 after 5000 us", Some("clock.plls")),
    ("power.brownout", "power.supply", "under-voltage since it was switched on", None),
    ("power.hot:celsius=105", "power.temperature", "at 105 C", None),
    ("ddr.cell_flaky:offset=0xfff1001,every=3", "ddr.cells", "a second read was right", None),
    ("power.reset_stuck", "npu.power_on", "reset of power domain 1 is stuck", Some("npu.identity")),
    ("clock.reference_slow:percent=1", "clock.reference", "the oscillator", None),
    (
        "clock.pll_no_lock:pll=npu",
        "clock.plls",
        "PLL npu did not lock: OUTPUT.STATUS at 0xb00101c read 0x0",
        Some("npu.dma"),
    ),
    ("clock.pll_slow:pll=ddr", "clock.rates", "clock ddr runs at 1440000000 Hz", None),
    ("ddr.no_window:lane=6", "ddr.train", "lane 6 has no window", Some("ddr.data_bus")),
    ("ddr.data_stuck:bit=13,value=0", "ddr.data_bus", "DQ13 stuck at 0", Some("matmul.npu_3x3")),
    ("ddr.data_stuck:bit=63,value=1", "ddr.data_bus", "DQ63 stuck at 1", Some("ddr.cells")),
    ("ddr.addr_stuck:bit=3,value=0", "ddr.addr_bus", "A3 stuck", Some("ddr.cells")),
    ("ddr.addr_stuck:bit=27,value=1", "ddr.addr_bus", "A27 stuck", Some("npu.dma")),
    ("ddr.cell_stuck:offset=0xfff1001,bit=2", "ddr.cells", "bit 10 wrong", None),
    ("npu.wrong_version", "npu.identity", "HSI 2.0", Some("npu.registers")),
    ("npu.register_stuck:bit=9", "npu.registers", "SCRATCH bit 9", Some("npu.sram")),
    ("npu.iccm_stuck", "npu.iccm", "at 0xb111230", Some("npu.dma")),
    ("npu.sram_stuck:offset=0xa0000", "npu.sram", "SRAM bank 5", Some("matmul.engine")),
    ("npu.dma_overrun", "npu.dma", "DMA wrote outside its buffer", Some("matmul.npu_tile")),
    ("npu.bounds_unchecked", "npu.faults", "was not refused", None),
    ("npu.irq_lost", "npu.interrupt", "job finished but its interrupt never arrived", None),
    ("npu.mac_stuck:row=1,col=2", "matmul.npu_3x3", "MAC row 1, column 2", Some("matmul.npu_tile")),
    (
        "npu.mac_stuck:row=15,col=7",
        "matmul.npu_tile",
        "MAC row 15, column 7",
        Some("matmul.npu_saturate"),
    ),
    ("npu.transpose_ignored", "matmul.npu_transpose", "results wrong", None),
    ("npu.symmetric_operands", "matmul.npu_extremes", "expected 1048576", Some("matmul.engine")),
    ("npu.wrapping", "matmul.npu_saturate", "expected 2147483647", None),
    ("npu.immediate_swapped", "matmul.npu_immediate", "(0x7856", Some("matmul.npu_saturate")),
    (
        "npu.engine_hang",
        "matmul.npu_3x3",
        "the Matrix engine is stuck at instruction 2",
        Some("matmul.npu_tile"),
    ),
    ("npu.serror", "npu.identity", "SError", Some("npu.iccm")),
    ("npu.engine_wedged", "matmul.npu_3x3", "the NPU was reset", Some("matmul.npu_tile")),
];

#[test]
fn each_fault_fails_one_test_and_skips_what_needs_it() {
    for &(spec, test, says, dependant) in CASES {
        let ran = run(&format!("--fault {spec}")).exits(1);
        assert_eq!(ran.with("fail"), [test], "{spec}");
        assert_has(ran.message(test), says);

        let skipped = ran.with("skip");
        assert!(
            dependant.map_or(skipped.is_empty(), |name| skipped.contains(&name)),
            "{spec}: {skipped:?}"
        );
        assert!(skipped.iter().all(|name| ran.message(name) == format!("needs {test}")), "{spec}");
        assert_eq!(ran.test("matmul.cpu_neon")["status"], "pass");
    }
}

#[test]
fn the_cases_cover_every_fault_and_every_test_of_the_soc() {
    for kind in CATALOGUE.iter().filter(|kind| kind.name != "npu.bus_hang") {
        assert!(
            CASES.iter().any(|case| case.0.split(':').next() == Some(kind.name)),
            "{}",
            kind.name
        );
    }
    let list = succeed(firstlight().args(["run", "--list"]));
    let names = list.lines().map(|line| line.split(' ').next().unwrap());
    for test in names.filter(|name| {
        ["power.", "clock.", "ddr.", "npu.", "matmul.npu"].iter().any(|s| name.starts_with(s))
    }) {
        // That one is about the cores, which are QEMU's. `boot.rs` makes it fail.
        assert!(
            test == "clock.cores" || CASES.iter().any(|case| case.1 == test),
            "no fault fails {test}"
        );
    }
}

#[test]
fn an_access_that_never_ends_gives_no_verdict_and_names_the_test() {
    let ran = run("--fault npu.bus_hang --only npu.identity --timeout 5").exits(3);
    assert_has(&ran.stdout, "while npu.identity was running");
    assert_eq!(ran.json["verdict"], "incomplete");
    assert_eq!(ran.json["running"]["name"], "npu.identity");
}

#[test]
fn a_block_touched_before_it_is_ready_is_a_bus_error() {
    let ran = run("--only clock.plls --skip power.rails --force clock.plls").exits(1);
    assert_has(ran.message("clock.plls"), "bus error");
    assert_has(ran.message("clock.plls"), "FAR 0xb0010");
    let ran = run("--only ddr.data_bus --skip ddr.train --force ddr.data_bus").exits(1);
    assert_has(ran.message("ddr.data_bus"), "bus error");
    assert_has(ran.message("ddr.data_bus"), "FAR 0x100000000,");
}

#[test]
fn a_forced_matmul_finds_a_bad_sram_cell_that_only_a_large_product_reaches() {
    let ran =
        run("--fault npu.sram_stuck:offset=0x163003,value=0 --only matmul.engine --force npu.dma")
            .exits(1);
    assert_eq!(ran.with("fail"), ["npu.sram", "matmul.engine"]);
}

#[test]
fn only_the_full_run_reaches_every_cell() {
    let fault = "--only ddr.cells --fault ddr.cell_stuck:offset=0x123458";
    run(fault).exits(0);
    let ran = run(&format!("{fault} --full --timeout 300")).exits(1);
    assert_has(ran.message("ddr.cells"), "at 0x100123458");
    assert_eq!(ran.metric("ddr.cells", "tested"), Some(256 << 20));
}
