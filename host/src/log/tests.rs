use firstlight_protocol::checkpoint::{Checkpoint, Mark};
use firstlight_protocol::log::Verdict;
use proptest::prelude::*;

use super::{Boot, InputLine, Reader};
use crate::report::Criteria;

pub(crate) const PASSING: &str = r#"TAP version 13
1..3
# firstlight 0.1.0 format=1 build=3f9c21a board="linux,dummy-virt" entry=EL2
# start power.rails
# metric power.rails vdd_npu 802 mV
ok 1 power.rails
# start pmu.detect
# info pmu.detect not ok 9 is only text here
# trace 00ff
ok 2 pmu.detect
ok 3 npu.identity # SKIP no NPU
# end PASS pass=2 fail=0 skip=1
"#;

const CAUSE: &str = "# cause pmu.detect part=pmu kind=stalled counter=a%20%22b%22 at=0x10\n";

pub(crate) fn failing() -> String {
    PASSING
        .replace("ok 2 pmu", &format!("# error pmu.detect stalled\n{CAUSE}not ok 2 pmu"))
        .replace("PASS pass=2 fail=0", "FAIL pass=1 fail=1")
}

pub(crate) fn read(log: impl AsRef<[u8]>) -> Boot {
    let mut reader = Reader::default();
    // Odd pieces, as they come from a serial line.
    for piece in log.as_ref().chunks(7).chain([&b"\n"[..]]) {
        reader.feed(piece, |_| Ok(())).unwrap();
    }
    reader.finish("the log ends")
}

#[test]
fn every_saved_form_reads_as_the_clean_log_does() {
    for clean in [PASSING.to_string(), failing()] {
        let each_line = |before: &str, after: &str| -> Vec<u8> {
            clean.lines().flat_map(|line| format!("{before}{line}{after}").into_bytes()).collect()
        };
        let banner = "U-Boot 2023.01\r\nDRAM: ok 1 bank\r\n=> # start now\r\nStarting kernel ...";
        for saved in [
            each_line("", "\r\n"),
            each_line("", "\r\r\n"),
            each_line("", "\r"),
            each_line("", " \t\n\n"),
            each_line("\x1b[1;32m", "\x1b[0m\n"),
            each_line("[2026-01-05 10:11:12.345] ", "\n"),
            each_line("[10:11:12.345]", "\r\n"),
            each_line("Jan 05 10:11:12 ", "\n"),
            each_line("2026-01-05T10:11:12.3456789Z ", "\n"),
            each_line("#12 0.531 ", "\n"),
            [banner.as_bytes(), clean.as_bytes(), b"=> reset\n"].concat(),
            [b"\0\xff\xff\0x", clean.as_bytes(), b"\0\xff"].concat(),
            format!("\u{feff}{}", clean.trim_end()).into_bytes(),
            format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ] {
            assert_eq!(read(&saved), read(&clean), "{}", String::from_utf8_lossy(&saved));
        }
    }
    assert_eq!(read(PASSING).verdict(), Verdict::Pass);
    assert_eq!(read(failing()).verdict(), Verdict::Fail);
}

