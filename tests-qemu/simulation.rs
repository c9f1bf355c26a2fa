//! `run --trace` and `bench`.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use serde_json::Value;

use crate::support::{OUR_QEMU, Ran, STOCK_QEMU, assert_has, bounded, call, run};

fn events(path: &Path) -> Vec<Value> {
    let json: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    assert_eq!(json["whole"], true);
    json["traceEvents"].as_array().unwrap().clone()
}

#[test]
fn the_trace_has_the_job_that_the_firmware_measured_and_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a trace, 100% é.json");
    let ran = run(&format!("--only op.gemm_qkv --trace '{}'", path.display())).exits(0);
    assert_eq!(ran.log, run("--only op.gemm_qkv").log);
    let events = events(&path);
    let end = events.iter().find(|event| event["args"]["macs"] == 512 * 2304 * 768).unwrap();
    assert_eq!(end["args"]["cycles"], ran.metric("op.gemm_qkv", "npu_cycles").unwrap());
    let macs = |event: &Value| -> u64 {
        let operands = event["args"]["assembly"].as_str().unwrap().split(' ');
        let sides = operands.filter_map(|it| it.strip_prefix(['m', 'n', 'k'])?.strip_prefix('='));
        sides.map(|side| side.parse::<u64>().unwrap()).product()
    };
    // It is the last job.
    let products = Vec::from_iter(events.iter().filter(|event| event["name"] == "matmul"));
    let job = &products[products.len() - 1]["args"]["job"];
    let own = products.into_iter().filter(|event| event["args"]["job"] == *job);
    assert_eq!(own.map(macs).sum::<u64>(), 512 * 2304 * 768);
}

#[test]
fn the_trace_is_valid_after_a_hang_a_kill_or_a_failure_to_start() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace");
    let trace = |flags: &str| (run(&format!("{flags} --trace {}", path.display())), events(&path));
    let (_, hung) = trace("--only npu.identity --fault npu.bus_hang --timeout 5");
    assert!(hung.iter().any(|event| event["args"]["result"] == "hang"));
    trace("--duration 1h --timeout 1").0.exits(3);
    let (ran, empty) = trace("--cpu none-such");
    ran.exits(2);
    assert!(empty.iter().all(|event| event["ph"] == "M"));
}

#[test]
fn a_trace_without_room_stops_and_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace");
    // This fills the cache, whose files are over the limit.
    call("run --dry-run").exits(0);
    LazyLock::force(&OUR_QEMU);
    let limited = r#"trap '' XFSZ; ulimit -f 64; exec "$0" run --only npu.* --trace "$1""#;
    let line = ["sh", "-fc", limited, env!("CARGO_BIN_EXE_firstlight"), path.to_str().unwrap()];
    assert_has(&Ran::from(bounded(&line).output().unwrap()).exits(0).stderr, "stops early");
    let json: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    assert_eq!(json["whole"], false);
}

#[test]
fn a_trace_overwrites_nothing_in_use_and_needs_the_soc() {
    let folder = tempfile::tempdir().unwrap();
    let [image, link, new] =
        ["image", "link", "new"].map(|name| folder.path().join(name).display().to_string());
    call(&format!("image -o {image}")).exits(0);
    fs::hard_link(&image, &link).unwrap();
    let before = fs::read(&image).unwrap();
    for (flags, error) in [
        (format!("--image {image} --trace {link}"), "given twice"),
        (format!("--json {image} --trace {link}"), "given twice"),
        (format!("--log {new} --trace {new}"), "given twice"),
        (format!("--trace {}", folder.path().display()), "needs a regular file"),
        (format!("--trace {new}/below"), "cannot create"),
        (format!("--qemu {STOCK_QEMU} --trace {link}"), "--trace needs the emulated SoC"),
    ] {
        assert_has(&call(&format!("run {flags}")).exits(2).stderr, error);
        assert!(fs::read(&image).unwrap() == before, "{flags}");
    }
}

#[test]
fn bench_checks_its_result_and_reports_a_throughput() {
    let report = call("bench emulator --runs 2").exits(0).stdout;
    assert_has(&report, &format!("{} MACs", 512 * 2304 * 768));
    let figure = |line: usize| -> f64 {
        report.lines().nth(line).unwrap().split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    assert!((512.0 * 2304.0 * 768.0 / figure(2) / 1e6 - figure(3)).abs() < 0.3, "{report}");
    call("bench --runs 0").exits(2);
}
