//! `check` on logs as labs and services save them. The reader's own tests have many more forms.

use serde_json::json;

use crate::logs::{FAILING, PASSING};
use crate::verdict::check;

#[track_caller]
fn reads_as_the_clean_log(save: impl Fn(&str) -> Vec<u8>) {
    for (log, status) in [(PASSING, 0), (FAILING, 1)] {
        let saved = check(save(log), "", status).ran;
        assert_eq!(saved.json, check(log, "", status).ran.json);
        assert_eq!(saved.log, log);
    }
}

fn each_line(log: &str, wrap: impl Fn(&str) -> String) -> String {
    log.lines().map(|line| wrap(line) + "\n").collect()
}

#[test]
fn lavas_records_with_its_own_messages_among_them() {
    let record = |level: &str, text: &str| {
        format!(r#"- {{"dt": "2026-03-01T10:00:00.5", "lvl": "{level}", "msg": {}}}"#, json!(text))
    };
    let waiting = record("info", "Waiting for start message: TAP version 13");
    let found = record("info", "ok: end string found, lava test monitoring stopped");
    reads_as_the_clean_log(|log| {
        format!("{waiting}\n{}{found}\n", each_line(log, |line| record("target", line))).into()
    });
}

#[test]
fn labgrids_console_log_also_as_utf_16() {
    let prefix = "CONSOLE SerialLogger.ma:   SerialDriver(target=Target(name='main'), name=None) <";
    let save = |log: &str| each_line(log, |line| format!("{prefix} {line}␍␤"));
    reads_as_the_clean_log(|log| save(log).into());
    reads_as_the_clean_log(|log| {
        format!("\u{feff}{}", save(log)).encode_utf16().flat_map(u16::to_le_bytes).collect()
    });
}

#[test]
fn a_console_servers_json_lines_and_syslog() {
    let record = |line: &str| json!({"data": format!("{line}\r"), "port": "rack 3"}).to_string();
    reads_as_the_clean_log(|log| each_line(log, record).into());
    reads_as_the_clean_log(|log| {
        each_line(log, |line| format!("Mar  1 10:00:00 lab ser2net[9]: {line}#015")).into()
    });
}

#[test]
fn power_on_noise_that_ends_in_an_escape() {
    reads_as_the_clean_log(|log| [b"\xf8\x00\x9c\x1b", log.as_bytes()].concat());
}
