//! What `flash --serial` sends: a compressed image, without the code that the board cannot run.

use std::fs;

use crate::cable::attend;
use crate::rack::{Board, u_boot_machine};
use crate::rig::Rig;
use crate::support::{Ran, assert_has, call};
use crate::u_boot::u_boot_with;

fn flash(board: &Board, flags: &str) -> Ran {
    attend(&format!("flash --serial {} {flags}", board.device), |_| board.switch_on())
}

/// Without the emulated SoC, like the boards that there are.
fn plain_machine() -> Vec<String> {
    let mut line = u_boot_machine("");
    let at = line.iter().position(|word| word.starts_with("firstlight-bridge")).unwrap();
    line.drain(at - 1..=at);
    line
}

#[test]
fn a_default_run_takes_under_30_seconds_of_115200_baud_and_runs_all_that_the_whole_image_does() {
    let board = Board::new(plain_machine());
    let ran = flash(&board, "--quick").exits(0);
    // The two directions take turns, so U-Boot's answers count too.
    let bytes = board.bytes_received() + ran.log.find("TAP version").unwrap();
    println!("{bytes} bytes");
    assert!(bytes * 10 < 30 * 115_200, "{bytes} bytes");
    let whole = Rig::new("--quick").boot().exits(0);
    assert_eq!((ran.with("pass"), ran.with("skip")), (whole.with("pass"), whole.with("skip")));
    assert_eq!(ran.json["firmware"]["build"], whole.json["firmware"]["build"]);
}

#[test]
fn code_that_was_left_out_by_mistake_is_named_and_never_run() {
    let board = Board::new(u_boot_machine("")).garbled_after("\"firstlight,pow");
    let ran = flash(&board, "--only power.rails").exits(3);
    assert_has(&ran.stdout, "sent without the code for power.rails: flash it with --whole");
}

#[test]
fn a_u_boot_without_lzmadec_gets_gzip_and_one_without_either_the_plain_image() {
    let with = |replacements: &[(&str, &str)]| {
        let (u_boot, mut line) = (u_boot_with(replacements), plain_machine());
        let at = line.iter().position(|word| word == "-bios").unwrap();
        line[at + 1] = u_boot.path().display().to_string();
        (Board::new(line), u_boot)
    };
    let (board, _u_boot) = with(&[("lzmadec\0", "xzmadec\0")]);
    assert_has(&flash(&board, "--only cpu.exceptions").exits(0).log, "=> unzip 0x");

    // Only its start is sent, since the plain image takes a minute. The shell's log is not followed.
    let start = tempfile::NamedTempFile::new().unwrap();
    call(&format!("image -o {}", start.path().display())).exits(0);
    fs::write(&start, &fs::read(&start).unwrap()[..8192]).unwrap();
    let (board, _u_boot) = with(&[("lzmadec\0", "xzmadec\0"), ("unzip\0", "xnzip\0")]);
    let ran = flash(&board, &format!("--shell --image {}", start.path().display())).exits(0);
    assert_has(&ran.stderr, "sending firstlight.img, 8192 bytes, to 0x40400000");
}
