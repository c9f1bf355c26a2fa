//! `monitor`, with real logs replayed over a pseudo-terminal.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::cable::{attend, plug_in};
use crate::logs::FAILING;
use crate::support::{Ran, assert_has, call, firstlight, run};

static PASSING: LazyLock<Ran> = LazyLock::new(|| run("--only power.*").exits(0));

fn replay(arguments: &str, bytes: &[u8]) -> Ran {
    let (mut board, port) = plug_in();
    attend(&format!("monitor {port} {arguments}"), |_| board.write_all(bytes).unwrap())
}

fn up_to_the_first_result() -> &'static str {
    &PASSING.log[..PASSING.log.find("ok 1").unwrap()]
}

#[test]
fn a_board_gets_the_verdict_that_its_run_had_and_the_log_keeps_everything() {
    let failing = run("--only ddr.data_bus --fault ddr.data_stuck").exits(1);
    for ran in [&*PASSING, &failing] {
        let sent =
            [b"\0\xff\xffU-Boot 2023.01\r\nStarting kernel ...", ran.log.as_bytes()].concat();
        let mut monitored = replay("--baud 1500000", &sent).exits(ran.status.unwrap());
        let durations = monitored.json.as_object_mut().unwrap().remove("durations").unwrap();
        assert!(durations["power.rails"].is_f64(), "{durations}");
        assert_eq!(monitored.json, ran.json);
        assert_eq!(monitored.log, String::from_utf8_lossy(&sent));
    }
}

#[test]
fn lines_show_as_they_come_and_an_unplugged_cable_is_named() {
    let (mut board, port) = plug_in();
    let sent = format!("{}# progress power.rails half\r\n", up_to_the_first_result());
    let ran = attend(&format!("monitor {port}"), |shown| {
        board.write_all(sent.as_bytes()).unwrap();
        assert!(shown.lines().any(|line| line.unwrap() == "# progress power.rails half"));
        drop(board);
    });
    let ran = ran.exits(3);
    assert_has(
        &ran.stdout,
        &format!("{port} was unplugged or closed while power.rails was running"),
    );
    assert_eq!(ran.log, sent);
}

#[test]
fn a_line_without_a_verdict_says_what_to_check() {
    let noise: Vec<u8> = [0x00, 0xf8, 0x80, b'x', 0xfe, b'~'].repeat(40);
    let (reset, resets) =
        (up_to_the_first_result().to_string() + &PASSING.log, up_to_the_first_result().repeat(5));
    thread::scope(|scope| {
        for (timeout, sent, says) in [
            (0.1, &b""[..], "was silent: check the board's power"),
            (5.0, &noise, "115200 is probably the wrong baud rate"),
            (5.0, b"Debian GNU/Linux 12\r\nlogin: ", "text arrived, but no log"),
            (5.0, up_to_the_first_result().as_bytes(), "5s ran out while power.rails was running"),
            (600.0, reset.as_bytes(), "the board was reset while power.rails was running"),
            (600.0, resets.as_bytes(), "the board was reset while power.rails was running"),
        ] {
            scope.spawn(move || {
                assert_has(&replay(&format!("--timeout {timeout}"), sent).exits(3).stdout, says)
            });
        }
    });
}

#[test]
fn a_log_that_lay_in_the_ports_buffer_is_not_judged() {
    let (mut board, port) = plug_in();
    let _keeps_the_buffer = File::open(&port).unwrap();
    board.write_all(PASSING.log.as_bytes()).unwrap();
    let ran = attend(&format!("monitor {port}"), |_| board.write_all(FAILING.as_bytes()).unwrap());
    assert_eq!(ran.exits(1).log, FAILING);
}

#[test]
fn a_board_that_runs_another_build_than_the_image_has_no_verdict() {
    let image = tempfile::NamedTempFile::new().unwrap();
    call(&format!("image -o {}", image.path().display())).exits(0);
    let flag = format!("--image {}", image.path().display());
    replay(&flag, PASSING.log.as_bytes()).exits(0);
    let build = PASSING.json["firmware"]["build"].as_str().unwrap();
    let ran = replay(&flag, PASSING.log.replace(build, "0ddba11").as_bytes()).exits(3);
    assert_has(&ran.stdout, &format!("the board ran build 0ddba11, and the image is {build}"));
}

