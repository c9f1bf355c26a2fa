//! Console servers and switched power, in front of Debian's U-Boot.

use std::io::{BufRead, Write};
use std::net::TcpListener;
use std::process::Command;
use std::thread;

use crate::cable::{attend, open_raw, plug_in};
use crate::logs::{FAILING, PASSING};
use crate::rack::{Board, free_port, ser2net, u_boot_machine};
use crate::rig::Rig;
use crate::support::{Ran, assert_has, call, firstlight, judged, succeed};

const SMALL: &str = "--only cpu.exceptions";

fn unattended(arguments: &str) -> Ran {
    judged(firstlight().args(shlex::split(arguments).unwrap()))
}

#[test]
fn the_image_goes_through_ser2net_by_either_protocol() {
    for (scheme, speed) in [("tcp", "9600\n"), ("rfc2217", "921600\n")] {
        let board = Board::new(u_boot_machine(""));
        let (_server, url) = ser2net(scheme, &board.device);
        let ran = attend(&format!("flash --serial {url} --baud 921600 {SMALL}"), |_| {
            assert_eq!(succeed(Command::new("stty").args(["-F", &board.device, "speed"])), speed);
            board.switch_on();
        });
        assert_eq!(ran.exits(0).with("pass"), ["cpu.exceptions"]);
    }
}

#[test]
fn a_dropped_connection_is_named_and_keeps_what_arrived_but_not_what_was_buffered() {
    for scheme in ["socket", "rfc2217"] {
        let (mut board, device) = plug_in();
        let _keeps_the_buffer = open_raw(&device);
        board.write_all(PASSING.as_bytes()).unwrap();
        let (server, url) = ser2net(scheme, &device);
        let sent = &FAILING[..FAILING.find("not ok").unwrap()];
        let ran = attend(&format!("monitor {url}"), |shown| {
            board.write_all(sent.as_bytes()).unwrap();
            assert!(shown.lines().any(|line| line.unwrap().ends_with("a second finding")));
            drop(server);
        });
        let ran = ran.exits(3);
        assert_has(&ran.stdout, &format!("the connection to {url} was dropped while ddr.data_bus"));
        assert_has(&ran.stdout, "failed: ddr.data_bus: DQ7 stuck at 1");
        assert_eq!(ran.log, sent);
    }
}

#[test]
fn a_server_that_cannot_be_used_is_refused_with_the_reason() {
    let (_board, device) = plug_in();
    let (_telnet, telnet) = ser2net("rfc2217", &device);
    let (_plain, plain) = ser2net("tcp", &device);
    let (_broken, broken) = ser2net("tcp", "/dev/absent");
    for (url, says) in [
        (telnet.replace("rfc2217", "tcp"), "speaks Telnet: use rfc2217://"),
        (plain.replace("tcp", "rfc2217"), "does not speak RFC 2217"),
        (broken, "hung up at once"),
        (format!("tcp://127.0.0.1:{}", free_port()), "Connection refused"),
        ("tcp://127.0.0.1".into(), "which has to be tcp://HOST:PORT"),
        ("ssh://127.0.0.1:1".into(), "is no address of a console server"),
    ] {
        assert_has(&call(&format!("monitor {url} --timeout 60")).exits(2).stderr, says);
    }
}

#[test]
fn a_reset_during_the_transfer_starts_it_again_a_few_times() {
    let board = Board::new(u_boot_machine("")).with_glitches(&[20_000]);
    let ran = attend(&format!("flash --serial {} {SMALL}", board.device), |_| board.switch_on());
    assert_has(
        &ran.exits(0).stderr,
        "the board was reset, or U-Boot gave up the transfer; starting again",
    );

    let board = Board::new(u_boot_machine("")).with_glitches(&[5000; 9]);
    let ran = attend(&format!("flash --serial {} {SMALL}", board.device), |_| board.switch_on());
    assert_has(&ran.exits(3).stdout, "that was the last of 4 tries");
    assert_eq!(board.times_switched_on(), 5);
}

#[test]
fn after_a_hang_that_no_reset_ends_the_power_is_cycled_and_the_run_carries_on() {
    // With -no-reboot, this board's watchdog only switches it off.
    let board = Board::new(u_boot_machine("--fault npu.bus_hang"));
    let (_server, url) = ser2net("rfc2217", &board.device);
    let flags = "--only npu.identity,matmul.cpu_neon --watchdog";
    let ran = unattended(&format!("flash --serial {url} {flags} {}", board.power_cycle())).exits(1);
    assert_eq!((board.times_switched_on(), &ran.json["resets"]), (2, &1.into()));
    assert_eq!(ran.with("fail"), ["npu.identity"]);
    assert_eq!(ran.test("matmul.cpu_neon")["status"], "pass");
    assert!(
        ran.metric("power.rails", "vdd_soc_ramp").is_some(),
        "the first boot's figures are kept"
    );
}

