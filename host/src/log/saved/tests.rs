use firstlight_protocol::log::Verdict;
use proptest::prelude::*;

use super::SavedLog;
use crate::log::tests::{PASSING, failing, read};
use crate::log::{Boot, NumberedLine, Reader};

fn read_saved(file: impl AsRef<[u8]>) -> Boot {
    let (mut saved, mut reader) = (SavedLog::default(), Reader::default());
    for block in file.as_ref().chunks(101).chain([&[][..]]) {
        for NumberedLine { number, text: line } in saved.lines(block).unwrap() {
            // Damage can make the header that of a newer format.
            if reader.take(number, &line).is_err() {
                return Boot::default();
            }
        }
    }
    reader.finish("the log ends")
}

fn json(text: &str) -> String {
    serde_json::to_string(text).unwrap()
}

/// Each wraps a line, which comes with its number.
const WRAPPERS: [fn(usize, &str) -> String; 24] = [
    |_, line| line.into(),
    |n, line| {
        format!(r#"- {{"dt": "2026-03-01T10:00:{n:02}", "lvl": "target", "msg": {}}}"#, json(line))
    },
    |_, line| format!(r#"- {{"lvl": "target", "msg": {}}}"#, json(&line.replace('"', r#"\""#))),
    |n, line| format!("2026-03-01T10:00:{n:02} {line}"),
    |_, line| {
        format!("CONSOLE SerialLogger.ma:   SerialDriver(name='dut', cmd=\"x 'y'\") < {line}␍␤")
    },
    |n, line| format!(r#"{{"log":{},"stream":"stdout","time":{n}}}"#, json(&format!("{line}\r\n"))),
    |n, line| match n % 2 {
        0 => format!(r#"{{"MESSAGE":{},"CURSOR":"i={n:x}"}}"#, json(line)),
        _ => format!(r#"{{"CURSOR":"i={n:x}","MESSAGE":{}}}"#, json(line)),
    },
    |_, line| format!(r#"{{"log":{}}}"#, json(&format!(r#"{{"text":{}}}"#, json(line)))),
    |_, line| {
        format!(r#"{{"text":{}}}"#, json(&format!("\x1b[32m{line}\x1b[0m")).replace('=', r"\u003d"))
    },
    |_, line| format!(r#"{{"unescaped":"{line}","port":1}}"#),
    |n, line| format!("Mar  1 10:00:{n:02} lab conserver[71]: {line}#015"),
    |_, line| format!("{line}^M$"),
    |_, line| format!("rack # 3: {line} # ttyS1"),
    |_, line| format!(r#"{{"job":"build # 12","text":{}}}"#, json(line)),
    |n, line| format!("{line}  [{:>6}.{n}] (ttyUSB0)", n * n * n),
    |n, line| format!("{n},\"{}\",\"rack 2\"", line.replace('"', "\"\"")),
    |n, line| format!("ts={n} msg={} unit=\"bench 1\"", json(line)),
    |_, line| format!("DEBUG:the board's port: b'{line}\\r\\n'"),
    |_, line| format!("- '{line}'"),
    |_, line| format!("<span class=\"line\">{}</span><br>", line.replace('"', "&quot;")),
    |n, line| format!("\x1b_bk;t={n}\x07{line}"),
    |n, line| format!("| {n} | {line} | stdout"),
    |n, line| match line.contains(' ') {
        true => format!("ts={n} msg={} port=ttyS0", json(line)),
        false => format!("ts={n} msg={line} port=ttyS0"),
    },
    |n, line| format!("{line} (+{})", ["7ms", "1.25s", "80ms"][n % 3]),
];

const WITH_A_COPY: fn(usize, &str) -> String =
    |_, line| format!(r#"{{"message":{0},"original":{0}}}"#, json(line));

fn wrapped(log: &str, wrapper: fn(usize, &str) -> String) -> String {
    log.lines().enumerate().map(|(n, line)| wrapper(n, line) + "\n").collect()
}

#[test]
fn a_wrapped_log_reads_as_the_clean_log_does() {
    let headless = &failing()[PASSING.find("# start pmu").unwrap()..];
    let failing = failing().replace("stalled", r#"reads "0" (not <1>), at 0x10"#);
    let cut = &failing[..failing.find("not ok 2").unwrap()];
    let banner = format!("Memory banks 1..2\nStarting kernel ...{PASSING}");
    let reset_at_once = format!("Starting kernel ...TAP version 13\n{banner}");
    for clean in [
        PASSING,
        &failing,
        cut,
        &banner,
        &reset_at_once,
        &[headless, PASSING].concat(),
        &[PASSING, headless].concat(),
        &[PASSING, &banner, &failing].concat(),
        &[PASSING, "TAP version 13\n"].concat(),
        &[PASSING, "~qzjx~TAP version 13\n"].concat(),
        &[PASSING, "TAP version 13\nBail out! bad options: x\n"].concat(),
    ] {
        for wrapper in WRAPPERS {
            let file = wrapped(clean, wrapper);
            assert_eq!(read_saved(&file), read(clean), "{file}");
        }
    }
    assert_eq!(read_saved(format!(r#"{{"output":{}}}"#, json(&failing))), read(&failing));
}

#[test]
fn a_labs_own_mentions_of_the_log_are_no_part_of_it() {
    let mentions = [
        r#"- {"lvl": "info", "msg": "Waiting for start message: TAP version 13"}"#,
        r#"- {"lvl": "debug", "msg": "wait for prompt ['TAP version 13'] (timeout 00:05:00)"}"#,
        "2026-03-01T10:00:00 Waiting for start message: TAP version 13",
        r"INFO StepLogger: → SerialDriver.expect(pattern='# end .*\\n')",
        r"INFO StepLogger: ← SerialDriver.expect() result=(0, b'TAP version 13\r\n1..3\r\n# fir…",
    ];
    for (wrapper, mention) in WRAPPERS.into_iter().flat_map(|it| mentions.map(|text| (it, text))) {
        let log = wrapped(PASSING, wrapper);
        for place in [0, 2, 4, 11, 12] {
            let mut lines = Vec::from_iter(log.lines());
            lines.insert(place, mention);
            let file = lines.join("\n");
            assert_eq!(read_saved(&file), read(PASSING), "{file}");
        }
    }
}

#[test]
fn a_line_that_a_lab_says_again_counts_once() {
    let echoed =
        |n, line: &str| match ["ok", "not ok", "# end"].iter().any(|it| line.starts_with(it)) {
            true => format!("{n} board: {line}\n{n} harness matched: {line}"),
            false => format!("{n} board: {line}"),
        };
    for clean in [PASSING, &failing()] {
        assert_eq!(read_saved(wrapped(clean, echoed)), read(clean));
    }
    let twice = PASSING.replace("ok 2 pmu.detect\n", "ok 2 pmu.detect\nok 2 pmu.detect\n");
    assert_eq!(read_saved(wrapped(&twice, WRAPPERS[1])).verdict(), Verdict::Incomplete);
}

#[test]
fn a_list_of_records_on_one_line_reads_as_the_clean_log_does() {
    for clean in [PASSING, &failing()] {
        for wrapper in [|_, line: &str| json(line), WRAPPERS[5], WRAPPERS[6], WITH_A_COPY] {
            let file = format!("[{}]", wrapped(clean, wrapper).replace('\n', ", "));
            assert_eq!(read_saved(&file), read(clean), "{file}");
        }
    }
}

/// Each saves a piece of the serial stream, with the stream's own line ends.
const RECORDERS: [fn(usize, &str) -> String; 3] = [
    |n, piece| format!(r#"{{"time":"10:00:{n:02}","data":{},"port":"rack 1"}}"#, json(piece)),
    |n, piece| format!(r#"[{n}.5, "o", {}]"#, json(piece)),
    |_, piece| format!("read {} bytes: b'{}'", piece.len(), piece.escape_default()),
];

fn recorded(log: &str, size: usize, recorder: fn(usize, &str) -> String) -> String {
    let stream = log.replace('\n', "\r\n");
    let pieces = stream.as_bytes().chunks(size).map(|piece| str::from_utf8(piece).unwrap());
    pieces.enumerate().map(|(n, piece)| recorder(n, piece) + "\n").collect()
}

#[test]
fn records_may_split_a_line_anywhere() {
    let failing = failing();
    let cut_in_an_error = &failing[..failing.find("\nnot ok 2").unwrap()];
    let reset = format!("Starting kernel ...{PASSING}U-Boot 2025.01\nStarting kernel ...{failing}");
    for clean in [PASSING, &failing, cut_in_an_error, &reset] {
        for (size, recorder) in
            (1..26).chain([64, 200]).flat_map(|size| RECORDERS.map(|it| (size, it)))
        {
            let file = recorded(clean, size, recorder);
            assert_eq!(read_saved(&file), read(clean), "{file}");
        }
    }
}

#[test]
fn a_servers_own_message_does_not_run_into_the_next_line() {
    let chatty = |n, line: &str| format!("{{\"log\":\"tick\"}}\n{}", WRAPPERS[5](n, line));
    assert_eq!(read_saved(wrapped(&failing(), chatty)), read(failing()));
}

#[test]
fn a_failure_decides_whatever_wraps_the_other_boots() {
    for (first, second) in WRAPPERS.into_iter().flat_map(|it| WRAPPERS.map(|other| (it, other))) {
        let (passing, failing) = (wrapped(PASSING, first), wrapped(&failing(), second));
        for file in [[&*passing, &failing].concat(), [&*failing, &passing].concat()] {
            assert_eq!(read_saved(&file).verdict(), Verdict::Fail, "{file}");
        }
    }
}

#[test]
fn any_encoding_and_any_noise_that_looks_like_one_gives_the_same_log() {
    let text = format!("\u{feff}{}", wrapped(PASSING, WRAPPERS[4]));
    for file in [
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.replace('\n', "\r").into_bytes(),
        [b"\xff\xfe", PASSING.as_bytes()].concat(),
        [b"\xfe\xff\0\x1b", PASSING.as_bytes()].concat(),
        [b"root# ", PASSING.as_bytes()].concat(),
    ] {
        assert_eq!(read_saved(&file), read(PASSING), "{}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn an_endless_line_is_refused() {
    let error = SavedLog::default().lines(&vec![b'x'; 2 << 20]).unwrap_err();
    assert!(error.to_string().contains("line 1 is longer than 1 MiB"));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(500))]

    #[test]
    fn neither_a_wrapper_nor_damage_turns_a_failure_into_a_pass(
        wrapper in 0..WRAPPERS.len(),
        [before, after] in [r#"[a-z0-9"'\\ #.,=é]{0,8}"#, r#"[a-z0-9"'\\ #.,=é]{0,8}"#],
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..60_usize, any::<u8>()), 0..3),
    ) {
        let inner = String::from_iter(failing().lines().map(|line| format!("{before}{line}{after}\n")));
        let mut file = wrapped(&inner, WRAPPERS[wrapper]).into_bytes();
        for (at, length, byte) in edits {
            let at = at.index(file.len());
            file.splice(at..file.len().min(at + length), [byte]);
        }
        prop_assert_ne!(read_saved(&file).verdict(), Verdict::Pass);
    }
}
