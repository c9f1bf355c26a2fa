//! `check` on many logs, and what the host adds to every report.

use serde_json::{Value, json};

use crate::desk::Desk;
use crate::logs::{FAILING, PASSING, log_of};
use crate::rig::Rig;
use crate::support::{assert_has, run, succeed};

/// A board whose figures are healthy but for `odd`, which is one metric's line.
fn board(number: u32, odd: &str) -> String {
    let spread = number % 5;
    let tests = [
        format!("power.voltages\n# metric power.voltages vdd_npu {} mV", 798 + spread),
        format!("clock.rates\n# metric clock.rates npu {} Hz", 1_000_000_000 + spread),
        format!(
            "ddr.train\n# metric ddr.train lane0_width {} taps\n# metric ddr.train lane0_centre {} taps",
            20 + spread % 2,
            9 + number * number
        ),
        format!("ddr.bandwidth\n# metric ddr.bandwidth bandwidth.read {} MB/s", 8000 + 10 * spread),
    ];
    let name = odd.rsplitn(3, ' ').last().unwrap();
    let log = log_of(&format!("# serial SN{number}"), &tests);
    let replaced = |line: &str| match line.starts_with(&format!("# metric {name} ")) {
        true => format!("# metric {odd}\n"),
        false => format!("{line}\n"),
    };
    log.lines().map(replaced).collect()
}

fn tray() -> Desk {
    let desk = Desk::new();
    std::fs::create_dir_all(desk.path("tray/more")).unwrap();
    (0..10).for_each(|number| desk.write(&format!("tray/b{number}.log"), board(number, "")));
    desk
}

fn json(desk: &Desk) -> Value {
    serde_json::from_str(&desk.read("r.json")).unwrap()
}