#[test]
fn a_log_that_does_not_add_up_says_why() {
    for (old, new, expected) in [
        ("1..3", "1..4", "line 12: 3 results for a plan of 4"),
        ("1..3\n", "", "there is no plan"),
        ("ok 1 power.rails\n", "", "line 6: power.rails has no result"),
        ("ok 2 pmu", "ok 3 pmu", "result 3 comes where 2 should"),
        ("pass=2 fail=0 skip=1", "pass=3 fail=0 skip=0", "the end line says pass=3"),
        ("# info pmu", "# error pmu", "pmu.detect has an error, and is ok"),
        ("ok 3 npu.identity", "ok 3 power.rails", "power.rails has two results"),
        ("802", "8\u{b0}2", "line 5: cannot read '# metric"),
        ("# firstlight", "# daybreak", "there is no header"),
        ("TAP version 13\n", "", "first lines are missing"),
        ("# end", "# incomplete no model\n# end", "says PASS, and the lines before it INCOMPLETE"),
        ("end PASS", "end INCOMPLETE", "says INCOMPLETE, and the lines before it PASS"),
        ("# end", "# options\n# options full=1\n# end", "the options are stated twice"),
        ("# end", "# coverage cores tested=1\n# end", "cannot read '# coverage"),
        ("# trace 00ff\n", &"# coverage cores tested=1 present=1\n".repeat(2), "stated twice"),
        ("# trace 00ff\n", &"# untested uart\n".repeat(1001), "over 1,000 devices"),
        ("# trace 00ff\n", &"# incomplete this\n".repeat(1001), "over 1,000 things"),
        ("# trace 00ff", "Bail out! no timer", "the firmware gave up: no timer"),
        ("# trace 00ff", PASSING, "the board was reset while pmu.detect was running"),
    ] {
        let boot = read(PASSING.replace(old, new));
        assert_eq!(boot.verdict(), Verdict::Incomplete);
        assert!(boot.problem.as_ref().unwrap().contains(expected), "{:?}", boot.problem);
    }
}

#[test]
fn a_cause_is_decoded_for_its_test_and_a_log_without_any_has_an_empty_list() {
    let causes = |log: &str| serde_json::to_value(&read(log).tests[1]).unwrap()["causes"].take();
    let evidence = serde_json::json!({ "counter": "a \"b\"", "at": "0x10" });
    let expected = serde_json::json!([{ "part": "pmu", "kind": "stalled", "evidence": evidence }]);
    assert_eq!(causes(&failing()), expected);
    for other in ["", "# cause pmu.detect part=pmu ki\n", "# cause ddr.cells part=a kind=b\n"] {
        let log = failing().replace(CAUSE, other);
        assert_eq!(causes(&log), serde_json::json!([]));
        assert_eq!(read(log).verdict(), Verdict::Fail);
    }
}

#[test]
fn a_flood_of_causes_is_counted_and_not_kept() {
    let boot = read(failing().replace(CAUSE, &CAUSE.repeat(2000)));
    let (kept, left_out) = (boot.tests[1].causes.len(), boot.tests[1].causes_left_out.unwrap());
    assert_eq!((kept, kept as u64 + left_out), ((64 << 10) / (CAUSE.len() - "# \n".len()), 2000));
    assert_eq!(boot.verdict(), Verdict::Fail);
}

#[test]
fn a_log_cut_anywhere_is_no_pass() {
    for length in 0..PASSING.trim_end().len() {
        assert_eq!(read(&PASSING[..length]).verdict(), Verdict::Incomplete, "{length}");
    }
}

#[test]
fn the_worst_of_several_boots_decides() {
    for (log, number) in [([PASSING, &failing()].concat(), 2), ([&failing(), PASSING].concat(), 1)]
    {
        let boot = read(log);
        assert_eq!((boot.verdict(), boot.number), (Verdict::Fail, number));
    }
}

#[test]
fn a_later_boot_that_skips_a_required_test_or_gives_up_decides() {
    let skipping = PASSING
        .replace("ok 1 power.rails", "ok 1 power.rails # SKIP x")
        .replace("pass=2 fail=0 skip=1", "pass=1 fail=0 skip=2");
    let criteria = Criteria::load(&["power.*".into()], None, &[]).unwrap();
    let mut reader = criteria.reader(None);
    reader.feed([PASSING, &skipping].concat().as_bytes(), |_| Ok(())).unwrap();
    assert_eq!(reader.finish("").number, 2);
    assert_eq!(
        read([PASSING, "Bail out! outside any test\n"].concat()).verdict(),
        Verdict::Incomplete
    );
}

#[test]
fn a_newer_format_is_refused() {
    let newer = PASSING.replace("format=1", "format=2");
    let error = Reader::default().feed(newer.as_bytes(), |_| Ok(())).unwrap_err();
    assert!(error.to_string().contains("has format 2"));
}

