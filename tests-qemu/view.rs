//! What a person sees, on a terminal of 80 columns.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::thread;
use std::time::Duration;

use crate::cable::{open, plug_in};
use crate::desk::Desk;
use crate::logs::PASSING;
use crate::support::{assert_has, firstlight, succeed};

/// All that the command writes to a terminal, and the lines that are on it at the end.
fn on_terminal(arguments: &str, variables: &[(&str, &str)], status: i32) -> (String, String) {
    let (mut screen, port) = plug_in();
    let terminal = open(&port);
    succeed(
        Command::new("stty")
            .args(["cols", "80", "rows", "99"])
            .stdin(terminal.try_clone().unwrap()),
    );
    let mut command = firstlight();
    command.args(shlex::split(arguments).unwrap()).env_remove("NO_COLOR").env("TERM", "xterm");
    command.envs(variables.iter().copied()).stdout(terminal.try_clone().unwrap()).stderr(terminal);
    let mut child = command.spawn().unwrap();
    drop(command);
    let mut written = Vec::new();
    // Reading fails once the other end is closed.
    screen.read_to_end(&mut written).unwrap_err();
    let mut emulator = vt100::Parser::new(99, 80, 0);
    emulator.process(&written);
    let shown = emulator.screen().contents();
    assert_eq!(child.wait().unwrap().code(), Some(status), "{shown}");
    (String::from_utf8(written).unwrap(), shown)
}

fn has_colour(written: &str) -> bool {
    ["\x1b[31m", "\x1b[32m", "\x1b[1m"].iter().any(|code| written.contains(code))
}

#[test]
fn the_readme_shows_the_real_screen_and_its_command_repeats_the_failure() {
    let readme = include_str!("../README.md");
    let block = readme.split("```text\n$ firstlight ").nth(1).unwrap().split("```").next().unwrap();
    let (arguments, expected) = block.split_once('\n').unwrap();
    let (written, shown) = on_terminal(arguments, &[], 1);
    // The counts change as soon as anyone adds a test.
    let blur = |text: &str| text.trim_end().replace(|c: char| c.is_ascii_digit(), "");
    assert_eq!(blur(&shown), blur(expected));
    assert!(has_colour(&written));

    let repeat = shown.lines().find_map(|line| line.strip_prefix("  repeat  ")).unwrap();
    assert_has(&Desk::new().sh(repeat).exits(1).stdout, "DQ37 stuck at 1");
}

#[test]
fn a_long_test_has_a_bar_which_leaves_no_trace() {
    let (written, shown) = on_terminal("run --only ddr.cells", &[("NO_COLOR", "1")], 0);
    assert_has(&written, " left");
    assert!(!has_colour(&written) && !shown.contains(" left"), "{written:?}");
    assert!(shown.lines().last().unwrap().starts_with("PASS: "), "{shown}");
}

#[test]
fn what_a_board_says_as_it_crashes_stays_on_the_screen() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!("monitor tcp://{}", server.local_addr().unwrap());
    thread::spawn(move || {
        let log = &PASSING[..PASSING.find("ok 1").unwrap()];
        let (mut board, _) = server.accept().unwrap();
        // It crashes again and again, since the command takes what comes at once for old.
        while writeln!(board, "{log}Unhandled Exception in EL3").is_ok() {
            thread::sleep(Duration::from_millis(500));
        }
    });
    assert_has(&on_terminal(&line, &[], 3).1, "said  Unhandled Exception in EL3");
}

#[test]
fn tap_and_a_dumb_terminal_get_the_log() {
    for (flag, terminal) in [("--tap", "xterm"), ("", "dumb")] {
        let arguments = format!("run --only power.rails {flag}");
        let (written, _) = on_terminal(&arguments, &[("TERM", terminal), ("NO_COLOR", "1")], 0);
        assert_eq!(written.replace('\r', ""), Desk::new().call(&arguments).stdout);
    }
}

#[test]
fn bash_completes_subcommands_and_flags() {
    let complete = |words: &str| {
        let script = format!(
            r#"source <(firstlight completions bash); COMP_WORDS=(firstlight {words})
            COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _firstlight firstlight "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        Desk::new().sh(&script).exits(0).stdout
    };
    assert_eq!(complete("mon"), "monitor\n");
    assert_eq!(complete("flash --power"), "--power-cycle\n");
}
