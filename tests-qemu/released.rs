//! What users stored with version 0.1.0 still opens whole. `released/README.md` describes the samples,
//! and `undo.rs` tests those of cards.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::desk::Desk;
use crate::html;
use crate::programs::npy;
use crate::support::{ROOT, Ran, assert_has, bounded, call, firstlight, judged, run, succeed};

fn sample(name: &str) -> PathBuf {
    ROOT.join("tests-qemu/released").join(name)
}

fn json(text: &[u8]) -> Value {
    serde_json::from_slice(text).unwrap()
}

fn stored_json(name: &str) -> Value {
    json(&fs::read(sample(name)).unwrap())
}

/// Asserts that `new` has every key of `old` with the same value, at any depth. It may have more keys.
#[track_caller]
fn assert_keeps(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, value) in old {
                let path = format!("{path}.{key}");
                assert_keeps(value, new.get(key).expect(&path), &path);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                assert_keeps(old, new, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

#[test]
fn a_log_gives_all_that_its_report_had() {
    for (name, status) in [("passed", 0), ("failed", 1)] {
        let log = sample(&format!("{name}.log"));
        let ran = judged(firstlight().arg("check").arg(&log)).exits(status);
        assert_keeps(&stored_json(&format!("{name}.json")), &ran.json, name);
        let stored = fs::read_to_string(log).unwrap();
        assert!(ran.log.lines().eq(stored.lines().map(str::trim_end)), "{}", ran.log);
    }
}

#[test]
fn a_log_gives_a_page_with_every_test_and_every_operators_figures() {
    let page = html::check(&fs::read_to_string(sample("passed.log")).unwrap(), 0);
    let page = html::parse(&page);
    let stages = html::words(html::section(&page, "stages"));
    let mut operators = Vec::new();
    for test in stored_json("passed.json")["tests"].as_array().unwrap() {
        let name = test["name"].as_str().unwrap();
        assert_has(&stages, name);
        if name.starts_with("op.") {
            let cycles = test["metrics"].get("npu_cycles");
            operators.push(format!(
                "{name} pass {}",
                cycles.map_or("not logged".into(), Value::to_string)
            ));
        }
    }
    let rows = html::rows(&page, "coverage");
    assert_eq!(
        Vec::from_iter(rows.iter().map(|it| it[1..4].join(" ").replace(',', ""))),
        operators
    );
}

#[test]
fn a_report_serves_as_the_baseline_of_its_own_log_and_of_a_run_today() {
    let (baseline, stored) = (sample("passed.json"), stored_json("passed.json"));
    let tests = stored["tests"].as_array().unwrap();
    let metrics: usize = tests.iter().map(|test| test["metrics"].as_object().unwrap().len()).sum();
    let ran = call(&format!("check {:?} --baseline {baseline:?}", sample("passed.log"))).exits(0);
    assert_has(&ran.stdout, &format!("baseline: {metrics} metrics compared, 0 changed"));

    let ran = run(&format!("--only matmul.npu_3x3 --baseline {baseline:?}")).exits(0);
    assert!(ran.json["baseline"]["compared"].as_u64().unwrap() > 10, "{}", ran.stdout);
}

#[test]
fn a_matrix_keeps_its_keys_and_each_row_can_be_run_again() {
    let (desk, mut stored) = (Desk::new(), stored_json("matrix.json"));
    for row in stored["rows"].as_array().unwrap() {
        let ran = run(&format!("--only power.* {}", row["arguments"].as_str().unwrap()));
        assert_eq!(ran.with("fail").first().copied(), row["test"].as_str());
        if let Some(test) = row["test"].as_str() {
            assert_has(ran.message(test), row["diagnosis"].as_str().unwrap());
        }
    }
    desk.call("faults run --only power.rail_dead --healthy 1 --json new.json").exits(0);
    let new = json(desk.read("new.json").as_bytes());
    // The suite has more tests now, so only these need still be among those that never fail first.
    let never_first = stored.as_object_mut().unwrap().remove("never_first").unwrap();
    for test in never_first.as_array().unwrap() {
        assert!(new["never_first"].as_array().unwrap().contains(test), "{test}");
    }
    assert_keeps(&stored, &new, "matrix");
}

/// Boots today's image with a stored bundle as its initrd, as a board's loader would.
fn boot_with(bundle: &str, flags: &str) -> Ran {
    succeed(firstlight().arg("setup"));
    let line = call(&format!("run --dry-run --only model.infer {flags}")).exits(0).stdout;
    let mut qemu = bounded(&shlex::split(&line).unwrap());
    let log = tempfile::NamedTempFile::new().unwrap();
    fs::write(&log, qemu.arg("-initrd").arg(sample(bundle)).output().unwrap().stdout).unwrap();
    judged(firstlight().args(["check", "--require", "model.infer"]).arg(log.path()))
}

#[test]
fn a_bundle_runs_and_every_layer_has_the_bytes_that_it_expects() {
    const TEST: &str = "model.infer";
    let ran = boot_with("operators.bundle", "").exits(0);
    assert_eq!(["inputs", "exact_layers"].map(|it| ran.metric(TEST, it)), [Some(2), Some(17)]);
    assert_has(ran.message(TEST), "QUANTIZE, MUL, MEAN, SOFTMAX, DEQUANTIZE, FULLY_CONNECTED");
    let ran = boot_with("operators.bundle", "--fault npu.wrong_rounding").exits(1);
    assert_has(ran.message(TEST), "layer 1 (CONV_2D");

    let ran = boot_with("accuracy.bundle", "").exits(0);
    let metrics = &ran.test(TEST)["metrics"];
    assert_eq!(["inputs", "exact_layers"].map(|it| ran.metric(TEST, it)), [Some(16), Some(1)]);
    assert_eq!(
        ["top1", "cosine"].map(|it| metrics[it].as_f64()),
        [100.0, 0.999998131118].map(Some)
    );
}

#[test]
fn a_program_assembles_to_the_same_bytes_and_runs_in_both_forms() {
    let desk = Desk::new();
    let (source, binary) = (sample("program.npu"), sample("program.bin"));
    desk.write("again.npu", desk.call(&format!("disasm {binary:?}")).exits(0).stdout);
    for source in [&source, &desk.path("again.npu")] {
        desk.call(&format!("asm {source:?} -o new.bin")).exits(0);
        assert_eq!(fs::read(desk.path("new.bin")).unwrap(), fs::read(&binary).unwrap());
    }

    // A matrix, and then the bias, multiplier and exponent that halve a sum.
    desk.write(
        "a.npy",
        npy("|i1", "False", "(16,)", &[1, 2, 3, 4, 0, 0, 0, 0, 0, 0, 0, 64, 0, 0, 0, 0]),
    );
    desk.write("table.npy", npy("|u1", "False", "(256,)", &Vec::from_iter((0..=255).rev())));
    // Half its square plus 5; that plus the matrix; the larger of two rows; 255 less that.
    let expected = [&[9, 10, 13, 16][..], &[10, 12, 16, 20], &[16, 20], &[239, 235]].concat();
    for program in [source, binary] {
        desk.call(&format!(
            "exec {program:?} --input a.npy --input table.npy --output out.npy:uint8:12"
        ))
        .exits(0);
        assert!(fs::read(desk.path("out.npy")).unwrap().ends_with(&expected));
    }
}

#[test]
fn a_settings_file_gives_its_search_path_order_version_and_quotas() {
    let desk = Desk::new();
    fs::create_dir(desk.path("out")).unwrap();
    fs::copy(sample("firstlight.toml"), desk.path("firstlight.toml")).unwrap();
    let build = |name: &str, source: &str, changes: &str| {
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", &format!("-DCHANGES={changes}"), "-I"])
            .arg(ROOT.join("extension"));
        succeed(cc.arg(ROOT.join(source)).arg("-o").arg(desk.path(format!("out/lib{name}.so"))));
    };
    const FAKE: &str = "tests-qemu/fakes/extension.c";
    build("depthwise", "examples/extensions/depthwise/depthwise.c", "");
    build("flow", "examples/extensions/flow/flow.c", "");
    // The real one is in Rust, and takes long to build.
    build("sparse", FAKE, "");
    desk.write("p.npu", "plus from=0 from_bytes=4 to=64 to_bytes=4 add=1 mode=0");
    let assemble = || desk.call("asm p.npu -o p.bin --config firstlight.toml");
    assemble().exits(0);
    assert_eq!(fs::read(desk.path("p.bin")).unwrap()[0], 0x81, "the second extension's opcode");

    build("sparse", FAKE, ".context_size = 65537");
    assert_has(&assemble().exits(2).stderr, "the context quota: expected at most 65536");
    build("sparse", FAKE, "");
    build("depthwise", FAKE, ".name = \"other\", .uuid = { 9 }");
    assert_has(&assemble().exits(2).stderr, "expected the major version 1");
}