#[test]
fn no_noise_before_the_first_line_costs_the_verdict() {
    let clean = read(PASSING);
    let pairs =
        (0..=u8::MAX).flat_map(|byte| [vec![0x1b, byte], vec![byte, 0x1b], vec![byte, b' ']]);
    for noise in pairs.chain([b"\x1b[1;".into(), vec![0xff; 3 << 19]]) {
        assert_eq!(read([&noise, PASSING.as_bytes()].concat()), clean, "{:x?}", &noise[..2]);
    }
}

/// Each line of the log puts off the end of a live run.
#[test]
fn random_noise_has_no_line_of_the_log_in_it() {
    let mut noise = vec![0; 1 << 20];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    assert!(noise.windows(2).any(|pair| pair == b"# "));
    let log = [b"TAP version 13\n[1.5] # progress ddr.cells 5 %\n", &noise[..]].concat();
    let mut ours = 0;
    let count = |seen: InputLine<'_>| {
        ours += usize::from(matches!(seen, InputLine::Log(..)));
        Ok(())
    };
    Reader::default().feed(&log, count).unwrap();
    assert_eq!(ours, 2);
}

#[test]
fn lines_are_numbered_whatever_ends_them() {
    for end in ["\n", "\r", "\r\n"] {
        let problem = read(PASSING.replace("1..3", "1..4").replace('\n', end)).problem.unwrap();
        assert!(problem.contains("at line 12:"), "{end:?}: {problem}");
    }
}

#[test]
fn a_flood_of_findings_is_cut_short_and_crowds_no_error_out() {
    let flood = |kind| format!("# {kind} pmu.detect {}\n", "x".repeat(1000)).repeat(100);
    let errors = "# error pmu.detect stalled\n# error pmu.detect again\n";
    let findings = [flood("info"), errors.into(), flood("error")].concat();
    let boot = read(failing().replace("# error pmu.detect stalled\n", &findings));
    let test = &boot.tests[1];
    assert_eq!(test.errors[..2], ["stalled", "again"]);
    assert_eq!(test.errors.last().unwrap(), "(any more is only in the log)");
    assert!(test.message.contains("stalled\nagain") && test.message.len() < 132 << 10);

    let others = read(failing().repeat(1004)).other_errors;
    assert_eq!(others.lines().count(), 1001);
    assert!(others.lines().last().unwrap().contains("3 more errors"));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn damage_never_turns_a_failure_into_a_pass(
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..60_usize, prop::option::of(any::<u8>())), 1..4)
    ) {
        let mut log = failing().into_bytes();
        for (at, length, byte) in edits {
            let at = at.index(log.len());
            log.splice(at..log.len().min(at + length), byte);
        }
        log.push(b'\n');
        let mut reader = Reader::default();
        if reader.feed(&log, |_| Ok(())).is_ok() {
            prop_assert_ne!(reader.finish("the log ends").verdict(), Verdict::Pass);
        }
    }
}

#[test]
fn the_hosts_notes_give_a_saved_log_the_sessions_verdict() {
    let old_tail = &PASSING[PASSING.find("ok 2").unwrap()..];
    let cycled = format!("# host power-cycle\n{old_tail}{PASSING}");
    assert_eq!(read(&cycled).verdict(), Verdict::Pass);
    for note in ["no-boot it was silent", "incomplete only 1 of the 3 boots took place"] {
        assert_eq!(read(format!("{cycled}# host {note}\n")).verdict(), Verdict::Incomplete);
    }
    let first_line_lost = failing().replace("TAP version", "TAP v?rsion");
    assert_eq!(read(format!("# host power-cycle\n{first_line_lost}")).failures().count(), 1);
}

#[test]
fn a_test_whose_result_was_lost_is_not_blamed_for_a_later_hang() {
    let record = format!("# checkpoint {}\n# start power", Checkpoint::default());
    let log = PASSING.replace("# start power", &record).replace("ok 1 power.rails\n", "");
    let boot = read(&log[..log.find("# info").unwrap()]);
    assert_eq!(boot.checkpoint.unwrap().marks, [Mark::Skip, Mark::Hung]);
}
