//! What the verdict and each report say of logs that are written out here.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::desk::Desk;
use crate::html::{all, parse, words};
use crate::logs::{FAILING, PASSING, log_of};
use crate::support::{OUR_QEMU, Ran, assert_has, call, firstlight, judged, run};

/// What `check` made of a log.
pub struct Checked {
    pub ran: Ran,
    pub junit: String,
    pub html: String,
}

#[track_caller]
pub fn check(log: impl AsRef<[u8]>, flags: &str, status: i32) -> Checked {
    let folder = TempDir::new().unwrap();
    let [saved, junit, html] = ["log", "xml", "html"].map(|name| folder.path().join(name));
    fs::write(&saved, log).unwrap();
    let mut command = firstlight();
    command.arg("check").arg(saved).arg("--junit").arg(&junit).arg("--html").arg(&html);
    let ran = judged(command.args(shlex::split(flags).unwrap())).exits(status);
    let [junit, html] = [junit, html].map(|path| fs::read_to_string(path).unwrap());
    Checked { ran, junit, html }
}

impl Checked {
    /// Asserts that the verdict, the JUnit XML and the web page all have this text.
    #[track_caller]
    pub fn all_show(&self, text: &str) {
        assert_has(&self.ran.stdout, text);
        assert_has(&words(parse(&self.junit).root()), text);
        assert_has(&words(parse(&self.html).root()), text);
    }
}

fn before_the_end(log: &str, lines: &str) -> String {
    log.replace("# end", &format!("{lines}\n# end"))
}