#[test]
fn boards_are_tabled_by_stage_and_grouped_by_cause() {
    let desk = tray();
    let stuck =
        |bit| run(&format!("--only ddr.addr_bus --fault ddr.data_stuck:bit={bit},value=0")).log;
    let dq13 = stuck(13);
    for (name, log) in [("x", &dq13), ("more/y", &dq13), ("z", &stuck(5))] {
        desk.write(&format!("tray/{name}.log"), log);
    }
    desk.write("tray/cut.log", &PASSING[..PASSING.find("ok 1").unwrap()]);
    desk.write("tray/newer.log", PASSING.replace("format=1", "format=9"));
    desk.write("tray/.hidden", "no log");
    let ran = desk.call("check tray absent.log --json r.json --junit r.xml --html r.html").exits(1);
    let rows = Vec::from_iter(
        ran.stdout.lines().map(|it| Vec::from_iter(it.split_whitespace()).join(" ")),
    );
    for row in [
        "log serial power clock ddr verdict",
        "tray/b3.log SN3 pass pass pass PASS",
        "tray/cut.log - CUT - - NO VERDICT",
        "tray/more/y.log - pass pass FAIL FAIL",
        "2 x data_line stuck, line DQ13, in ddr.data_bus: tray/more/y.log, tray/x.log",
        "1 x data_line stuck, line DQ5, in ddr.data_bus: tray/z.log",
        "1 x no verdict, in power.rails: tray/cut.log",
        "absent.log: No such file or directory (os error 2)",
        "FAIL: 16 logs: 10 passed, 3 failed, 1 without a verdict, 2 unreadable",
    ] {
        assert!(rows.contains(&row.into()), "{row:?} in:\n{}", ran.stdout);
    }
    assert_eq!(json(&desk)["causes"][0]["place"], json!({"line": "DQ13"}));
    assert_eq!(json(&desk)["unreadable"][0]["log"], "tray/newer.log");
    assert_has(&desk.read("r.xml"), r#"tests="16" failures="3" errors="3""#);
    let html = desk.read("r.html");
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    roxmltree::Document::parse_with_options(&html, options).unwrap();
}

#[test]
fn the_exit_status_is_that_of_the_worst_log() {
    let desk = tray();
    desk.write("cut.log", &PASSING[..60]);
    for (logs, status) in [
        ("tray", 0),
        ("tray - <pass.log", 0),
        ("tray absent", 2),
        ("tmp", 2),
        ("absent cut.log tray", 3),
        ("fail.log absent cut.log", 1),
        ("tray pass.log --require 'npu.*'", 3),
        ("tray --log clean.log", 2),
    ] {
        desk.call(&format!("check {logs}")).exits(status);
    }
}

#[test]
fn each_kind_of_outlier_is_flagged_among_boards_of_one_model() {
    let desk = tray();
    assert!(!desk.call("check tray").exits(0).stdout.contains("outliers"));
    let odd = [
        "power.voltages vdd_npu 770 mV",
        "clock.rates npu 1003000000 Hz",
        "ddr.train lane0_width 12 taps",
        "ddr.bandwidth bandwidth.read 4000 MB/s",
        "ddr.train lane0_width 40 taps",
    ];
    for (number, odd) in (20..).zip(odd) {
        desk.write(&format!("tray/odd{number}.log"), board(number, odd));
    }
    desk.write("tray/other.log", board(30, odd[0]).replace("acme,evk", "acme,mini"));
    let ran = desk.call("check tray --json r.json --html r.html").exits(0);
    assert_has(
        &ran.stdout,
        "tray/odd20.log: power.voltages:vdd_npu is 770 mV, and the median is 800",
    );
    let found = json(&desk)["outliers"].as_array().unwrap().clone();
    let found = Vec::from_iter(found.iter().map(|it| format!("{} {}", it["log"], it["quantity"])));
    let expected = [(20, "voltage"), (21, "clock"), (22, "window"), (23, "bandwidth")];
    assert_eq!(found, expected.map(|(number, what)| format!(r#""tray/odd{number}.log" "{what}""#)));
    assert_eq!(desk.read("r.html").matches(r#"<rect class="fail""#).count(), 4);
}

#[test]
fn text_stays_text_in_the_table_the_page_and_the_csv() {
    let desk = Desk::new();
    let hostile = FAILING.replace("DQ7 stuck", "=1+2;@SUM(A1), \"<script>\" stuck");
    desk.write(
        "tmp/=cmd|' x'!A0\nPASS: forged",
        hostile.replace("# start power", "# serial +49<b>\n# start power"),
    );
    let ran = desk.sh("cd tmp && firstlight check --csv ../r.csv --html ../r.html --label 'lot=-7,\"8' -- * ../pass.log");
    assert!(
        !ran.exits(1).stdout.contains("\nPASS: forged")
            && !desk.read("r.html").contains("<script>")
    );
    let read = "import csv, json, sys; print(json.dumps(list(csv.DictReader(open(sys.argv[1], newline='')))))";
    let rows =
        succeed(std::process::Command::new("python3").args(["-c", read]).arg(desk.path("r.csv")));
    let rows: Value = serde_json::from_str(&rows).unwrap();
    assert_eq!(rows.as_array().unwrap().len(), 2);
    for (column, cell) in [
        ("log", "'=cmd|' x'!A0?PASS: forged"),
        ("serial_number", "'+49<b>"),
        ("problem", "'=1+2;'@SUM(A1), \"<script>\" stuck at 1"),
        ("label.lot", "'-7,\"8"),
        ("stage.ddr", "fail"),
    ] {
        assert_eq!(rows[0][column], cell);
    }
}

#[test]
fn reports_in_the_folder_are_no_logs_and_no_log_is_overwritten() {
    let desk = tray();
    let all = "--json tray/r.json --junit tray/r.xml --html tray/r.html --csv tray/r.csv";
    for flags in [all, all, ">tray/summary.txt; cat tray/summary.txt"] {
        assert_has(&desk.call(&format!("check tray {flags}")).exits(0).stdout, "PASS: 10 logs");
    }
    assert_has(&desk.call("check tray --csv tray/b1.log").exits(2).stderr, "would be overwritten");
    assert_eq!(desk.read("tray/b1.log"), board(1, ""));
}

#[test]
fn the_serial_number_the_labels_and_the_date_reach_every_report() {
    let ran =
        Rig::new("--only cpu.simd").with_nodes(r#"serial-number = "A1 0042";"#).boot().exits(0);
    assert_eq!(
        [&ran.json["serial_number"], &ran.json["date"]],
        ["A1 0042", "2001-09-09T01:46:40Z"]
    );
    let desk = Desk::new();
    desk.write("a.log", &ran.log);
    let flags = "--label lot=7 --label 'who=Ann <a@b>' --json r.json --junit r.xml --html r.html --csv r.csv";
    let today = desk
        .sh(&format!("date -u +%F; firstlight check a.log {flags} >/dev/null; date -u +%F"))
        .stdout;
    assert_eq!(json(&desk)["labels"], json!({"lot": "7", "who": "Ann <a@b>"}));
    for report in ["r.json", "r.xml", "r.html", "r.csv"].map(|name| desk.read(name)) {
        ["A1 0042", "lot", "Ann ", "only=cpu.simd"].iter().for_each(|it| assert_has(&report, it));
        assert!(today.lines().any(|day| report.contains(day)), "{report}");
    }
    assert_has(&desk.call("check a.log --label lot").exits(2).stderr, "expected KEY=VALUE");
}

#[test]
fn a_linked_folder_is_searched_and_a_broken_link_or_a_loop_is_named() {
    let desk = tray();
    std::fs::create_dir(desk.path("rack")).unwrap();
    desk.write("rack/bad.log", FAILING);
    for (target, link) in [("../rack", "tray/rack"), ("absent", "tray/gone"), (".", "tray/loop")] {
        std::os::unix::fs::symlink(target, desk.path(link)).unwrap();
    }
    let says = "10 passed, 1 failed, 0 without a verdict, 2 unreadable";
    assert_has(&desk.call("check tray").exits(1).stdout, says);
}
