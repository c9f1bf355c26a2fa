//! `monitor`, with real logs replayed over a pseudo-terminal.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::LazyLock;
use std::thread;

use crate::cable::{attend, plug_in};
use crate::support::{Ran, assert_has, call, run};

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
        let monitored = replay("--baud 1500000", &sent).exits(ran.status.unwrap());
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