#[test]
fn every_report_states_the_coverage_and_names_the_untested_devices() {
    let lines = "# coverage memory tested=1073741823 present=1073741824\n\
                 # coverage cores tested=1 present=4\n# untested npu@b100000\n# untested <pmic>";
    let checked = check(before_the_end(PASSING, lines), "", 0);
    let coverage = "1023.9 MiB of 1 GiB of memory (99.9 %), 1 of 4 cores; \
                    not tested: npu@b100000, <pmic>";
    checked.all_show(coverage);
    let last_lines = format!("coverage: {coverage}\nPASS: 1 passed, 0 failed, 1 skipped\n");
    assert!(checked.ran.stdout.ends_with(&last_lines), "{}", checked.ran.stdout);
    let memory = json!({"tested": (1 << 30) - 1, "present": 1 << 30});
    let cores = json!({"tested": 1, "present": 4});
    assert_eq!(checked.ran.json["coverage"], json!({"memory": memory, "cores": cores}));
    assert_eq!(checked.ran.json["untested"], json!(["npu@b100000", "<pmic>"]));
    assert_has(&checked.junit, r#"name="coverage.memory.tested" value="1073741823""#);

    for (log, status) in [(PASSING, 0), (FAILING, 1)] {
        let checked = check(log, "", status);
        checked.all_show("not stated");
        assert_eq!(checked.ran.json.get("coverage"), Some(&json!(null)));
    }
}

#[test]
fn what_was_not_done_leaves_no_verdict_unless_something_failed() {
    let why = "only 'npu.*' ran no test";
    let line = format!("# incomplete {why}");
    let log = before_the_end(PASSING, &line).replace("end PASS", "end INCOMPLETE");
    let checked = check(&log, "", 3);
    checked.all_show(why);
    assert_has(&checked.ran.stdout, &format!("NO VERDICT: {why} (1 passed"));
    assert_eq!(checked.ran.json["reason"], why);
    for (log, flags) in [(log, "--require npu.*"), (before_the_end(FAILING, &line), "")] {
        let checked = check(log, flags, 1);
        checked.all_show(why);
        assert_eq!(checked.ran.json["reason"], json!(null));
        assert_eq!(checked.ran.json["incomplete"], json!([why]));
    }
}

#[test]
fn an_error_is_shown_whatever_comes_after_it() {
    let cut = &FAILING[..FAILING.find("not ok").unwrap()];
    let cut_earlier = &FAILING[..FAILING.find("# error").unwrap()];
    let other_failure = FAILING.replace("DQ7", "DQ9").replace("second", "third");
    for (log, status) in [
        (cut.to_string(), 3),
        (format!("{cut}Bail out! an SError\n"), 3),
        ([cut, PASSING].concat(), 3),
        ([cut_earlier, cut].concat(), 3),
        ([cut, &other_failure].concat(), 1),
        ([&other_failure, FAILING].concat(), 1),
        (FAILING.replace("not ok 2 ddr.data_bus\n", ""), 3),
        (FAILING.replace("not ok 2", "ok 2"), 3),
        (FAILING.replace("not ok 2 ddr.data_bus", "ok 2 ddr.data_bus # SKIP x"), 3),
        (FAILING.replace("ok 1 power.rails\n# start ddr.data_bus\n", ""), 3),
        (FAILING.replace("ddr.data_bus DQ7", "ddr.d\u{b0}ta_bus DQ7"), 3),
        (FAILING[FAILING.find("# error").unwrap()..].into(), 3),
    ] {
        let checked = check(&log, "", status);
        for error in ["DQ7 stuck at 1", "a second finding"] {
            checked.all_show(error);
            assert_has(&checked.ran.json.to_string(), error);
        }
        for report in [&checked.ran.stdout, &words(all(parse(&checked.html).root(), "header")[0])] {
            let of_tests =
                Vec::from_iter(report.lines().filter(|it| !it.contains(" runs: "))).join("\n");
            assert!(!of_tests.contains(" 0 failed"), "{log}\n{report}");
        }
        assert!(!checked.junit.contains(r#"failures="0""#), "{log}");
    }

    let many =
        String::from_iter((0..30).map(|bit| format!("# error ddr.data_bus DQ{bit} is open\n")));
    check([cut, &many].concat(), "", 3).all_show("DQ29 is open");
}

#[test]
fn require_counts_a_cause_once() {
    let checked = check(FAILING, "--require *", 1);
    assert_has(&checked.ran.stdout, "FAIL: 1 passed, 1 failed, 2 skipped");
    assert_eq!(checked.ran.test("ddr.cells")["consequence_of"], "ddr.data_bus");

    let held_back = ["ddr.a # SKIP needs ddr.train", "ddr.b # SKIP needs ddr.train"];
    let left_out = ["cpu.timer", "ddr.train # SKIP left out by the skip option"];
    let log = log_of("", &[left_out, held_back].concat());
    assert_eq!(check(&log, "--require ddr.*", 1).ran.with("fail"), ["ddr.train"]);
    assert_eq!(check(&log, "--require ddr.?", 1).ran.with("fail"), ["ddr.a"]);
}

#[test]
fn a_log_of_another_build_than_the_image_is_no_pass() {
    let image = tempfile::NamedTempFile::new().unwrap();
    call(&format!("image -o {}", image.path().display())).exits(0);
    let flag = format!("--image {}", image.path().display());
    let own = run("--only power.rails").exits(0).log;
    check(&own, &flag, 0);
    for (log, status) in [(PASSING, 3), (&[&own, PASSING].concat(), 3), (FAILING, 1)] {
        check(log, &flag, status).all_show("the board ran build 3f9c21a, and the image is ");
    }
}

#[test]
fn a_verdict_quotes_only_a_little_of_a_long_line() {
    let long = "x".repeat(100_000);
    for log in [
        PASSING.replace("# start power.rails", &format!("# start power.{long}")),
        PASSING.replace("# metric", &format!("Bail out! {long}\n")),
        PASSING.replace("# metric", &format!("# error power.rails {long}\n#")),
        PASSING.replace("802", &long),
    ] {
        assert!(check(log, "", 3).ran.stdout.len() < 3000);
    }
}

#[test]
fn a_glob_that_an_image_of_the_first_release_skipped_gives_no_verdict() {
    let desk = Desk::new();
    let as_released = "sed -u -E '/^# (options|incomplete)/d; s/^# end INCOMPLETE/# end PASS/'";
    desk.write("qemu", format!("#!/bin/sh\n'{}' \"$@\" | {as_released}\n", *OUR_QEMU));
    desk.sh("chmod +x qemu").exits(0);
    let run = "run --qemu ./qemu --only cpu.timer,cpu.simd";
    desk.call(run).exits(0);
    let ran = desk.call(&format!("{run} --skip cpu.simd")).exits(3);
    assert_has(&ran.stdout, "NO VERDICT: 'cpu.simd' was asked for, and none of its tests ran");
}
