//! The command itself: its errors, `check`, and what it leaves behind.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::IMAGE;
use crate::support::{Ran, assert_has, firstlight, judged, run};

#[test]
fn bad_input_exits_with_2_and_names_the_cause() {
    for (arguments, says) in [
        ("--only dram.*", "only 'dram.*' matches no test"),
        ("--skip nothing", "skip 'nothing' matches no test"),
        ("--force 'a b'", "matches no test"),
        ("--only cpu.timer --require npu.*", "--require 'npu.*' matches no test"),
        ("--fault ddr.stuck", "the kinds are power.rail_dead,"),
        ("--fault ddr.data_stuck:bit=64", "takes 0 to 63"),
        ("--fault ddr.data_stuck:pin=1", "it has bit, value"),
        ("--el 0", "--el"),
        ("--machine raspi3b --el 1", "--cpu, --el and --smp are for virt"),
        ("--dtb Cargo.toml", "magic number of a DTB"),
        ("--exclude 0x2000-0x1000", "START-END or START+SIZE"),
        ("--duration soon", "such as 90s"),
        ("--console com1", "with a KIND of cdns"),
        ("--cpu help", "QEMU did not start"),
        ("--shell", "cannot be used with"),
        ("--timeout 0", "positive number of seconds"),
        ("--cpu pentium", "pentium"),
        ("--machine pc", "there is no machine 'pc'"),
        ("--qemu /missing/qemu", "cannot run /missing/qemu"),
        ("--qemu true", "true is not QEMU"),
        ("--image /missing/image", "cannot use the image /missing/image"),
        ("--image Cargo.toml", "no arm64 Image header"),
        ("--image /dev/zero", "larger than 120 MiB"),
    ] {
        assert_has(&run(arguments).exits(2).stderr, says);
    }
}

#[test]
fn a_required_glob_that_matches_nothing_does_not_hide_a_failure() {
    let ran = run("--only power.rails --fault power.rail_dead --require npu.*").exits(1);
    assert_has(&ran.stdout, "failed: power.rails");
    assert_has(&ran.stderr, "--require 'npu.*' matches no test");
}

#[test]
fn check_gives_a_saved_log_the_verdict_that_its_run_had() {
    let saved = tempfile::NamedTempFile::new().unwrap();
    for (arguments, status) in [("--only cpu.*", 0), ("--only ddr.cells --fault ddr.data_stuck", 1)]
    {
        let ran = run(arguments).exits(status);
        let stamped: String =
            ran.log.lines().map(|line| format!("[12:00:01.5] {line}\r\n")).collect();
        fs::write(&saved, format!("U-Boot 2023.01\r\n{stamped}")).unwrap();
        let checked = judged(firstlight().arg("check").arg(saved.path())).exits(status);
        assert_eq!(checked.json, ran.json);
        assert_eq!(checked.log, ran.log.replace('\r', ""));

        fs::write(&saved, &ran.log[..ran.log.find("# end").unwrap()]).unwrap();
        let cut = judged(firstlight().args(["check", "-"]).stdin(saved.reopen().unwrap())).exits(3);
        assert_has(&cut.stdout, "before the end of the run");
        assert_has(&cut.log, "\nBail out! the log ends");
    }
    assert_has(
        &judged(firstlight().args(["check", "/missing/log"])).exits(2).stderr,
        "/missing/log",
    );
    judged(firstlight().args(["check", "/dev/null"])).exits(3);
}

#[test]
fn check_does_not_overwrite_its_input() {
    let saved = tempfile::NamedTempFile::new().unwrap();
    fs::write(&saved, "precious").unwrap();
    let output =
        firstlight().arg("check").arg(saved.path()).arg("--json").arg(saved.path()).output();
    assert_has(&Ran::from(output.unwrap()).exits(2).stderr, "would be overwritten");
    assert_eq!(fs::read_to_string(saved).unwrap(), "precious");
}

#[test]
fn no_qemu_is_left_behind_however_the_command_is_stopped() {
    for (signal, status) in [(Signal::INT, Some(3)), (Signal::TERM, Some(3)), (Signal::KILL, None)]
    {
        let mut command = firstlight();
        command.args(["run", "--only", "ext.stop.hang", "--image", &IMAGE]);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(lines.any(|line| line == "# start ext.stop.hang"));
        let children =
            fs::read_to_string(format!("/proc/{0}/task/{0}/children", child.id())).unwrap();
        let qemu_lives = || {
            fs::read(format!("/proc/{}/cmdline", children.trim()))
                .is_ok_and(|line| !line.is_empty())
        };
        assert!(qemu_lives());

        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), status);
        assert_eq!(
            lines.any(|line| line.contains("interrupted while ext.stop.hang")),
            status.is_some()
        );
        let gone = (0..1000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            !qemu_lives()
        });
        assert!(gone, "QEMU outlived {signal:?}");
    }
}

#[test]
fn a_failed_set_up_says_what_to_set_and_leaves_no_qemu_in_the_cache() {
    let cache = tempfile::tempdir().unwrap();
    let mut setup = firstlight();
    setup
        .arg("setup")
        .env("XDG_CACHE_HOME", cache.path())
        .env("FIRSTLIGHT_QEMU_TARBALL", "Cargo.toml");
    assert_has(
        &Ran::from(setup.output().unwrap()).exits(2).stderr,
        "has to be a source tarball of QEMU 10.0",
    );
    let left = fs::read_dir(cache.path().join("firstlight")).unwrap();
    assert!(left.map(Result::unwrap).all(|entry| entry.path().is_file()));
}
