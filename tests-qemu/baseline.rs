//! `--baseline` when the two runs differ in their tests or in their kind.

use std::fs;

use serde_json::{Value, json};

use crate::html::{parse, rows};
use crate::logs::{FAILING, log_of};
use crate::support::{assert_has, run};
use crate::verdict::{Checked, check};

const RAILS: &str = "power.rails\n# metric power.rails vdd_npu 802 mV";
const CORE: &str = "cpu.identity\n# info cpu.identity Arm Cortex-A76 r4p1, MIDR_EL1 0x414fd0b1";
const PMU: &str = "pmu.detect\n# info pmu.detect instructions counted by PMICNTR_EL0";
const ADD: &str = "op.add\n# metric op.add npu_cycles 1000";
const POOL: &str = "op.pool\n# metric op.pool npu_cycles 500";
const INFER: &str = "model.infer\n# metric model.infer npu_cycles 70";
const ALL: [&str; 5] = [RAILS, CORE, PMU, ADD, POOL];

fn with_options(options: &str, tests: &[&str]) -> String {
    log_of(&format!("# options {options}"), tests)
}

fn report_of(log: &str) -> Value {
    check(log, "", 0).ran.json
}

#[track_caller]
fn against(baseline: impl AsRef<[u8]>, log: &str, status: i32) -> Checked {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, baseline).unwrap();
    check(log, &format!("--baseline {}", file.path().display()), status)
}

fn whole_run() -> String {
    report_of(&with_options("", &ALL)).to_string()
}