#[test]
fn noise_without_a_line_end_has_no_verdict_and_a_report() {
    let (mut board, port) = plug_in();
    // The write would never end if the command gave up.
    let send = move || board.write_all(&vec![0xfe; 3 << 19]).unwrap();
    let ran = attend(&format!("monitor {port}"), |_| thread::spawn(send));
    assert_eq!(ran.exits(3).json["verdict"], "incomplete");
}

#[test]
fn a_hang_in_the_middle_of_an_error_line_keeps_the_error() {
    let sent = format!("{}# error power.rails vdd_npu is", up_to_the_first_result());
    let ran = replay("--timeout 3", sent.as_bytes()).exits(3);
    assert_has(&ran.stdout, "# failed: power.rails: vdd_npu is\n");
    assert_has(&ran.stdout, "while power.rails was running (0 passed, 1 failed, 0 skipped)");
}

#[test]
fn ctrl_c_shows_the_errors_so_far() {
    let so_far = &FAILING[..FAILING.find("not ok").unwrap()];
    let (mut board, port) = plug_in();
    for arguments in [&["monitor", &port][..], &["check", "-", "--log", "/dev/stdout"]] {
        let mut command = firstlight();
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let mut stderr = BufReader::new(child.stderr.take().unwrap()).lines();
        if arguments[0] == "monitor" {
            assert!(stderr.any(|line| line.unwrap().contains("switch the board on")));
            board.write_all(so_far.as_bytes()).unwrap();
        } else {
            stdin.write_all(so_far.as_bytes()).unwrap();
        }
        let (mut stdout, mut rest) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        assert!(stdout.by_ref().lines().any(|line| line.unwrap().contains("second finding")));
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        stdout.read_to_string(&mut rest).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(3), "{rest}");
        assert_has(&rest, "failed: ddr.data_bus: DQ7 stuck at 1");
        assert_has(&rest, "interrupted while ddr.data_bus was running (1 passed, 1 failed");
    }
}

#[test]
fn a_port_that_cannot_be_opened_says_why() {
    let (_board, port) = plug_in();
    let holder = File::open(&port).unwrap();
    holder.lock().unwrap();
    for command in ["monitor", "flash --serial"] {
        for (port, says) in [
            ("/missing/ttyUSB0", "/missing/ttyUSB0 does not exist".into()),
            ("Cargo.toml", "is a file, not a serial port".into()),
            ("/dev/null", "cannot use /dev/null as a serial port".into()),
            (&port, format!("{port} is busy: close ")),
            (&port, format!("(process {})", std::process::id())),
        ] {
            assert_has(&call(&format!("{command} {port}")).exits(2).stderr, &says);
        }
    }

    fs::set_permissions(&port, Permissions::from_mode(0o000)).unwrap();
    let mut command = Command::new("setpriv");
    if rustix::process::geteuid().is_root() {
        command.arg("--bounding-set=-dac_override");
    }
    let output = command.args([env!("CARGO_BIN_EXE_firstlight"), "monitor", &port]).output();
    assert_has(&Ran::from(output.unwrap()).exits(2).stderr, "usermod -aG dialout");
}

#[test]
fn noise_that_looks_like_comments_does_not_hide_a_hang() {
    let (mut board, port) = plug_in();
    let send = move || {
        board.write_all(up_to_the_first_result().as_bytes()).unwrap();
        // The noise outlasts the 30 seconds of a hang, and then the port closes.
        for _ in 0..120 {
            let _ = board.write_all(b"# \xf8x\r\n# waiting for eth0\r\nbanks 1..2\r\n");
            thread::sleep(Duration::from_secs(1));
        }
    };
    let ran = attend(&format!("monitor {port}"), |_| thread::spawn(send));
    assert!(ran.exits(3).log.matches("eth0").count() < 120);
}