#[test]
fn a_board_without_a_watchdog_passes_if_its_power_can_be_cycled_and_resets_itself_on_request() {
    let mut line = u_boot_machine("--qemu qemu-system-aarch64 --cpu cortex-a53");
    line.retain(|word| word != "-no-reboot");
    let board = Board::new(line);
    let flash = format!("flash --serial {} {SMALL} --watchdog", board.device);
    let ran = unattended(&format!("{flash} {}", board.power_cycle())).exits(0);
    assert_has(&ran.log, "# note the board has no watchdog that can be started");

    let ran = attend(&format!("{flash} --boots 2"), |_| board.switch_on()).exits(3);
    assert_has(&ran.stdout, "NO VERDICT: a watchdog was asked for, and none can be started");
    assert_eq!((board.times_switched_on(), &ran.json["runs"]["count"]), (2, &2.into()));
}

#[test]
fn monitor_makes_its_boots_by_power_cycles_or_by_asking_for_resets() {
    let mut line = Rig::with_models(SMALL).line;
    line.retain(|word| word != "-no-reboot");
    line.iter_mut().for_each(|word| *word = word.replace("semihosting=1", "semihosting=0"));
    let board = Board::new(line);
    let monitor = format!("monitor {} --boots 3", board.device);
    let cycled = unattended(&format!("{monitor} {}", board.power_cycle())).exits(0);
    let reset = attend(&monitor, |_| board.switch_on()).exits(0);
    assert_eq!(board.times_switched_on(), 3 + 1);
    for ran in [cycled, reset] {
        assert_has(&ran.stdout, "3 runs: 3 passed, 0 failed, 0 without a verdict");
    }
}

#[test]
fn boots_that_did_not_take_place_and_a_power_switch_that_fails_are_no_pass() {
    let (mut board, device) = plug_in();
    let ran = attend(&format!("monitor {device} --boots 2 --timeout 3"), |_| {
        board.write_all(PASSING.as_bytes()).unwrap()
    });
    let ran = ran.exits(3);
    assert_has(&ran.stdout, "2 runs: 1 passed, 0 failed, 1 without a verdict");
    assert_has(&ran.log, "\n# host no-boot the timeout");
    // A run that was under way passes before the switch has failed.
    let switch = Board::new(vec!["printf".into(), PASSING.into()]);
    let late = switch.power_cycle() + "'; sleep 2; exit 1'";
    let ran = unattended(&format!("monitor {} {late}", switch.device)).exits(3);
    assert_has(&ran.log, "# end PASS");
    assert_has(&ran.stdout, "the command of --power-cycle failed");
    let ran = unattended(&format!("monitor {device} --power-cycle 'echo no such outlet; exit 7'"))
        .exits(3);
    assert_has(&ran.stdout, "the command of --power-cycle failed (exit status: 7)");
    assert_has(&ran.stderr, "no such outlet");
}

#[test]
fn the_power_command_gets_nothing_from_the_board_and_a_console_may_go_with_the_power() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, folder) =
        (format!("tcp://{}", listener.local_addr().unwrap()), tempfile::tempdir().unwrap());
    let seen = folder.path().join("seen");
    let hostile = PASSING.replace("acme,evk", "$(touch owned); `touch owned` {board} %s");
    let cycles = seen.clone();
    // Each power cycle drops the connection, and the next one gets a log.
    thread::spawn(move || {
        let mut client = listener.accept().unwrap().0;
        for count in 1..=2 {
            while std::fs::read_to_string(&cycles).unwrap_or_default().matches("cycle ").count()
                < count
            {
                thread::sleep(std::time::Duration::from_millis(10));
            }
            drop(client);
            client = listener.accept().unwrap().0;
            client.write_all(hostile.as_bytes()).unwrap();
        }
        let _ = std::io::copy(&mut client, &mut std::io::sink());
    });
    let command = format!("(env; echo cycle $# '{{board}} %s') >>{}", seen.display());
    let mut monitor = firstlight();
    monitor.args(["monitor", &url, "--boots", "2", "--power-cycle", &command]);
    judged(monitor.current_dir(&folder)).exits(0);
    let seen = std::fs::read_to_string(seen).unwrap();
    assert_eq!(seen.matches("cycle 0 {board} %s\n").count(), 2);
    assert!(!seen.contains("owned") && !folder.path().join("owned").exists());
}
