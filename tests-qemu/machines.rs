//! The healthy suite on each core, entry level, interrupt controller and QEMU.

use std::io::Write;
use std::process::Command;

use crate::support::{Ran, STOCK_QEMU, assert_has, run, succeed};

const TIMED: [&str; 3] = ["matmul.cpu_scalar", "matmul.cpu_neon", "matmul.npu_3x3"];

fn assert_counts_exactly(ran: &Ran, source: &str) {
    assert_has(ran.message("pmu.detect"), &format!("instructions counted by {source}"));
    assert_eq!(ran.metric("pmu.count", "instructions"), Some(100_001));
    for test in TIMED {
        assert!(ran.metric(test, "instructions").unwrap() > 100, "{test}");
        assert!(ran.metric(test, "cycles").unwrap() > 100, "{test}");
    }
}

#[test]
fn the_default_run_passes_every_stage_in_order_and_skips_nothing() {
    let ran = run("--require *").exits(0);
    let mut stages: Vec<_> =
        ran.with("pass").iter().map(|name| name.split('.').next().unwrap()).collect();
    stages.dedup();
    assert_eq!(
        stages,
        ["power", "clock", "cpu", "pmu", "ddr", "npu", "matmul", "op", "model", "ext"]
    );
    assert_counts_exactly(&ran, "PMICNTR_EL0");
    assert_eq!(ran.metric("pmu.agree", "pmicntr"), Some(24_691));
    assert_eq!(ran.metric("pmu.agree", "inst_retired"), Some(24_691));
    assert_eq!(ran.metric("ddr.cells", "tested"), Some(256 << 20));
    assert_has(&ran.log, "# coverage memory tested=268435456 present=268435456\r\n");
    assert!(!ran.log.contains("# untested"));
    assert_eq!(ran.metric("ddr.addr_bus", "lines"), Some(25));
    assert_eq!((&ran.json["format"], &ran.json["verdict"]), (&1.into(), &"pass".into()));

    // By the timing model: 100 of latency, 1 for each load, 17 for the product, 101 for the store.
    let job =
        ["npu_cycles", "macs", "ddr_bytes"].map(|metric| ran.metric("matmul.npu_3x3", metric));
    assert_eq!(job, [Some(220), Some(27), Some(54)]);
}

#[test]
fn every_entry_level_works_with_both_gics() {
    for level in 1..=3 {
        for gic in [2, 3] {
            let ran =
                run(&format!("--el {level} --machine virt,gic-version={gic} --quick --require *"))
                    .exits(0);
            assert_has(&ran.log, &format!(" entry=EL{level}\r\n"));
            assert_has(ran.message("cpu.interrupt"), &format!("GICv{gic}"));
            assert_counts_exactly(&ran, "PMICNTR_EL0");
        }
    }
}

#[test]
fn cores_without_pmicntr_count_the_same_by_inst_retired() {
    let reference = run("--only matmul.cpu_*").exits(0);
    for (cpu, name, level) in [
        ("cortex-a53", "Cortex-A53", 3),
        ("cortex-a76", "Cortex-A76", 2),
        ("max,pmu-icntr=off", "QEMU max", 1),
    ] {
        let ran = run(&format!("--cpu {cpu} --el {level} --quick")).exits(0);
        assert_has(ran.message("cpu.identity"), name);
        assert_counts_exactly(&ran, "INST_RETIRED");
        let mut skipped = ran.with("skip");
        skipped.retain(|test| !["matmul.cpu_sdot", "matmul.cpu_smmla"].contains(test));
        assert_eq!(skipped, ["pmu.agree", "pmu.el0_grant"]);
        let scalar = |ran: &Ran| ran.metric("matmul.cpu_scalar", "instructions");
        assert_eq!(scalar(&ran), scalar(&reference));
    }
}

#[test]
fn without_a_pmu_counts_are_unavailable_and_never_zero() {
    let ran = run("--cpu cortex-a53,pmu=off --quick").exits(0);
    assert_has(ran.message("pmu.detect"), "no PMUv3");
    assert_has(&ran.stdout, "stages skipped whole: pmu\n");
    for test in TIMED {
        assert_eq!(ran.test(test)["status"], "pass");
        assert_eq!((ran.metric(test, "instructions"), ran.metric(test, "cycles")), (None, None));
        assert_has(ran.message(test), "instructions and cycles unavailable");
    }
    let required = run("--cpu max,pmu=off --only pmu.* --require pmu.count").exits(1);
    assert_eq!(required.with("fail"), ["pmu.count"]);
}

#[test]
fn a_stock_qemu_runs_what_it_has_and_skips_the_rest_with_reasons() {
    for level in 1..=3 {
        let ran = run(&format!(
            "--qemu {STOCK_QEMU} --el {level} --require cpu.*,ddr.cells,pmu.count,matmul.cpu_*"
        ))
        .exits(0);
        assert_eq!(ran.json["skipped_stages"], serde_json::json!(["power", "npu", "op", "ext"]));
        assert_has(ran.message("pmu.detect"), "instructions counted by INST_RETIRED");
        assert_has(ran.message("npu.identity"), "the device tree has no firstlight,npu");
        assert_has(ran.message("ddr.train"), "no DDR controller");
    }
    assert_has(
        &run(&format!("--qemu {STOCK_QEMU} --fault npu.irq_lost")).exits(2).stderr,
        "--fault needs the emulated SoC",
    );
}

#[test]
fn the_seed_alone_decides_the_log() {
    let [first, again, other] = [7, 7, 8].map(|seed| run(&format!("--seed {seed}")).exits(0));
    assert_eq!(first.log, again.log);
    assert_ne!(first.test("ddr.train")["metrics"], other.test("ddr.train")["metrics"]);
}

#[test]
fn jitter_changes_the_npus_cycles_and_no_result() {
    let ran = run("--only matmul.npu_* --jitter 500").exits(0);
    assert!(ran.metric("matmul.npu_3x3", "npu_cycles") > Some(220));
}

#[test]
fn prove_agrees_with_the_verdict() {
    let prove = |tap: &str| {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(tap.as_bytes()).unwrap();
        Ran::from(Command::new("prove").args(["--exec", "cat"]).arg(file.path()).output().unwrap())
    };
    let healthy = run("--cpu cortex-a53 --quick").exits(0);
    for tap in [&healthy.log, &healthy.stdout] {
        assert_has(&prove(tap).exits(0).stdout, &format!("Tests={},", healthy.tests().len()));
    }
    let verdict =
        prove(&run("--only clock.* --fault power.rail_dead").exits(1).log).exits(1).stdout;
    assert_has(&verdict, "Failed test:  1\n");
    assert!(!verdict.contains("Parse errors"), "{verdict}");
}

#[test]
fn the_printed_command_line_runs_by_itself() {
    let line =
        succeed(crate::support::firstlight().args(["run", "--dry-run", "--only", "power.r*"]));
    std::sync::LazyLock::force(&crate::support::OUR_QEMU);
    let log = succeed(&mut crate::support::bounded(&["sh", "-c", &format!("exec {line}")]));
    assert_has(&log, "ok 1 power.rails\r\n");
    assert_has(&log, "# end PASS");
}