#[test]
fn a_chosen_test_that_passed_and_did_not_run_is_a_regression() {
    let baseline = whole_run();
    let vanished = with_options("", &[RAILS, CORE, PMU, ADD]);
    for log in [
        vanished.clone(),
        with_options(r#"only="op.*""#, &[RAILS, ADD]),
        with_options("", &[RAILS, CORE, PMU, ADD, "op.pool # SKIP no NPU"]),
        log_of("", &[RAILS, "op.pool # SKIP no NPU"]),
        with_options("", &ALL) + &vanished,
    ] {
        let checked = against(&baseline, &log, 1);
        assert_eq!(checked.ran.with("fail"), ["op.pool"]);
        checked.all_show("it passed in the baseline, and is no");
        assert_has(&checked.junit, r#"failures="1""#);
    }
}

#[test]
fn a_test_that_was_not_to_run_is_counted_and_named_and_does_not_fail() {
    let baseline = whole_run();
    let left_out = ["op.add # SKIP left out by the skip option", "op.pool # SKIP needs op.add"];
    for (log, reason) in [
        (with_options("only=power.*,cpu.* only=pmu.*", &ALL[..3]), "not chosen"),
        (with_options("skip=op.add", &[&ALL[..3], &left_out].concat()), "not chosen"),
        (with_options("skip=op.*", &[RAILS, CORE, PMU, "op.add # SKIP no NPU"]), "not chosen"),
        (log_of("", &ALL[..3]), "not in the plan"),
    ] {
        let checked = against(&baseline, &log, 0);
        checked.all_show("; 2 tests not compared");
        checked.all_show(&format!("compared ({reason}): op.add, op.pool"));
        let first = json!({"test": "op.add", "reason": reason, "regression": false});
        assert_eq!(checked.ran.json["baseline"]["not_compared"][0], first);
    }

    // No wildcard chooses the model's test.
    let with_model = report_of(&with_options("only=*,model.infer", &[RAILS, INFER])).to_string();
    against(&with_model, &with_options("", &[RAILS]), 0);
    against(&with_model, &with_options("only=*,model.infer", &[RAILS]), 1);

    let whole = with_options("", &ALL);
    assert!(
        against(&baseline, &whole[..whole.find("# metric op").unwrap()], 3)
            .ran
            .with("fail")
            .is_empty()
    );
    let healthy = report_of(&log_of("", &[RAILS, "ddr.data_bus", "ddr.addr_bus", "ddr.cells"]));
    assert_eq!(against(healthy.to_string(), FAILING, 1).ran.with("fail"), ["ddr.data_bus"]);
}

#[test]
fn the_tests_that_the_chosen_one_needs_do_not_stand_in_for_it() {
    let checked = against(whole_run(), &with_options("only=model.infer", &[RAILS, INFER]), 2);
    checked.all_show("the baseline has none of the chosen tests");
    checked.all_show("(not run in the baseline): model.infer");
}

#[test]
fn counts_of_another_kind_of_run_are_refused() {
    let cores = |count| format!("semihosting=1\n# coverage cores tested=1 present={count}");
    let log = with_options(&cores(4), &ALL);
    let baseline = report_of(&log).to_string();
    for (old, new, says) in [
        ("semihosting=1", "full=1", "--full was 'off', and is 'on'"),
        ("semihosting=1", "quick", "--quick was 'off', and is 'on'"),
        ("semihosting=1", "sample=10000", "--sample was 'off', and is '10000'"),
        ("semihosting=1", "duration=1m", "--duration was 'off', and is '60s'"),
        ("acme,evk", "acme,mini", "the board was 'acme,evk', and is 'acme,mini'"),
        ("EL2", "EL1", "the entry level was"),
        ("A76", "A55", "the CPU was"),
        ("present=4", "present=2", "the number of cores was '4', and is '2'"),
        ("PMICNTR_EL0", "INST_RETIRED: it lacks one", "'PMICNTR_EL0', and is 'INST_RETIRED'"),
    ] {
        // Counts that cannot be compared are no regression either.
        let checked = against(&baseline, &log.replace(old, new).replace(" 500", " 900"), 2);
        checked.all_show(says);
        assert_eq!(checked.ran.json["verdict"], "incomplete");
    }
    for (old, new) in [("3f9c21a", "1234567"), ("semihosting=1", "full=1 full=0 events=1")] {
        against(&baseline, &log.replace(old, new), 0);
    }
}

#[test]
fn a_report_of_the_first_release_serves_however_it_was_saved() {
    let mut report = report_of(&with_options("", &ALL));
    for key in ["options", "coverage", "untested"] {
        report.as_object_mut().unwrap().remove(key);
    }
    let text = format!("\u{feff}{report:#}");
    let utf_16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for baseline in [text.replace('\n', "\r").into_bytes(), utf_16] {
        against(&baseline, &with_options("", &ALL), 0);
        against(&baseline, &with_options("", &ALL[..4]), 1);
    }
}

#[test]
fn the_page_shows_what_has_changed() {
    let log = with_options("", &ALL).replace("cycles 1000", "cycles 1100").replace(" 500", " 400");
    let html = against(whole_run(), &log, 1).html;
    let expected = [
        ["op.add", "npu_cycles", "1000", "1100", "+10.00\u{a0}%", "fail"],
        ["op.pool", "npu_cycles", "500", "400", "-20.00\u{a0}%", ""],
    ];
    assert_eq!(rows(&parse(&html), "baseline"), expected);
}

#[test]
fn the_firmware_states_what_the_comparison_needs() {
    const CHOICE: &str = "--only cpu.identity,pmu.detect,pmu.count";
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, run(CHOICE).exits(0).json.to_string()).unwrap();
    let again = |flags: &str| run(&format!("{flags} --baseline {}", file.path().display()));
    assert_has(&again("--only pmu.count").exits(0).stdout, "(not chosen): cpu.identity");
    again(&format!("{CHOICE} --skip pmu.count")).exits(3);
    let other = again(&format!("{CHOICE} --quick --smp 2 --cpu cortex-a76")).exits(2);
    for what in ["--quick", "the number of cores", "the CPU", "the instruction counter"] {
        assert_has(&other.stderr, &format!("{what} was '"));
    }
    let without_pmu = again(&format!("{CHOICE} --cpu max,pmu=off")).exits(1);
    assert_eq!(without_pmu.with("fail"), ["pmu.detect", "pmu.count"]);
}
