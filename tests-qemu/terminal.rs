//! What reaches the terminal, and what happens when nobody reads it.

use crate::desk::Desk;
use crate::support::{OUR_QEMU, assert_has, bounded};

#[test]
fn a_closed_stream_changes_neither_the_status_nor_the_files() {
    let desk = Desk::new();
    for (arguments, status, file) in [
        ("--help", 0, None),
        ("run --no-such-flag", 2, None),
        ("probe p.npu", 2, None),
        ("faults", 0, None),
        ("asm pass.log -o p.bin", 2, None),
        ("check fail.log --json r.json", 1, Some("r.json")),
        ("run --only power.rails --junit r.xml", 0, Some("r.xml")),
        ("profile --only cpu.timer --sample 1000 --flame f.svg", 0, Some("f.svg")),
        ("image -o k.img --model m.tflite --input x.npy", 0, Some("k.bundle")),
        ("faults run --draws 0 --healthy 1 --html m.html", 0, Some("m.html")),
    ] {
        let (_, unread) = std::io::pipe().unwrap();
        let mut command = bounded(&["firstlight"]);
        desk.prepare(&mut command).args(arguments.split(' ')).env("SOURCE_DATE_EPOCH", "0");
        let ended = command.stdout(unread.try_clone().unwrap()).stderr(unread).status().unwrap();
        assert_eq!(ended.code(), Some(status), "{arguments}");
        assert!(file.is_none_or(|file| !desk.read(file).is_empty()), "{arguments}");
    }
    desk.sh("SOURCE_DATE_EPOCH=0 firstlight check fail.log --json closed.json >&- 2>&-").exits(1);
    assert_eq!(desk.read("closed.json"), desk.read("r.json"));
}

#[test]
fn no_input_gets_a_control_character_or_much_of_itself_into_an_error() {
    let desk = Desk::new();
    let controls = "a\x1b]0;title\x07\rb\u{9b}2J\u{202e}\x08c";
    for text in [controls.into(), "w".repeat(100_000), "w ".repeat(50_000), "w\n".repeat(50_000)] {
        desk.write("text", &text);
        desk.write("json", format!("{{\"format\": {}}}", serde_json::json!(text)));
        for arguments in [
            r#""$T""#,
            r#"run --"$T""#,
            r#"run --fault "$T""#,
            r#"run --seed="$T""#,
            r#"run --machine "$T""#,
            r#"run --cpu "$T""#,
            r#"run --json "no/$T""#,
            r#"check "$T""#,
            r#"probe "$T""#,
            r#"monitor "$T""#,
            r#"infer "$T" --input x.npy -o "$T.npy""#,
            "asm text -o p.bin",
            "exec text",
            "asm p.npu -o p.bin --config text",
            "check pass.log --baseline json",
        ] {
            let ran = desk.sh(&format!("T=$(cat text); firstlight {arguments}")).exits(2);
            let said = ran.stdout + &ran.stderr;
            assert!((1..5000).contains(&said.len()), "{arguments}: {} bytes", said.len());
            let acts = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
            assert!(!said.contains(acts), "{arguments}: {said:?}");
        }
    }
    assert_has(&desk.call("check $'x\\nPASS: 1 passed'").exits(2).stderr, "x?PASS");
}

#[test]
fn what_qemu_prints_with_a_library_in_it_is_passed_on_as_text() {
    let desk = Desk::new();
    let noisy = r"printf 'from \033[2Jthe model\n' >&2";
    desk.write("wrapper", format!("#!/bin/sh\n{noisy}\nexec '{}' \"$@\"\n", *OUR_QEMU));
    let build = "chmod +x wrapper && echo 'int unused;' | cc -shared -x c -o model.so -";
    desk.sh(build).exits(0);
    assert_has(
        &desk.call("run --qemu ./wrapper --soc model.so").exits(2).stderr,
        "from ?[2Jthe model",
    );
}
